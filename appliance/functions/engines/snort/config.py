"""Renders snort.conf from Tandem's defaults and a step's options."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import yaml

from appliance.chain.fields import FieldError
from appliance.chain.steps.inspect import Inspect
from appliance.core.networks import Network
from appliance.functions.engines.snort.install import Install
from appliance.functions.engines.snort.sizing import Sizes

METHODS = ("hyperscan", "ac-split", "ac", "ac-bnfa", "lowmem")
METHOD = "detection.search-method"
RULES = "all.rules"
SPOOL_NAME = "alerts.u2"
MATCHES = "matches.csv"
HTTP_PORTS_MAX = 4000
UDP_TIMEOUT = "stream.udp_timeout"
"""No option: `stream.timeout` sets it too."""

_HTTP, _PORT_LIST = "preprocessor.http_inspect_server", "{ HTTP_PORTS }"
_KEY = re.compile(
    r"(vars|config|detection|preprocessor(\.\w+)?)\.[\w-]+|stream\.(midstream|timeout)", re.A
)
# These would take Snort off the chain, or its alerts away from Tandem.
_OURS = re.compile(
    r"vars\.HOME_NET|config\.(daq\w*|alertfile|bpf_file|chroot|daemon|detection|interface|logdir"
    r"|nolog|pkt_count|policy_mode|quiet|response|set_[gu]id|snaplen|binding|cs_dir|sidechannel"
    r"|dump-dynamic-rules-path)",
    re.I,
)


def defaults() -> dict[str, str]:
    groups = yaml.safe_load(Path(__file__).with_name("defaults.yaml").read_text())
    return {
        f"{name}.{key}": value for name, group in groups.items() for key, value in group.items()
    }


def _checked(key: str, value: str, install: Install) -> str:
    def refuse(message: str) -> FieldError:
        return FieldError(("options", key), message)

    if not _KEY.fullmatch(key):
        raise refuse(
            "Snort's options are vars.NAME, config.NAME, detection.NAME, preprocessor.NAME, "
            "stream.midstream and stream.timeout. Use one of those"
        )
    if _OURS.fullmatch(key):
        raise refuse("Tandem sets this itself. Remove it")
    if not value.isprintable() or value.rstrip().endswith("\\"):
        raise refuse("write the value on one line, without a backslash at its end")
    if key == METHOD and value not in METHODS:
        raise refuse(f"use one of {', '.join(METHODS)}")
    if key == METHOD and value == "hyperscan" and not install.hooked:
        raise refuse(
            f"{install.program} was built without Tandem's hooks. Add them with "
            "`tandem snort-hooks add`, or use ac-split"
        )
    if key == "stream.midstream" and value not in ("true", "false"):
        raise refuse("use true or false")
    if key == "stream.timeout" and not (
        re.fullmatch("[0-9]{1,5}", value) and 0 < int(value) < 65536
    ):
        raise refuse("use a number of seconds from 1 to 65535")
    return value


def _add_limits(found: dict[str, str], sizes: Sizes, timeout: int) -> None:
    # Snort sweeps away a session that has been idle for the nominal timeout, whatever its own.
    found["preprocessor.stream5_global"] += (
        f", max_tcp {sizes.tcp_sessions}, max_udp {sizes.udp_sessions}, memcap {sizes.memcap}"
        f", tcp_cache_nominal_timeout {min(max(timeout, 3600), 43200)}"
    )
    found["preprocessor.frag3_global"] += f", memcap {sizes.fragment_bytes}"
    found["preprocessor.http_inspect"] += f" max_gzip_mem {sizes.gzip_bytes}"


def settings(
    step: Inspect, home_net: list[Network], install: Install, sizes: Sizes
) -> dict[str, str]:
    """Every setting by its dotted name. Raises FieldError for a bad option."""
    found = {"vars.HOME_NET": f"[{','.join(map(str, home_net))}]"} | defaults()
    found[METHOD] = "hyperscan" if install.hooked else "ac-split"
    given = {key: _checked(key, value, install) for key, value in step.options.items()}
    _add_limits(found, sizes, int((found | given)["stream.timeout"]))
    found[UDP_TIMEOUT] = given.get("stream.timeout", "600")
    if step.strictness == "strict":
        found["preprocessor.normalize_tcp"] += ", block"
    if step.mode == "ids":
        del found["preprocessor.normalize_tcp"], found["config.response"]
    if step.on_match:  # for dataplane/snort/matches.c; the limit is so that Snort never rotates it
        fields = "sig_generator,sig_id,src,dst,srcport,dstport"
        found["output.alert_csv"] = f"{MATCHES} {fields} 1000000G"
    found |= given
    if _PORT_LIST in found[_HTTP]:
        found[_HTTP] = found[_HTTP].replace(_PORT_LIST, _http_ports(found))
    return found


def drops(step: Inspect) -> list[str]:
    """The DAQ module's variables for what it drops itself."""
    if step.mode == "ids" or step.strictness == "lax":
        return []
    if step.strictness == "normal":
        return ["drop-evasions"]
    picks_up = step.options.get("stream.midstream") == "true"
    return ["drop-evasions", "drop-anomalies", *([] if picks_up else ["drop-midstream"])]


