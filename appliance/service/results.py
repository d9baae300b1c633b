"""What the commands and the API say of chains, and of changes to them."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from appliance.chain.steps.status import HoldingRules
from appliance.core.models import Model, Omitted
from appliance.functions.engines.profile import RuleProfile
from appliance.lists.results import ListChange, ListDifference, ListUpdate
from appliance.rules.results import SetChange, SetDifference, SetUpdate
from appliance.rules.syntax import Rejection
from appliance.sets.files import Loading


class LoadedRules(BaseModel):
    loaded: int
    rejected: list[Rejection]


class StepRules(LoadedRules):
    step: int = Field(description="Counted from 1.")


class CheckedStep(BaseModel):
    kind: str
    rules: LoadedRules | None = Field(default=None, exclude_if=lambda value: value is None)
    holding_rules: HoldingRules | None = Field(
        default=None,
        exclude_if=lambda value: value is None,
        description="The rules that prevent offload, unless the step has `offload: off`.",
    )


class ChainCheck(BaseModel):
    """A chain file that is valid."""

    name: str
    steps: list[CheckedStep]
    warnings: list[str]


class MemberChange(BaseModel):
    """What a change has done on one member of a cluster."""

    member: str
    effect: str = Field(description="As a chain's, or `stop`, or `later` if it is to catch up.")
    reason: str = Field(default="", description="Why it gets the change later.")


class ChainChange(BaseModel):
    """What a start, a reload or an apply has done. Steps are counted from 1."""

    name: str
    effect: Literal["none", "live", "restart", "start"]
    how: str = Field(description="The effect, for people.")
    steps: list[StepRules] = Field(description="The rules that each inspect step now runs.")
    added: list[int]
    changed: list[int]
    removed: list[int] = Field(description="By the numbers that they had.")
    warnings: list[str]
    members: Omitted[list[MemberChange]] = None


class Stopped(BaseModel):
    stopped: list[str]
    warnings: list[str]
    members: Omitted[list[MemberChange]] = None


class DrainedChain(BaseModel):
    name: str
    state: Literal["in", "out", "standby"] = Field(description="Whether it is in the path.")
    problem: str = Field(default="", description="Why it is not yet as was asked.")


class Drain(BaseModel):
    """A member after a drain, or after its return."""

    member: str
    is_drained: bool
    chains: list[DrainedChain]
    warnings: list[str]

    def problems(self) -> dict[str, str]:
        return {each.name: each.problem for each in self.chains if each.problem}


class SetRollout(BaseModel):
    """A version of a rule set or a list, and how each live chain that uses it has taken it."""

    name: str
    version: int
    applied: list[ChainChange]
    failed: dict[str, str] = Field(description="Why each of these chains keeps its rules.")
    warnings: list[str]


class FeedUpdate(SetUpdate):
    """A set after a scheduled update. `failed` has chains as well as sources."""

    applied: list[ChainChange]
    skipped: dict[str, str] = Field(description="Why each of these chains does not get it.")


class ListFeedUpdate(ListUpdate):
    """The same, of a list."""

    applied: list[ChainChange]
    skipped: dict[str, str] = Field(description="Why each of these chains does not get it.")


class BeforeAndAfter(Model):
    before: int
    after: int


class RuleAlerts(Model):
    gid: int
    sid: int
    action: str
    alerts: int
    message: str


class DroppedFlow(Model):
    """The packets that went one way between two ends, and were dropped for one reason."""

    proto: Omitted[str] = None
    src_ip: Omitted[str] = None
    src_port: Omitted[int] = None
    dest_ip: Omitted[str] = None
    dest_port: Omitted[int] = None
    packets: int


class Comparison(Model):
    """Of two replays of one capture."""

    packets: int
    alerts: BeforeAndAfter
    appear: list[RuleAlerts]
    vanish: list[RuleAlerts]
    stay: list[RuleAlerts] = Field(default=[], description="The alerts that both replays raise.")
    dropped: dict[str, BeforeAndAfter] = Field(description="Packets, by reason.")
    dropped_flows: dict[str, list[DroppedFlow]] = Field(
        description="By reason, the ten flows that lose most packets after the change."
    )
    warnings: list[str]


class TriedDifference(SetDifference):
    """With what it does to a capture."""

    effect: Comparison


class TriedListDifference(ListDifference):
    effect: Comparison


class RuleCost(RuleProfile):
    message: str
    state: str | None = Field(description="In the set. null for a rule from another source.")
    alerts: int
    share: float = Field(description="Its part of `engine_seconds`, from 0 to 1.")


class RuleCosts(Model):
    """What the rules of one inspect step cost on a capture."""

    name: str
    version: int
    engine: str
    chain: str | None = Field(description="Whose settings were used. null for the defaults.")
    step: int = Field(description="Counted from 1.")
    packets: int = Field(description="Those that the engine has inspected.")
    engine_seconds: float = Field(description="All of its work on them.")
    checks_seconds: float = Field(description="The part of that which went into checking rules.")
    rules_checked: int = Field(description="How many rules were checked at all.")
    rules: list[RuleCost] = Field(description="The costliest of those, in order.")
    warnings: list[str]


class ChainVersion(BaseModel):
    version: int
    created: float
    author: str
    note: str
    yaml: str
    applied: float | None = Field(description="When it was last applied.")
    file: str | None = Field(description="The chain file from which it was applied.")


class ChainSummary(BaseModel):
    name: str
    version: int = Field(description="The newest.")
    applied: int | None = Field(description="The version that runs, or that the controller starts.")
    live: bool
    file: str | None = Field(description="The chain file from which it runs.")
    administered: bool = Field(description="Only a change to that file can change the chain.")
    unapplied: list[str] = Field(description="The changes that wait, for people.")
    unapplied_sets: list[str] = Field(description="The rule sets that have a newer version.")
    unapplied_lists: list[str] = Field(description="The lists that have one.")


class ChainDetail(ChainSummary):
    yaml: str
    document: dict[str, Any] | None = Field(description="The same in JSON.")


class CutConnection(BaseModel):
    proto: str
    src_ip: str
    src_port: int
    dest_ip: str
    dest_port: int
    step: int = Field(description="The one that stops it, counted from 1.")
    cause: str = Field(description="Its rule or its list.")


class CutConnections(BaseModel):
    """The open TCP and UDP connections that a change's firewalls and block lists would stop."""

    checked: int
    complete: bool = Field(description="false if there was no time to check all.")
    count: int
    first: list[CutConnection] = Field(description="Up to 20 of them.")


