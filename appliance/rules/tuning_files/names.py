"""What suricata-update and PulledPork would call the files that a set's rules came from."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from appliance.rules.recipe import Source, Tool
from appliance.rules.syntax import Rule

_DOWNLOAD = "0" * 32
"""suricata-update unpacks each download into a folder that is named by a digest."""

_VENDORS = {
    "emergingthreats": "ET",
    "emerging.rules": "ET",
    "etpro.rules": "ET",
    "community-rules": "Snort-Community",
    "snortrules-snapshot": "VRT",
    "secureworks": "SecureWorks",
}
"""By a part of a source's address or name."""


@dataclass(frozen=True)
class FileNames:
    path: PurePosixPath
    """As suricata-update has it."""
    category: str
    """As PulledPork has it, such as ET-emerging-dns."""

    def is_ignored(self, tool: Tool) -> bool:
        """Whether the tool leaves it out, with the settings that it comes with."""
        if self.path.name.endswith("deleted.rules"):
            return True
        is_packed = self.path.parts[:1] == (_DOWNLOAD,)
        return tool is Tool.PULLEDPORK and (
            self.path.name == "experimental.rules"
            or (is_packed and self.path.parts[1:] == ("rules", "local.rules"))
        )


def _path(origin: str, source: Source | None) -> PurePosixPath:
    if source is None:  # the local rules, or built-in ones
        return PurePosixPath("/", origin.removesuffix(".rules") + ".rules")
    rest = origin.removeprefix(source.name)
    if rest.startswith(":"):
        return PurePosixPath(_DOWNLOAD, rest[1:])
    if rest:
        return PurePosixPath(source.location + rest)
    whole = PurePosixPath(source.name if source.kind == "upload" else source.location)
    name = whole.stem if whole.suffix in (".gz", ".xz", ".bz2") else whole.name
    folder = whole.parent if source.kind == "path" else PurePosixPath(_DOWNLOAD)
    return folder / (name.removesuffix(".rules") + ".rules")


def _vendor_of(rule: Rule, stem: str) -> str:
    """Each starts its messages in its own way."""
    word = rule.message.partition(" ")[0]
    if word in ("ET", "ETPRO", "GPL"):
        return "ET"
    if stem == "community" and "ruleset community" in rule.metadata:
        return "Snort-Community"
    return "VRT" if word == stem.upper() else "Custom"


def _category(stem: str, source: Source | None, rules: list[Rule]) -> str:
    """PulledPork tells the vendor from the address. A copy on disk has lost that."""
    if source is None:
        return stem
    if all(str(each.identity).startswith("3:") for each in rules):
        return f"VRT-SO-{stem}"
    for sign, vendor in _VENDORS.items():
        if sign in source.location or sign in source.name:
            return f"{vendor}-{stem}"
    if stem.startswith("emerging-"):
        return f"ET-{stem}"
    [(vendor, _)] = Counter(_vendor_of(each, stem) for each in rules[:50]).most_common(1)
    return f"{vendor}-{stem}"


def of(files: dict[str, list[Rule]], sources: Iterable[Source]) -> dict[str, FileNames]:
    """Both are by the origin that a file's rules have."""
    owners = {origin: source for source in sources for origin, _ in source.files}
    found = {}
    for origin, rules in files.items():
        path = _path(origin, source := owners.get(origin))
        found[origin] = FileNames(path, _category(path.stem, source, rules))
    return found
