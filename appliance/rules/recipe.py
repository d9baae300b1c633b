"""All that a user has said about a stored rule set. Each version keeps one."""

import re
from typing import Annotated, Literal

import regex
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from appliance.rules.exceptions import RuleException, within_limit
from appliance.rules.filters import Filter
from appliance.sets import sources
from appliance.sets.sources import SOURCES_MAX
from appliance.supported import EngineName

LOCAL_MAX = 4 << 20
ENTRIES_MAX = 20_000
PATTERN_MAX = 1000

Action = Literal["alert", "drop", "off", "on"]


def identity(text: str) -> str:
    """`GID:SID`, from that or a SID."""
    if not (found := re.fullmatch(r"\s*(?:([0-9]{1,10}):)?([0-9]{1,10})\s*", text)):
        raise ValueError(f"{text[:40]!r} is no SID. Write it like 2100498 or 1:2100498")
    return f"{int(found[1] or 1)}:{int(found[2])}"


def _sid_range(text: str) -> str:
    first, dash, last = text.partition("-")
    if not dash:
        return identity(text)
    gid, low = identity(first).split(":")
    other_gid, high = identity(last if ":" in last else f"{gid}:{last.strip()}").split(":")
    if gid != other_gid or int(low) > int(high):
        raise ValueError(f"{text[:40]!r} is no range. Write it like 2000000-2000999")
    return f"{gid}:{low}-{high}"


def _pattern(text: str) -> str:
    # The library spends memory on each repetition that it compiles.
    counts = 1
    for count in re.findall(r"(?<!\\)\{(\d{1,12})", text):
        counts *= max(1, int(count))
    if counts > 100_000:
        raise ValueError("its counted repeats are too large. Use + or *")
    try:
        regex.compile(text)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"it is no regular expression: {error}") from None
    return text


Word = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=200)]
Pattern = Annotated[str, Field(max_length=PATTERN_MAX), AfterValidator(_pattern)]
Identity = Annotated[str, AfterValidator(identity)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Selector(_Part):
    """A rule must fit each field that is given, by any of its values."""

    category: list[Word] = Field(default=[], description="File names, with * and ? as in a shell.")
    classtype: list[Word] = []
    severity: list[Annotated[int, Field(ge=1, le=255)]] = []
    metadata: list[Word] = Field(default=[], description="`KEY VALUE`, or a key alone.")
    reference: list[Word] = Field(default=[], description="Like cve,2021-44228.")
    sid: list[Annotated[str, AfterValidator(_sid_range)]] = []
    pattern: Pattern | None = Field(default=None, description="For its text, in any case.")

    def describe(self) -> str:
        given = self.model_dump(include=set(Selector.model_fields), exclude_defaults=True)
        parts = (
            f"{name} {value if isinstance(value, str) else ', '.join(map(str, value[:8]))}"
            + (f" and {len(value) - 8:,} more" if isinstance(value, list) and value[8:] else "")
            for name, value in given.items()
        )
        return "; ".join(parts) or "every rule"


class Choice(Selector):
    """One line of a policy. Later lines win."""

    action: Action
    among: Literal["on", "shipped", "all", "usual"] = Field(
        default="on",
        description="Which of the selected rules an `alert` or `drop` line acts on. `on`: those "
        "that are on. `shipped`: also those that earlier lines have turned off. `all`: also those "
        "that came commented out. A line that an earlier release has stored as `usual` acts as "
        "`shipped`; in a new line, `usual` means `on`.",
    )
    origin: str = Field(default="", description="The list that it was imported from.")

    @property
    def is_outdated(self) -> bool:
        """It wakes rules that were turned off, though nobody has asked for that."""
        return self.among == "usual" and self.action in ("alert", "drop")

    def keeping_off(self) -> "Choice":
        return self.model_copy(update={"among": "on"}) if self.among == "usual" else self


class Edit(Selector):
    """Rewrites the text of rules."""

    find: Pattern
    replace: str = Field(max_length=PATTERN_MAX)
    origin: str = ""


class Source(sources.Source):
    rules: int = 0


class Recipe(_Part):
    engine: EngineName | None = None
    sources: list[Source] = Field(default=[], max_length=SOURCES_MAX)
    policy: list[Choice] = Field(default=[], max_length=ENTRIES_MAX)
    overrides: dict[Identity, Action] = Field(default={}, max_length=ENTRIES_MAX)
    edits: list[Edit] = Field(default=[], max_length=ENTRIES_MAX)
    filters: list[Annotated[Filter, Field(discriminator="kind")]] = Field(
        default=[], max_length=ENTRIES_MAX
    )
    exceptions: Annotated[list[RuleException], AfterValidator(within_limit)] = Field(
        default=[], max_length=ENTRIES_MAX
    )
    local: str = Field(default="", max_length=LOCAL_MAX)

    def but(self, **changes: object) -> "Recipe":
        return Recipe.model_validate(dict(self) | changes)
