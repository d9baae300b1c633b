"""Rule sets."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel, Field

from appliance.alerts import queries, store
from appliance.core.models import Model
from appliance.core.rpc import Job
from appliance.rules import exceptions
from appliance.rules.exceptions import RuleException
from appliance.rules.filters import Suppression, Threshold
from appliance.rules.recipe import Action, Choice, Switch, Tool
from appliance.rules.results import (
    Effect,
    FoundRules,
    ListedSet,
    LocalMerge,
    Preview,
    RuleChanges,
    RuleDetails,
    SetChange,
    SetCheck,
    SetDifference,
    SetOverview,
    SetUpdate,
    SetVersion,
)
from appliance.rules.tuning_files.kinds import Kind
from appliance.service.results import Comparison, RuleCosts, SetRollout
from appliance.sets.standing import Standing
from appliance.supported import DEFAULT_ENGINE, EngineName
from webui.api.chains import Trial
from webui.api.routing import (
    Body,
    Empty,
    Number,
    Upload,
    ask,
    file_name,
    hand_over,
    route,
    start_job,
)
from webui.api.sets import (
    BasedOn,
    FeedSettings,
    SetApplying,
    SetRollback,
    Updating,
    Versions,
    WhichSource,
)

_KEEP_BOTH = "Also keep a source of which this one looks like a later edition."
_REPLACES = "Replace no source unless this is the newest version."
_FORCE = "Replace such a source even if this one has under half of its rules."


class NewSet(Body):
    name: str


class WhichEngine(BaseModel):
    engine: EngineName | None = Field(
        default=None, description="Whose rejections count. By default those of its chains."
    )


class Search(WhichEngine):
    q: str = Field(default="", max_length=500, description="SID, CVE, msg:, content: or any text.")
    state: str = Field(default="", max_length=20)
    category: str = Field(default="", max_length=200)
    offset: Number = 0
    limit: int = Field(default=50, ge=1, le=500)


class Override(Body):
    action: Action | None = Field(description="null gives the rule back to the policy.")


class LocalRules(Body):
    rules: str
    based_on: Number


class LocalDraft(Body):
    rules: str
    original: str = Field(description="The local rules from which `rules` began.")


class Switches(Body):
    switches: dict[str, Switch | None] = Field(
        min_length=1, max_length=1000, description="By category. null takes its switch away."
    )


class Move(Body):
    number: Number = Field(description="Of the line, from 1.")
    to: Number = Field(description="The number that it is to have.")
    based_on: Number


class Removal(BaseModel):
    part: Literal["policy", "edits", "filters", "exceptions"]
    number: Number = Field(description="From 1.")
    based_on: Number


class NewFeed(FeedSettings):
    url: str = Field(max_length=8192, description="Or starter, et-open or snort-community.")
    keep_both: bool = Field(default=False, description=_KEEP_BOTH)
    force: bool = Field(default=False, description=_FORCE)
    based_on: Number | None = Field(default=None, description=_REPLACES)
    engine: EngineName | None = None


class RulesUpload(Upload):
    keep_both: bool = Field(default=False, description=_KEEP_BOTH)
    force: bool = Field(default=False, description=_FORCE)
    based_on: Number | None = Field(default=None, description=_REPLACES)


class ListUpload(Upload):
    kind: Kind | None = None
    tool: Tool | None = Field(default=None, description="If its name and lines do not say.")
    state_order: str | None = Field(
        default=None, max_length=40, description="PulledPork's, like disable,drop,enable."
    )


class Checking(Body):
    engine: EngineName = DEFAULT_ENGINE


class CostTrial(Trial):
    engine: EngineName | None = Field(default=None, description="By default that of its chain.")
    limit: int = Field(default=20, ge=1, le=500, description="How many rules are listed.")


class Sets(Model):
    sets: list[ListedSet]


class RuleVersions(Versions, WhichEngine):
    pass


class ChangePage(BaseModel):
    effect: Effect | None = Field(default=None, description="By default every group.")
    offset: Number = 0
    limit: int = Field(default=50, ge=1, le=500, description="Of each group.")


class ChangesBetween(ChangePage):
    old: Number
    new: Number


class SetHistory(Model):
    versions: list[SetVersion]


class RuleWithHits(RuleDetails):
    hits: int = Field(description="How many of its alerts are stored.")


class RulePage(Model):
    version: int = Field(description="Of the set.")
    total: int
    rules: list[RuleWithHits]


@route("GET", "/rule-sets", "viewer")
def list_sets() -> Sets:
    """Each set's newest version, and the chains that use it."""
    return Sets(sets=ask("rule_sets"))


@route("POST", "/rule-sets", "operator")
def create_set(json: NewSet) -> SetChange:
    """Make an empty set."""
    return SetChange.model_validate(ask("create_set", name=json.name))


