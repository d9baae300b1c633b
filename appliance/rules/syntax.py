"""Reads rules as people type them, and gives each one spelling. An engine judges the rest."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from appliance.rules.data_files import SourceData

ACTIONS = (
    *("alert", "drop", "pass", "reject", "rejectsrc", "rejectdst", "rejectboth"),
    *("log", "sdrop", "config", "block"),
)
FILTERS = ("event_filter", "rate_filter", "suppress", "threshold")
LENGTH_MAX = 32_000
ADDRESS_LINE = re.compile(
    r"\s*([0-9]+(\.[0-9]+){3}|[0-9a-fA-F]*:[0-9a-fA-F]*:\S*)(/[0-9]+)?\s*(#|$)"
)

_FILTER_STARTS = tuple(f"{each} " for each in FILTERS)
_COMMENTED = re.compile(rf"#[#\s]*((?:{'|'.join(ACTIONS)})\s.*\bsid\s*:\s*\d.*)", re.I)
_COMMENTED_START = re.compile(rf"#[#\s]*(?:{'|'.join(ACTIONS)})\s.*\\$", re.I)
_FIREWALL_ACTION = re.compile(r"(accept|drop|pass|reject\w*|config):(packet|flow|hook|tx)\b")
_SEPARATOR = re.compile(r";(?<!\\;)")
_KEYWORD = re.compile(r";(?<!\\;) ([^:;]*)(?=[:;])")
_USUAL_SID = re.compile(r"[^\\]; sid:([1-9][0-9]{0,10});")
_REMARK = re.compile(r'(?<!\\);\s*\)\s*#|\)\s*#(?=[^"]*$)')
_ARROW = re.compile("[\u2013\u2014]>|\u2192")
_CURLY = re.compile("(!?) *[\u201c\u201d\u201e](.*)[\u201c\u201d]")
_UNTIDY = re.compile(r";(?:(?<=\s;)|(?! [a-z][a-z0-9_.-]*(?::[^\s;]|;)|\)$))")
_NAME = re.compile(r"[\w.-]+")
_ANY = re.compile(r"(?<![\w$])any\b", re.I)
_BYTE_ESCAPES = {"content": "|%02X|", "uricontent": "|%02X|", "pcre": "\\x%02X"}


@dataclass(frozen=True, slots=True)
class Rejection:
    file: str
    line: int
    reason: str


@dataclass(frozen=True, slots=True)
class Rule:
    """A statement of a rule file, on one line: a rule, a filter, or something unreadable."""

    file: str
    line: int
    text: str
    enabled: bool = True
    problem: str = ""
    written: str = field(default="", compare=False)
    """All but its action, if its file spelt that otherwise. Other tools' patterns expect it."""
    data: tuple["SourceData", ...] = field(default=(), compare=False, repr=False)
    """The sources whose data files it may use, if it names any."""

    @property
    def action(self) -> str:
        return self.text[: self.text.find(" ")]

    @property
    def spellings(self) -> list[str]:
        return [self.text, self.action + self.written] if self.written else [self.text]

    @property
    def is_filter(self) -> bool:
        return self.text.startswith(_FILTER_STARTS)

    @property
    def header(self) -> str:
        return self.text.partition("(")[0].rstrip()

    @property
    def category(self) -> str:
        """Its file's name, as feeds use those."""
        stem = PurePosixPath(self.file.rpartition(":")[2]).name.lower()
        return stem.removesuffix(".gz").removesuffix(".rules").removeprefix("emerging-")

    @property
    def options(self) -> list[tuple[str, str]]:
        body = self.text.partition("(")[2].removesuffix(")")
        parts = (each.strip().partition(":") for each in _SEPARATOR.split(body)[:-1])
        return [(name, value) for name, _, value in parts]

    @property
    def keywords(self) -> list[str]:
        """The names of its options."""
        return _KEYWORD.findall("; " + self.text.partition("(")[2])

    def values(self, name: str) -> Iterator[str]:
        """Of each option with this name."""
        text, first, at = self.text, self.text.find("(") + 1, 0
        while first and (at := text.find(f"{name}:", at + 1)) > 0:
            starts = at == first or (text[at - 2 : at] == "; " and text[at - 3] != "\\")
            if starts and (end := _SEPARATOR.search(text, at)):
                yield text[at + len(name) + 1 : end.start()]

    def option(self, name: str) -> str:
        """Its first value."""
        text = self.text
        if (at := text.find(f"{name}:")) < 0:
            return ""
        start = at + len(name) + 1
        end = text.find(";", start)
        is_plain = text[at - 2 : at] == "; " and end > 0 and "\\" not in text[at - 3 : end]
        return text[start:end] if is_plain and "(" in text[:at] else next(self.values(name), "")

    def number(self, name: str, default: int) -> int:
        text = self.option(name).strip('"')
        return int(text) if text.isascii() and text.isdigit() and len(text) < 12 else default

    @property
    def identity(self) -> str | None:
        """`GID:SID`, if it has a SID."""
        text = self.text
        if "gid:" not in text and (usual := _USUAL_SID.match(text, text.find("sid:") - 3)):
            return "1:" + usual[1]
        sid = self.number("sid", -1)
        return f"{self.number('gid', 1)}:{sid}" if sid >= 0 else None

    @property
    def message(self) -> str:
        text = self.option("msg").removeprefix('"').removesuffix('"')
        return re.sub(r"\\(.)", r"\1", text) if "\\" in text else text

    @property
    def metadata(self) -> list[str]:
        entries = (each for value in self.values("metadata") for each in value.split(","))
        return [" ".join(each.lower().split()) for each in entries]

    @property
    def is_silent(self) -> bool:
        return "noalert" in self.text and (
            ("noalert", "") in self.options or "noalert" in self.values("flowbits")
        )

    def with_action(self, action: str) -> "Rule":
        return replace(self, text=action + self.text.removeprefix(self.action))

    def with_options(self, options: list[tuple[str, str]]) -> "Rule":
        return replace(self, text=_join(self.header, options), written="")

    def rejection(self, reason: str) -> Rejection:
        return Rejection(self.file, self.line, reason[:300])