def _group(found: dict[str, str], name: str) -> dict[str, str]:
    """`false` leaves a setting out, and `true` gives it without a value."""
    return {
        key.removeprefix(f"{name}."): "" if value == "true" else value
        for key, value in found.items()
        if key.startswith(f"{name}.") and value != "false"
    }


def _variables(variables: dict[str, str]) -> Iterator[str]:
    """Each after those that it uses, as Snort needs."""
    left = dict(variables)
    while left:
        ready = [n for n, value in left.items() if not left.keys() & re.findall(r"\$(\w+)", value)]
        for name in ready or list(left):  # Snort reports a circle
            kind = "portvar" if re.search("PORTS?$|^PORT_", name) else "ipvar"
            yield f"{kind} {name} {left.pop(name).replace(' ', '')}"


def _ports(text: str, found: dict[str, str], depth: int = 0) -> set[int]:
    ports: set[int] = set()
    for item in filter(None, re.split(r"[\[\],\s]", text)):
        if f"vars.{item[1:]}" in found and item[0] == "$" and depth < 8:
            ports |= _ports(found[f"vars.{item[1:]}"], found, depth + 1)
        elif ends := re.fullmatch(r"([0-9]{1,5})(?::([0-9]{1,5}))?", item):
            ports |= set(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
        else:
            raise ValueError(item)
    return ports


def _http_ports(found: dict[str, str]) -> str:
    """One by one, since the preprocessor takes nothing else."""
    with suppress(ValueError):
        if 0 < len(ports := _ports(found["vars.HTTP_PORTS"], found)) <= HTTP_PORTS_MAX:
            return f"{{ {' '.join(map(str, sorted(ports)))} }}"
    raise FieldError(
        ("options", "vars.HTTP_PORTS"),
        f"Snort parses HTTP only on a list of ports. Give up to {HTTP_PORTS_MAX:,}, as numbers, "
        "closed ranges and variables, without `any` or `!`",
    )


def _preprocessors(found: dict[str, str]) -> Iterator[str]:
    tcp, udp = (f"timeout {found[key]}" for key in ("stream.timeout", UDP_TIMEOUT))
    handshake = "require_3whs" if found["stream.midstream"] == "false" else ""
    more = {"stream5_tcp": [tcp, handshake], "stream5_udp": [udp]}
    for name, value in _group(found, "preprocessor").items():
        arguments = ", ".join(filter(None, [value, *more.get(name, [])]))
        yield f"preprocessor {name.partition('.')[0]}: {arguments}".rstrip(": ")


def render(found: dict[str, str]) -> str:
    """The files that it names are beside it, so its folder can be moved."""
    detection = " ".join(
        f"{key} {value}".strip() for key, value in _group(found, "detection").items()
    )
    lines = [
        *_variables(_group(found, "vars")),
        f"config detection: {detection}",
        *(f"config {key}: {value}".rstrip(": ") for key, value in _group(found, "config").items()),
        *_preprocessors(found),
        f"output unified2: filename {SPOOL_NAME}, limit 512, vlan_event_types",
        *(f"output {key}: {value}" for key, value in _group(found, "output").items()),
        "include tables.config",
        f"include {RULES}",
    ]
    return "\n".join(lines) + "\n"


@cache
def unicode_map() -> str:
    """The characters that Windows web servers read as ASCII ones, for undoing %u escapes."""
    alike = {0x2044: "/", 0x2215: "/", 0x2216: "\\", 0x2010: "-", 0x2212: "-", 0x2223: "|"}
    alike |= {0x2217: "*", 0x2236: ":", 0x2032: "'", 0x02BC: "'", 0x02BA: '"', 0x223C: "~"}
    alike |= {0x0131: "i", 0x0141: "L", 0x0142: "l", 0x0111: "d", 0x0126: "H", 0x0127: "h"}
    for code in range(0x100, 0x10000):
        parts = unicodedata.normalize("NFKD", chr(code))
        bare = [part for part in parts if not unicodedata.combining(part)]
        if len(bare) == 1 and bare[0].isascii():
            alike.setdefault(code, bare[0])
    pairs = [f"{code:04x}:{ord(letter):02x} " for code, letter in sorted(alike.items())]
    return "1252\n" + "".join(pairs) + "\n"