@route("GET", "/rule-sets/<name>", "viewer")
def get_set(name: str, query: WhichEngine) -> SetOverview:
    """Its sources, tuning, categories and notes."""
    return SetOverview.model_validate(ask("rule_set", name=name, engine=query.engine))


@route("DELETE", "/rule-sets/<name>", "operator")
def delete_set(name: str) -> Empty:
    """Delete a set that no chain needs."""
    ask("delete_set", name=name)
    return Empty()


@route("GET", "/rule-sets/<name>/rules", "viewer")
def search(name: str, query: Search) -> RulePage:
    """A page of rules, each with the number of its stored alerts."""
    asked = query.model_dump(exclude={"q"})
    found = FoundRules.model_validate(ask("search", name=name, query=query.q, **asked))
    shown, hits = {f"{each.gid}:{each.sid}" for each in found.rules}, Counter[tuple[int, int]]()
    with store.connect() as db:
        for identity, count in queries.hits(db).items():
            gid, sid = map(int, identity.split(":"))
            hits[exceptions.owner(gid, sid, shown)] += count
    rules = [RuleWithHits(**dict(r), hits=hits[r.gid, r.sid]) for r in found.rules]
    return RulePage(version=found.version, total=found.total, rules=rules)


@route("PUT", "/rule-sets/<name>/rules/<sid>", "operator")
def override(name: str, sid: str, json: Override, query: BasedOn) -> SetChange:
    """Set one rule, by SID or GID:SID, to alert, drop or off."""
    return SetChange.model_validate(
        ask("override", name=name, sid=sid, action=json.action, based_on=query.based_on)
    )


@route("POST", "/rule-sets/<name>/policy", "operator")
def choose(name: str, json: Choice, query: BasedOn) -> SetChange:
    """Add a line to the policy."""
    return SetChange.model_validate(
        ask(
            "choose", name=name, choice=json.model_dump(exclude={"origin"}), based_on=query.based_on
        )
    )


@route("POST", "/rule-sets/<name>/policy/preview", "operator", audited=False)
def preview_choice(name: str, json: Choice, query: ChangePage) -> Preview:
    """The rules that a new line would select, and those that it would change."""
    choice = json.model_dump(exclude={"origin"})
    return Preview.model_validate(ask("preview_choice", name=name, choice=choice, **dict(query)))


@route("POST", "/rule-sets/<name>/policy/move", "operator")
def move_policy_line(name: str, json: Move) -> SetChange:
    """Give a line of the policy another place. Later lines win."""
    return SetChange.model_validate(ask("move_policy_line", name=name, **dict(json)))


@route("POST", "/rule-sets/<name>/categories", "operator")
def switch_categories(name: str, json: Switches, query: BasedOn) -> SetChange:
    """Set whole categories to off, alert or drop, each by a line at the end of the policy."""
    return SetChange.model_validate(
        ask("switch_categories", name=name, **dict(json), **dict(query))
    )


@route("POST", "/rule-sets/<name>/categories/preview", "operator", audited=False)
def preview_switches(name: str, json: Switches, query: ChangePage) -> Preview:
    """The rules that those switches would change."""
    return Preview.model_validate(ask("preview_switches", name=name, **dict(json), **dict(query)))


@route("POST", "/rule-sets/<name>/keep-off", "operator")
def keep_off(name: str, query: BasedOn) -> SetChange:
    """Have the alert and drop lines of earlier releases leave off the rules that are off."""
    return SetChange.model_validate(ask("keep_off", name=name, based_on=query.based_on))


@route("POST", "/rule-sets/<name>/suppressions", "operator")
def suppress(name: str, json: Suppression, query: BasedOn) -> SetChange:
    """Hide a rule's alerts."""
    return SetChange.model_validate(
        ask("add_filter", name=name, added=json.model_dump(), based_on=query.based_on)
    )


@route("POST", "/rule-sets/<name>/thresholds", "operator")
def threshold(name: str, json: Threshold, query: BasedOn) -> SetChange:
    """Limit how often a rule alerts."""
    return SetChange.model_validate(
        ask("add_filter", name=name, added=json.model_dump(), based_on=query.based_on)
    )


@route("POST", "/rule-sets/<name>/exceptions", "operator")
def add_exception(name: str, json: RuleException, query: BasedOn) -> SetChange:
    """Let some hosts through one rule."""
    return SetChange.model_validate(
        ask("add_exception", name=name, added=json.model_dump(), based_on=query.based_on)
    )


@route("DELETE", "/rule-sets/<name>/tuning", "operator")
def forget(name: str, query: Removal) -> SetChange:
    """Remove a line of the policy, an edit, a filter or an exception."""
    return SetChange.model_validate(ask("forget", name=name, **query.model_dump()))