def _join(header: str, options: list[tuple[str, str]]) -> str:
    body = " ".join(f"{name}:{value};" if value else f"{name};" for name, value in options)
    return f"{header} ({body})"


@lru_cache(maxsize=4096)  # most rules share theirs with many others
def _header(text: str) -> str:
    text = re.sub(r"(?<=[\[,!]) | (?=[\],])", "", " ".join(text.split()))
    words = _ANY.sub("any", _ARROW.sub("->", text)).split(" ", 2)
    return " ".join([*map(str.lower, words[:2]), *words[2:]])


def _option(text: str, legacy: bool) -> tuple[str, str]:
    name, _, value = text.partition(":")
    name, value = name.strip(), value.strip()
    if not _NAME.fullmatch(name):
        return text.strip(), ""
    name = name.lower()
    if not value.isascii():
        if curly := _CURLY.fullmatch(value):
            value = f'{curly[1]}"{curly[2]}"'
        if legacy and (escape := _BYTE_ESCAPES.get(name)):  # these match the file's own bytes
            data = value.encode("cp1252", "surrogateescape")
            value = "".join(chr(byte) if byte < 128 else escape % byte for byte in data)
    return name, value


def _spell(text: str, legacy: bool) -> str:
    """Raises ValueError, with the cure."""
    first = text.split(None, 1)[0].lower()
    if len(text) > LENGTH_MAX:
        raise ValueError(f"it is over {LENGTH_MAX:,} bytes long")
    if first in FILTERS:
        return " ".join([first, *text.partition("#")[0].split()[1:]])
    if _FIREWALL_ACTION.match(first):
        raise ValueError(
            "it is for an engine's firewall mode, which Tandem does not use. Use a `firewall` step"
        )
    if ADDRESS_LINE.match(text):
        raise ValueError(
            "it is an address, as in a list for a reputation preprocessor. Give such a file "
            "to `tandem lists import`"
        )
    if first not in ACTIONS:
        raise ValueError(
            "it is not a rule or a filter. Settings go in `options`, and a rule that continues "
            "needs a backslash at the end of its line"
        )
    if "#" in text and (remark := _REMARK.search(text)):
        text = text[: remark.end() - 1].rstrip()
    header, opened, body = text.removesuffix(";").rstrip().partition("(")
    if not opened or not body.endswith(")"):
        raise ValueError(
            "its options are not closed with `)`. A rule that continues needs a backslash at the "
            "end of its line"
        )
    if text.isascii() and not _UNTIDY.search(f"; {body}") and body.endswith(";)"):
        return f"{_header(header)} ({body}"
    parts = [each for each in _SEPARATOR.split(body[:-1]) if each and not each.isspace()]
    if any(each.rstrip().endswith("\\") for each in parts):  # it would escape the `;` that we add
        raise ValueError("an option ends in a backslash. Remove that, or put the value in quotes")
    return _join(_header(header), [_option(each, legacy) for each in parts])


