"""What is told of rule sets and their rules, in the API and by `tandem rules --json`."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import Field

from appliance.core.models import Model, Omitted
from appliance.rules.exceptions import RuleException
from appliance.rules.filters import RateFilter, Suppression, Threshold
from appliance.rules.recipe import Action, Choice, Edit
from appliance.rules.syntax import Rejection
from appliance.sets.schedule import FeedState
from appliance.sets.sources import SourceKind
from appliance.sets.standing import UsingChain


class _Counts(Model):
    enabled: int = Field(description="Less those that the engine is known to reject.")
    disabled: int = Field(description="With those that are silent.")
    drop: int = Field(description="Of those that are enabled.")
    silent: int = Field(description="Rules that are off, and run only for their flowbits.")


class RuleCounts(_Counts):
    rejected: Omitted[int] = None


class _WithRejections(Model):
    rejected: list[Rejection]
    rejected_count: Omitted[int] = Field(default=None, description="If `rejected` may be cut.")

    def shortened(self, most: int) -> Self:
        cut = {"rejected": self.rejected[:most], "rejected_count": len(self.rejected)}
        return self.model_copy(update=cut)


class _SetName(Model):
    name: str
    version: int = Field(description="0 for a built-in set that nobody has changed.")


class SetSummary(_WithRejections, _Counts, _SetName):
    notes: list[str]


class SetChange(SetSummary):
    """A set after a change."""

    notes: list[str] = Field(description="Only what is new, or concerns what the change was given.")
    changed: bool = Field(description="False if it was already so, and no version was made.")
    newly_rejected: int = Field(default=0, description="How many of `rejected`, from its start.")
    stayed_off: Omitted[int] = Field(
        default=None, description="How many of the rules that new alert and drop lines select."
    )
    replaced: Omitted[str] = Field(default=None, description="The source that a new one replaces.")


class _Judge(Model):
    engine: str
    chain: str | None = Field(description="null for the engine with its default settings.")
    step: int | None = Field(description="From 1.")


class Judgement(_Judge):
    """What an engine has made of a set, in a step that uses it or with its default settings."""

    decides: bool = Field(description="Whether the states and counts are by this one.")
    rejected: int
    unchecked: int = Field(description="How many enabled rules it has yet to be asked about.")


class Refusal(_Judge):
    reason: str


class SetVersion(Model):
    version: int
    created: float
    author: str
    note: str
    counts: RuleCounts


class ListedSet(_SetName):
    """A set's newest version."""

    running: list[int] = Field(description="The versions that chains have applied.")
    chains: list[UsingChain] = Field(default=[], description="Those that use it.")
    created: float | None = None
    author: Omitted[str] = None
    note: Omitted[str] = None
    counts: RuleCounts


class SourceState(Model):
    name: str
    kind: SourceKind
    location: str
    rules: int
    feed: FeedState | None


class PolicyLine(Choice, Model):
    selects: str
    selected: int
    stayed_off: int = Field(description="Of those that an alert or drop line selects.")
    woken: int = Field(description="Rules that an earlier line turned off, and this one on again.")
    overruled: int = Field(description="Of an off line's rules, those that alert or drop anyway.")
    unmatched: list[str] = Field(description="Its values that no rule fits, like `sid 1:99`.")


class EditLine(Edit, Model):
    selects: str


class _Written(Model):
    statements: list[str] = Field(alias="lines", description="As threshold.conf would have it.")


class SuppressionLine(_Written, Suppression):
    pass


class ThresholdLine(_Written, Threshold):
    pass


class RateFilterLine(_Written, RateFilter):
    pass


FilterLine = Annotated[
    SuppressionLine | ThresholdLine | RateFilterLine, Field(discriminator="kind")
]


class SetDetails(SetSummary):
    running: list[int] = Field(description="The versions that chains have applied.")
    engine: str | None = Field(description="The one that its feeds were fetched for.")
    sources: list[SourceState]
    policy: list[PolicyLine]
    edits: list[EditLine]
    overrides: dict[str, Action] = Field(description="By GID:SID.")
    filters: list[FilterLine]
    exceptions: list[RuleException]
    local: str
    silent_rules: dict[str, str] = Field(description="Why each runs, by GID:SID.")
    judgements: list[Judgement] = Field(default=[], description="The deciding ones first.")


