"""All that a user has said about a stored rule set. Each version keeps one."""

import re
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from appliance.core.text import first_few
from appliance.rules.exceptions import RuleException, within_limit
from appliance.rules.filters import Filter
from appliance.rules.patterns import PATTERN_MAX, Pattern
from appliance.rules.tuning_files import terms
from appliance.sets import sources
from appliance.sets.sources import SOURCES_MAX
from appliance.supported import EngineName

LOCAL_MAX = 4 << 20
ENTRIES_MAX = 20_000

Action = Literal["alert", "drop", "off", "on"]
Switch = Literal["off", "alert", "drop"]
State = Literal["enable", "drop", "disable"]


class Tool(StrEnum):
    """Whose tuning files can be imported."""

    SURICATA_UPDATE = "suricata-update"
    PULLEDPORK = "pulledpork"

    @property
    def label(self) -> str:
        return "PulledPork" if self is Tool.PULLEDPORK else self.value


def identity(text: str) -> str:
    """`GID:SID`, from that or a SID."""
    if not (found := re.fullmatch(r"\s*(?:([0-9]{1,10}):)?([0-9]{1,10})\s*", text)):
        raise ValueError(f"{text[:40]!r} is not a SID. Write it like 2100498 or 1:2100498")
    return f"{int(found[1] or 1)}:{int(found[2])}"


def _sid_range(text: str) -> str:
    first, dash, last = text.partition("-")
    if not dash:
        return identity(text)
    gid, low = identity(first).split(":")
    other_gid, high = identity(last if ":" in last else f"{gid}:{last.strip()}").split(":")
    if gid != other_gid or int(low) > int(high):
        raise ValueError(f"{text[:40]!r} is not a range of SIDs. Write it like 2000000-2000999")
    return f"{gid}:{low}-{high}"


def _each_state(order: list[State]) -> list[State]:
    if sorted(order) != ["disable", "drop", "enable"]:
        raise ValueError("it must name enable, drop and disable, once each")
    return order


Word = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=200)]
Term = Annotated[str, Field(max_length=PATTERN_MAX), AfterValidator(terms.checked)]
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
    terms: list[Term] = Field(
        default=[], description="As a tuning file has them, like group:dns.rules or cve:2021-.*"
    )

    def describe(self) -> str:
        given = self.model_dump(include=set(Selector.model_fields), exclude_defaults=True)
        parts = (
            f"{name} {value if isinstance(value, str) else first_few(value, 8)}"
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
    origin: str = Field(default="", description="The tuning file that it was imported from.")
    tool: Tool | None = Field(default=None, description="It acts as it would in this tool.")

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
    tool: Tool | None = Field(
        default=None, description="It acts as and when it would in this tool."
    )


class KeptData(_Part):
    """A source's data files, by their paths in it."""

    digests: dict[str, str] = {}
    faults: dict[str, str] = {}
    folders: dict[str, str] = {}
    """Of each rule file that names any, by its origin."""


class Source(sources.Source):
    rules: int = 0
    data: KeptData = KeptData()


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
    state_order: Annotated[list[State], AfterValidator(_each_state)] = Field(
        default=["enable", "drop", "disable"], description="Of PulledPork's files, when imported."
    )

    def but(self, **changes: object) -> "Recipe":
        return Recipe.model_validate(dict(self) | changes)
