"""The words with which suricata-update and PulledPork select rules, other than plain SIDs."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from appliance.rules import patterns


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
    needs: tuple[str, ...] = ()
    """Lower-case texts that every matching rule has. Each narrows the search further."""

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


def _start(pattern: str) -> str:
    """In lower case, the text that each of its matches starts with, as far as that is plain."""
    found = re.match(r"[\w ,:;/=-]+(?![?*{])", pattern, re.ASCII)
    return found[0].lower().strip() if found and "|" not in pattern else ""


def _searching(form: Form, pattern: str) -> Term:
    """Many terms of a file start alike, as with `cve,` and `cve,2021`."""
    start = _start(pattern)
    return Term(form, pattern, tuple(dict.fromkeys(filter(None, (start[:4], start[:8], start)))))


def of_suricata_update(text: str) -> Term | None:
    prefix, colon, value = text.partition(":")
    value = value.strip()
    if text == "*":
        return Term(Form.EVERY)
    if re.fullmatch(r"[0-9]{1,10}:[0-9]{1,10}:[0-9]{1,10}", text):
        return Term(Form.REVISION, ":".join(str(int(each)) for each in text.split(":")))
    if colon and prefix == "re":
        return _searching(Form.RAW, value)
    forms = {"filename": Form.FILENAME, "group": Form.GROUP}
    if colon and prefix in forms:
        return Term(forms[prefix], value)
    if text.endswith(".rules") and prefix.lower() not in ("pcre", "re", *forms):
        return Term(Form.GROUP, text)
    if prefix == "metadata" and " " in value:
        return Term(Form.METADATA, " ".join(value.lower().split()), tuple(value.lower().split()))
    return None


def of_pulledpork(text: str) -> Term | None:
    if found := re.fullmatch(r"pcre:(.+)", text, re.I):
        return _searching(Form.LINE, from_perl(found[1]))
    if found := re.fullmatch(r"regex:'(.+)'", text):
        return _searching(Form.EXACT_LINE, from_perl(found[1]))
    if re.fullmatch(r"[a-z]+:.+", text, re.I):
        return _searching(Form.LINE, from_perl(text.replace(":", ",", 1)))
    if re.fullmatch(r"MS[0-9]+-.+", text, re.I):
        return _searching(Form.LINE, from_perl(text))
    if found := re.fullmatch(r"(\w[\w-]*)(?:[.*][\w.*-]*)?", text, re.ASCII):
        return Term(Form.CATEGORY, found[1])
    return None


def read(text: str) -> Term:
    """No text means one thing to one tool, and another to the other."""
    if term := of_suricata_update(text) or of_pulledpork(text):
        return term
    raise ValueError(f"{text[:40]!r} is not a SID, category, reference or pattern")


def checked(text: str) -> str:
    if (term := read(text)).is_pattern:
        patterns.checked(term.value)
    return text