class Category(Model):
    category: str
    rules: int
    states: dict[str, int]
    enabled: int
    alerting: int = Field(description="Less those that only set flowbits.")
    dropping: int
    altered: int = Field(
        description="Rules that your tuning gives another state than they came with."
    )
    switch: Action | None = Field(description="The action of the policy's line for all of it.")


class SetOverview(SetDetails):
    categories: list[Category]


class SetUpdate(SetDetails):
    """A set after its sources were read again."""

    changed: bool
    new_notes: list[str] = Field(description="What of `notes` the update has brought about.")
    newly_rejected: int = Field(description="How many of `rejected`, from its start.")
    failed: dict[str, str] = Field(description="Why, for each that keeps the rules that it had.")


class SetCheck(_WithRejections):
    """What an engine made of some rules."""

    enabled: int
    disabled: int
    engine_checked: bool = Field(description="False if only their form could be checked.")
    warnings: list[str]


class Reference(Model):
    text: str
    url: str | None


class RuleDetails(Model):
    gid: int
    sid: int
    rev: int
    state: str = Field(description="`off`, `silent`, `rejected` or its action.")
    reason: str = Field(description="Why it is rejected or not as it came, or empty.")
    refusals: list[Refusal] = Field(description="Of each engine and step that rejects it.")
    message: str
    category: str
    classtype: str | None
    severity: int
    references: list[Reference]
    file: str
    line: int
    text: str
    source_state: Omitted[str] = Field(
        default=None, description="`off` or its action, as it came. Only if tuning has changed it."
    )
    source_text: Omitted[str] = Field(default=None, description="Only if it differs from `text`.")


class ChangedRule(RuleDetails):
    was: RuleDetails


class ChainRule(RuleDetails):
    """A rule as a chain has it."""

    set: str | None = Field(description="null for a rule from a file.")


class FoundRules(Model):
    version: int = Field(description="Of the set.")
    total: int
    rules: list[RuleDetails]


class Effect(StrEnum):
    """What a change of a rule does to traffic, the gravest first."""

    STOPS_BLOCKING = "stops_blocking"
    STARTS_BLOCKING = "starts_blocking"
    ALTERS_BLOCKING = "alters_blocking"
    STOPS_ALERTING = "stops_alerting"
    STARTS_ALERTING = "starts_alerting"
    OTHER = "other"


class RuleChange(Model):
    was: RuleDetails | None = Field(description="null if the set did not have the rule.")
    now: RuleDetails | None


class ChangeGroup(Model):
    effect: Effect = Field(description="`alters_blocking` has the changes of pass rules too.")
    total: int
    rules: list[RuleChange] = Field(description="A page of them.")


class RuleChanges(Model):
    groups: list[ChangeGroup] = Field(description="Those that concern blocking come first.")


class Preview(RuleChanges):
    """What a change of the policy would do. Nothing is saved."""

    version: int = Field(description="The one that it is compared with.")
    notes: list[str]
    matched: Omitted[FoundRules] = Field(default=None, description="What a new line selects.")


class LocalMerge(Model):
    """Local rules that two users have edited at once."""

    version: int = Field(description="The newest, which has theirs.")
    theirs: str
    difference: list[str] = Field(description="What they have changed, as a unified diff.")
    merged: str = Field(description="With the changes of both.")
    clashes: list[int] = Field(description="Its lines where both have changed the same rule.")


class SetDifference(Model):
    """Between what two versions would give an engine."""

    name: str
    old: int = Field(alias="from")
    new: int = Field(alias="to")
    added: list[RuleDetails]
    removed: list[RuleDetails]
    changed: list[ChangedRule]
    rejected: list[RuleDetails] = Field(description="Those that the engine newly rejects.")
    data_files: list[str] = Field(default=[], description="How each that differs has changed.")
    filters_added: list[str]
    filters_removed: list[str]
    exceptions_added: list[RuleException]
    exceptions_removed: list[RuleException]
    notes: list[str] = Field(description="Those that the older version lacks.")
    added_count: Omitted[int] = Field(default=None, description="If `added` may be cut.")
    removed_count: Omitted[int] = None
    changed_count: Omitted[int] = None
    rejected_count: Omitted[int] = None

    def shortened(self, most: int) -> Self:
        lists = {name: getattr(self, name) for name in ("added", "removed", "changed", "rejected")}
        counts = {f"{name}_count": len(rules) for name, rules in lists.items()}
        cut = {name: rules[:most] for name, rules in lists.items()}
        return self.model_copy(update=counts | cut)