class SetVersions(BaseModel):
    """Of a rule set or a list that a chain uses."""

    name: str
    is_list: bool
    old: int | None = Field(description="The one that the chain has, or last had.")
    new: int


class ChainDifference(BaseModel):
    """From what is applied to a saved version."""

    version: int
    lines: list[str] = Field(description="A unified diff.")
    effect: Literal["live", "restart", "start"]
    reasons: list[str] = Field(description="Why it needs a restart.")
    warnings: list[str] = Field(description="About files that have changed.")
    author: str = Field(description="Who saved the version.")
    sets: list[SetVersions] = Field(description="Each stored rule set and list that it would get.")
    risks: list[str] = Field(description="How open connections end. With none, all are kept.")
    cut: CutConnections | None = Field(description="null unless such a step judges them again.")
    review: str = Field(description="Stands for all of this. Send it back as `reviewed`.")


class Merge(BaseModel):
    """A draft beside a version that someone else has saved since."""

    version: int
    author: str
    yaml: str = Field(description="Of that version.")
    theirs: list[str] = Field(description="A unified diff, from the version that was edited.")
    yours: list[str] = Field(description="Likewise.")
    merged: str | None = Field(description="With both changes, unless they clash.")


class HostPort(BaseModel):
    """An Ethernet interface."""

    name: str
    host_uses: list[str] = Field(description="What the host itself does with it, for people.")
    chains: list[str] = Field(description="Those that are up and have it.")


class Base(BaseModel):
    """The text from which a document was edited."""

    yaml: str
    document: dict[str, Any] | None = Field(
        default=None, description="The same in JSON. It is needed only if the text has faults."
    )


class Problem(BaseModel):
    location: list[str | int]
    message: str
    line: int | None = Field(default=None, description="In the YAML, counted from 1.")


class Validation(BaseModel):
    yaml: str
    document: dict[str, Any] | None = Field(description="Unless the text does not fit the model.")
    problems: list[Problem]
    warnings: list[Problem] = Field(default=[], description="Valid, but perhaps not meant.")


class SetLoad(Loading):
    name: str
    based_on: int = Field(description="The version that the file was compared with, or 0.")
    change: SetChange | ListChange | None = Field(description="null for a dry run.")
    rollout: SetRollout | None = Field(default=None, description="If it was also applied.")
