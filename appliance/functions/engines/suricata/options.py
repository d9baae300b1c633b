"""Reads a step's `options` for Suricata, and lays them over Tandem's own settings."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from appliance.chain.fields import FieldError
from appliance.functions.engines.suricata import catalogue

_OURS = re.compile(
    r"(default-log-dir|default-rule-path|include|logging|outputs|plugins|rule-files|run-as"
    r"|runmode|tandem|vars\.address-groups\.HOME_NET|detect\.delayed-detect)(\.|$)"
)
_RENAMED = {
    r"(detect\.grouping\.(?:tcp|udp))-whitelist": r"\1-priority-ports",
    r"(threading\.cpu-affinity)\.[0-9]+(\.[a-z]+-cpu-set\..+)": r"\1\2",
}
_RENAMED_VALUES = {
    ("app-layer.protocols.tls.encryption-handling", "default"): "track-only",
    ("mpm-algo", "ac-bs"): "ac",
}
_EXCEPTION_POLICY = re.compile(r".*\.(memcap|midstream|error)-policy")
_PER_TRANSPORT = re.compile(r"app-layer\.protocols\.([\w-]+)\.(?:tcp|udp)\.([\w-]+)(\..*)?")
_VARIABLE = re.compile(r"vars\.((?:address|port)-groups)\.([^.]+)")
_BUCKET_BYTES = 64


@dataclass
class Options:
    values: dict[str, str] = field(default_factory=dict)
    """What Suricata is given, by today's names."""
    files: dict[str, Path] = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)
    """The name that the chain file has for each of those."""
    faults: dict[str, str] = field(default_factory=dict)
    """Why an option has no effect, by its name in the chain file."""
    notes: list[str] = field(default_factory=list)

    def warnings(self) -> list[str]:
        ignored = (f"the option {name} is ignored. {why}" for name, why in self.faults.items())
        return [*self.notes, *ignored]


def _translated(name: str, value: str) -> tuple[str, str]:
    """From Suricata 7's words."""
    for old, new in _RENAMED.items():
        if found := re.fullmatch(old, name):
            name = found.expand(new)
    return name, _RENAMED_VALUES.get((name, value), value)


def _hidden_by(name: str) -> str | None:
    """Suricata looks at a transport's setting only if the whole protocol has none."""
    found = _PER_TRANSPORT.fullmatch(name)
    return found and f"app-layer.protocols.{found[1]}.{found[2]}"


def read(given: dict[str, str], base: Path, root: Path) -> Options:
    """Raises FieldError only for what no release has run with. The rest become faults."""
    options = Options()
    for written, text in given.items():
        where = ("options", written)
        if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", written, re.ASCII) or not text.isprintable():
            raise FieldError(where, "use a dotted name from suricata.yaml and a one-line value")
        if _OURS.match(written):
            raise FieldError(where, "Tandem sets this itself. Remove it")
        known = catalogue.of(root)
        name, value = _translated(written, text.strip())
        wider = _hidden_by(name)
        if name != written and name in given:
            options.faults[written] = f"Its new name, {name}, is given too. Keep that one"
        elif fault := known.name_fault(name):
            options.faults[written] = fault
        elif wider and any(f"{other}.".startswith(f"{wider}.") for other in given):
            options.faults[written] = f"Suricata reads {wider} instead. Keep one"
        elif name.endswith("-file"):
            if not (path := (base / value).absolute()).is_file():
                raise FieldError(where, f"{path} is not a file. Correct the path")
            options.files[name] = path
        elif fault := known.value_fault(name, value):
            options.faults[written] = fault
            if known.kinds_of(name) == ["size"]:  # Suricata has always refused to start on most
                options.values[name] = value
        else:
            options.values[name], options.written[name] = value, written
            if (name, value) != (written, text.strip()):
                options.notes.append(
                    f"`{written}: {text}` is read as `{name}: {value}`, as Suricata 8 has it"
                )
    return options


def _bytes(size: str) -> float:
    found = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *(?:([kmg])i?b)?", size.lower())
    return float(found[1]) * 1024 ** " kmg".index(found[2] or " ") if found else 0


def _gives_way(name: str, value: str, given: dict[str, str]) -> bool:
    """Whether a setting of Tandem's would undo one of the user's, or make Suricata refuse it."""
    section, _, last = name.rpartition(".")
    if "exception-policy" in given and _EXCEPTION_POLICY.fullmatch(name):
        return True
    if name == "stream.midstream-policy" and value not in ("ignore", "pass-flow"):
        return given.get("stream.midstream", "").lower() in catalogue.TRUE
    if name == "stream.midstream":
        return given.get("stream.midstream-policy", "ignore") not in ("ignore", "pass-flow")
    if memcap := given.get(f"{section}.memcap"):  # Tandem sized these for its own limit
        if last == "hash-size":
            return int(value) * _BUCKET_BYTES > _bytes(memcap) / 4
        return last in ("prealloc", "prealloc-sessions", "segment-prealloc", "trackers")
    return False


def over(own: dict[str, str], given: dict[str, str]) -> dict[str, str]:
    """Tandem's dotted settings, and the user's, which win."""
    return {name: v for name, v in own.items() if not _gives_way(name, v, given)} | given


def prepare(config: dict[str, Any], settings: dict[str, str]) -> None:
    """Change a configuration file's content so that these hold when the command line gives them."""
    protocols = config["app-layer"]["protocols"]
    for name, value in settings.items():
        if found := _VARIABLE.fullmatch(name):  # a reload takes these from the file alone
            config["vars"][found[1]][found[2]] = value
        elif (found := _PER_TRANSPORT.fullmatch(name)) and found[2] in protocols.get(found[1], {}):
            protocol = protocols[found[1]] = dict(protocols[found[1]])  # it may be an alias
            shared = {found[2]: protocol.pop(found[2])}
            for transport in ("tcp", "udp"):
                protocol[transport] = protocol.get(transport, {}) | shared


def nested(tree: Any, name: str, value: str) -> Any:
    """A copy of a configuration, with one dotted setting in its place."""
    if not name:
        return value
    if isinstance(tree, list):
        tree = {str(index): item for index, item in enumerate(tree)}
    first, _, rest = name.partition(".")
    tree = tree if isinstance(tree, dict) else {}
    return tree | {first: nested(tree.get(first), rest, value)}