@route("PUT", "/rule-sets/<name>/local", "operator")
def write_local(name: str, json: LocalRules) -> SetChange:
    """Replace the local rules, and have the engine check them."""
    return SetChange.model_validate(
        ask("write_local", name=name, text=json.rules, based_on=json.based_on)
    )


@route("POST", "/rule-sets/<name>/local/merge", "operator", audited=False)
def merge_local(name: str, json: LocalDraft) -> LocalMerge:
    """Join a draft of the local rules with what others have saved meanwhile. Nothing is saved."""
    found = ask("merge_local", name=name, original=json.original, text=json.rules)
    return LocalMerge.model_validate(found)


@route("POST", "/rule-sets/<name>/uploads", "operator", job=True)
def upload_rules(name: str, form: RulesUpload) -> Job[SetChange]:
    """Add a file or an archive as a source. It replaces any of its name, or an earlier edition."""
    choices = form.model_dump(include={"keep_both", "force", "based_on"})
    return hand_over("import_upload", name=name, label=file_name(), **choices)


@route("POST", "/rule-sets/<name>/lists", "operator", job=True)
def upload_list(name: str, form: ListUpload) -> Job[SetChange]:
    """Import a tuning file of PulledPork or suricata-update, or threshold.conf."""
    return hand_over(
        "import_list",
        name=name,
        label=file_name(),
        kind=form.kind,
        tool=form.tool,
        state_order=form.state_order,
    )


@route("POST", "/rule-sets/<name>/feeds", "admin", job=True)
def add_feed(name: str, json: NewFeed) -> Job[SetChange]:
    """Add a feed, which the controller downloads."""
    return start_job("import_feed", name=name, **json.model_dump())


@route("DELETE", "/rule-sets/<name>/sources", "operator")
def remove_source(name: str, query: WhichSource) -> SetChange:
    """Remove a source."""
    return SetChange.model_validate(ask("remove_source", name=name, label=query.source))


@route("POST", "/rule-sets/<name>/update", "operator", job=True)
def update_set(name: str, json: Updating) -> Job[SetUpdate]:
    """Read the sources again."""
    return start_job("update_set", name=name, force=json.force)


@route("POST", "/rule-sets/<name>/check", "operator", job=True)
def check_set(name: str, json: Checking) -> Job[SetCheck]:
    """Have an engine load the set."""
    return start_job("check_set", name=name, engine=json.engine)


@route("GET", "/rule-sets/<name>/history", "viewer")
def set_history(name: str) -> SetHistory:
    """Its versions, newest first."""
    return SetHistory(versions=ask("set_history", name=name))


@route("GET", "/rule-sets/<name>/difference", "viewer")
def set_difference(name: str, query: RuleVersions) -> SetDifference:
    """The rules added, removed and changed: by default, since the applied version."""
    return SetDifference.model_validate(ask("set_difference", name=name, **query.model_dump()))


@route("GET", "/rule-sets/<name>/changes", "viewer")
def set_changes(name: str, query: ChangesBetween) -> RuleChanges:
    """Every rule that differs between two versions, by its effect on traffic, in pages."""
    return RuleChanges.model_validate(ask("set_changes", name=name, **dict(query)))


@route("GET", "/rule-sets/<name>/standing", "viewer")
def set_standing(name: str) -> Standing:
    """Its newest version, and the one that each chain has applied."""
    return Standing.model_validate(ask("set_standing", name=name))


@route("POST", "/rule-sets/<name>/try", "operator", job=True)
def try_set(name: str, form: Trial) -> Job[Comparison]:
    """The alerts and drops of a capture that would appear or vanish."""
    return hand_over("try_set", name=name, fix_checksums=form.fix_checksums)


@route("POST", "/rule-sets/<name>/cost", "operator", job=True)
def cost_of_set(name: str, form: CostTrial) -> Job[RuleCosts]:
    """The rules that take the most of an engine's time on a capture."""
    choices = form.model_dump(include={"engine", "fix_checksums", "limit"})
    return hand_over("cost_of_set", name=name, **choices)


@route("POST", "/rule-sets/<name>/apply", "operator", job=True)
def apply_set(name: str, query: SetApplying) -> Job[SetRollout]:
    """Apply the newest version to its chains that are up. Fails unless it is `version`."""
    return start_job("apply_set", name=name, **query.model_dump())


@route("POST", "/rule-sets/<name>/rollback", "operator", job=True)
def roll_back_set(name: str, json: SetRollback) -> Job[SetRollout]:
    """Make an earlier version the newest, and by default apply it."""
    return start_job("roll_back_set", name=name, **json.model_dump())
