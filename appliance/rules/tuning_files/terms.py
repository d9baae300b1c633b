"""The words with which suricata-update and PulledPork select rules, other than plain SIDs."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from appliance.rules import patterns
from appliance.rules.syntax import ACTIONS


class Form(Enum):
    EVERY = auto()
    """suricata-update's `*`."""
    REVISION = auto()
    """Its `GID:SID:REV`."""
    RAW = auto()
    """Its `re:`, for a rule's text without the `#` of one that is off."""
    FILENAME = auto()
    GROUP = auto()
    METADATA = auto()
    LINE = auto()
    """PulledPork's `pcre:`, references and bulletins, for a rule's text with any `#`."""
    EXACT_LINE = auto()
    """Its `regex:'...'`, which heeds case."""
    CATEGORY = auto()


@dataclass(frozen=True)
class Term:
    form: Form
    value: str = ""
    needs: str = ""
    """Lower-case text that every matching rule has after its action, to spare a search."""

    @property
    def is_pattern(self) -> bool:
        return self.form in (Form.RAW, Form.LINE, Form.EXACT_LINE)


def from_perl(pattern: str) -> str:
    """The escapes that Python spells otherwise."""

    def respelt(found: re.Match[str]) -> str:
        if found[1]:
            return f"\\U{int(found[1], 16):08x}"
        return {r"\z": r"\Z", r"\e": r"\x1b"}.get(found[0], found[0])

    return re.sub(r"\\x\{([0-9a-fA-F]{1,6})\}|\\.", respelt, pattern)


def _plain(pattern: str) -> str:
    """Itself, if it matches only its own letters, and cannot start in a rule's action."""
    is_plain = re.fullmatch(r"[\w ,:;/=-]+", pattern, re.ASCII)
    first = pattern.lower().partition(" ")[0]
    return pattern.lower() if is_plain and not any(first in each for each in ACTIONS) else ""


def of_suricata_update(text: str) -> Term | None:
    prefix, colon, value = text.partition(":")
    value = value.strip()
    if text == "*":
        return Term(Form.EVERY)
    if re.fullmatch(r"[0-9]{1,10}:[0-9]{1,10}:[0-9]{1,10}", text):
        return Term(Form.REVISION, ":".join(str(int(each)) for each in text.split(":")))
    forms = {"re": Form.RAW, "filename": Form.FILENAME, "group": Form.GROUP}
    if colon and prefix in forms:
        return Term(forms[prefix], value, _plain(value))
    if text.endswith(".rules") and prefix.lower() not in ("pcre", *forms):
        return Term(Form.GROUP, text)
    if prefix == "metadata" and " " in value:
        return Term(Form.METADATA, " ".join(value.lower().split()), value.lower().split()[-1])
    return None


def of_pulledpork(text: str) -> Term | None:
    if found := re.fullmatch(r"pcre:(.+)", text, re.I):
        return Term(Form.LINE, from_perl(found[1]), _plain(found[1]))
    if found := re.fullmatch(r"regex:'(.+)'", text):
        return Term(Form.EXACT_LINE, from_perl(found[1]))
    if found := re.fullmatch(r"([a-z]+):(.+)|(MS[0-9]+-).+", text, re.I):
        start = found[3] or f"{found[1]},"
        pattern = from_perl(text if found[3] else start + found[2])
        is_needed = not re.search(r"\||^[?*{]", pattern.removeprefix(start))
        return Term(Form.LINE, pattern, start.lower() if is_needed else "")
    if found := re.fullmatch(r"(\w[\w-]*)(?:[.*][\w.*-]*)?", text, re.ASCII):
        return Term(Form.CATEGORY, found[1])
    return None


def read(text: str) -> Term:
    """No text means one thing to one tool, and another to the other."""
    if term := of_suricata_update(text) or of_pulledpork(text):
        return term
    raise ValueError(f"{text[:40]!r} is no SID, category, reference or pattern")


def checked(text: str) -> str:
    if (term := read(text)).is_pattern:
        patterns.checked(term.value)
    return text
