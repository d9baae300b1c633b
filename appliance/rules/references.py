"""The options by which a rule names a dataset, a reputation category or a file to read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from appliance.rules.syntax import Rule

DATASETS = ("dataset", "datarep")
HASH_LISTS = {"filemd5": 32, "filesha1": 40, "filesha256": 64}
"""With the digits of each one's hashes."""
SCRIPTS = ("lua", "luaxform")
REPUTATION = "iprep"

_KEYWORDS = (*DATASETS, *HASH_LISTS, *SCRIPTS, REPUTATION)
_IN_RULE = re.compile(rf"(?:{'|'.join(_KEYWORDS)}):")
_IN_FILE = [re.compile(rf"{keyword}\s*[:\\]".encode()) for keyword in _KEYWORDS]
"""Many searches for one word each are quicker than one for them all."""


@dataclass(frozen=True)
class Reference:
    position: int
    """Among the rule's options."""
    keyword: str
    words: tuple[str, ...]
    """Its value, cut at the commas."""

    @property
    def settings(self) -> dict[str, str]:
        """A dataset's, such as `type` and `load`."""
        pairs = ([*word.split(None, 1), ""] for word in self.words[2:] if word)
        return {name: value for name, value, *_ in pairs}

    @property
    def name(self) -> str:
        """Of its dataset or its category."""
        return "".join(self.words[:1] if self.keyword == "datarep" else self.words[1:2])

    @property
    def is_negated(self) -> bool:
        return self.words[0].startswith("!") or self.words[0] == "isnotset"

    @property
    def saves(self) -> bool:
        return self.keyword in DATASETS and not self.settings.keys().isdisjoint(("save", "state"))

    @property
    def file(self) -> str:
        """The relative path of the one that it only reads, if there is one."""
        if self.keyword == REPUTATION or self.saves:
            return ""
        if self.keyword in DATASETS:
            path = self.settings.get("load", "")
        else:
            path = self.words[0] if self.keyword == "luaxform" else ",".join(self.words)
        path = path.removeprefix("!").strip().strip('"')
        return "" if path.startswith("/") else path


def may_hold_any(content: bytes) -> bool:
    """Whether a file is worth parsing for them."""
    lower = content.lower()
    return any(each.search(lower) for each in _IN_FILE)


def _of(rule: Rule) -> Iterator[Reference]:
    for position, (keyword, value) in enumerate(rule.options):
        if keyword in _KEYWORDS and (
            words := tuple(filter(None, map(str.strip, value.split(","))))
        ):
            yield Reference(position, keyword, words)


def of(rule: Rule) -> list[Reference]:
    text = rule.text
    is_likely = "dataset:" in text or "rep:" in text or "lua" in text or "filesha" in text
    if (is_likely or "filemd5:" in text) and _IN_RULE.search(text) and not rule.problem:
        return list(_of(rule))
    return []