def parse(text: str, file: str, line: int, enabled: bool = True, legacy: bool = False) -> Rule:
    try:
        spelt, problem = _spell(text, legacy), ""
    except ValueError as error:
        spelt, problem = text[:200], str(error)
    if legacy:
        spelt = spelt.encode(errors="replace").decode()
    written = "" if spelt == text or problem or legacy else " " + text.split(None, 1)[-1]
    return Rule(file, line, spelt, enabled, problem, written)


def _statements(content: bytes) -> Iterator[tuple[int, str, bool]]:
    """Each with its first line, and whether it was in Windows' code page."""
    parts: list[str] = []
    first, legacy = 0, False
    for number, data in enumerate([*content.split(b"\n"), b""], 1):
        if not parts and data.isascii():  # as nearly all are
            if not (line := data.decode().strip()):
                continue
            if line[-1] != "\\":
                yield number, line, False
                continue
        legacy = legacy and bool(parts)
        try:
            line = data.decode().rstrip()
        except UnicodeDecodeError:
            line, legacy = data.decode("cp1252", "surrogateescape").rstrip(), True
        is_comment = line.lstrip().startswith("#")
        if parts and parts[0].startswith("#"):
            if is_comment:
                line = line.lstrip().lstrip("#")
            else:  # a comment never swallows the rule below it
                parts = []
        elif parts and is_comment:
            continue
        if not parts:
            line, first = line.lstrip(), number
            if not line:
                continue
        parts.append(line.removesuffix("\\"))
        goes_on = not is_comment or len(parts) > 1 or _COMMENTED_START.match(line)
        if not (line.endswith("\\") and goes_on):
            yield first, "".join(parts).rstrip("\\ \t"), legacy
            parts = []


def read(content: bytes, file: str, commented_too: bool = True) -> Iterator[Rule]:
    """A file's statements, and the rules that it has commented out."""
    for line, text, legacy in _statements(content):
        if not text.startswith("#"):
            if text.strip():
                yield parse(text, file, line, True, legacy)
        elif commented_too and (commented := _COMMENTED.match(text)):
            rule = parse(commented[1], file, line, False, legacy)
            if not rule.problem and rule.identity:
                yield rule


def as_file(rules: Iterable[Rule]) -> bytes:
    """One on each line."""
    return "\n".join([*(rule.text for rule in rules), ""]).encode()


def as_unicode(content: bytes) -> str:
    """The same rules on the same lines, and matching the same bytes."""
    lines = content.decode(errors="replace").split("\n")
    for line, text, legacy in _statements(content):
        if legacy:
            for index in range(line, len(lines)):  # the rest of a rule that goes on
                if not content.split(b"\n", index)[index - 1].rstrip().endswith(b"\\"):
                    break
                lines[index] = ""
            rule = parse(text, "", line, legacy=True)
            lines[line - 1] = text.encode(errors="replace").decode() if rule.problem else rule.text
    return "\n".join(lines)
