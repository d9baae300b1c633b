"""Rule sets."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from appliance.alerts import queries, store
from appliance.rules.filters import Suppression, Threshold
from appliance.rules.lists import Kind
from appliance.rules.recipe import Action, Choice
from appliance.supported import DEFAULT_ENGINE, EngineName
from webui.api.chains import Trial, WhichVersion
from webui.api.routing import Body, Number, Upload, ask, file_name, hand_over, route


class NewSet(Body):
    name: str


class Search(BaseModel):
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


class Removal(BaseModel):
    part: Literal["policy", "edits", "filters"]
    number: Number = Field(description="From 1.")
    based_on: Number


class WhichSource(BaseModel):
    source: str = Field(max_length=200)


class NewFeed(Body):
    url: str = Field(max_length=8192, description="Or starter, et-open or snort-community.")
    token: str = Field(default="", max_length=8192, description="Its Authorization header.")
    checksum: str = Field(default="auto", max_length=64)
    every_hours: float | None = None
    applies: bool = False
    engine: EngineName | None = None
    label: str | None = None


class ListUpload(Upload):
    kind: Kind | None = None


class Updating(Body):
    force: bool = False


class Checking(Body):
    engine: EngineName = DEFAULT_ENGINE


class Versions(BaseModel):
    old: Number | None = None
    new: Number | None = None


class SetRollback(Body):
    version: Number


@route("GET", "/rule-sets", "viewer")
def list_sets() -> Any:
    """Each set's newest version, and those that run."""
    return {"sets": ask("rule_sets")}


@route("POST", "/rule-sets", "operator")
def create_set(json: NewSet) -> Any:
    """Make an empty set."""
    return ask("create_set", name=json.name)


@route("GET", "/rule-sets/<name>", "viewer")
def get_set(name: str) -> Any:
    """Its sources, tuning, categories and notes."""
    return ask("rule_set", name=name)


@route("DELETE", "/rule-sets/<name>", "operator")
def delete_set(name: str) -> Any:
    """Delete a set that no live chain uses."""
    return ask("delete_set", name=name) or {}


@route("GET", "/rule-sets/<name>/rules", "viewer")
def search(name: str, query: Search) -> Any:
    """A page of rules, each with the number of its stored alerts."""
    found = ask("search", name=name, query=query.q, **query.model_dump(exclude={"q"}))
    with store.connect() as db:
        hits = queries.hits(db)
    for rule in found["rules"]:
        rule["hits"] = hits.get(f"{rule['gid']}:{rule['sid']}", 0)
    return found


@route("PUT", "/rule-sets/<name>/rules/<sid>", "operator")
def override(name: str, sid: str, json: Override) -> Any:
    """Set one rule, by SID or GID:SID, to alert, drop or off."""
    return ask("override", name=name, sid=sid, action=json.action)


@route("POST", "/rule-sets/<name>/policy", "operator")
def choose(name: str, json: Choice) -> Any:
    """Add a line to the policy."""
    return ask("choose", name=name, choice=json.model_dump(exclude={"origin"}))


@route("POST", "/rule-sets/<name>/suppressions", "operator")
def suppress(name: str, json: Suppression) -> Any:
    """Hide a rule's alerts."""
    return ask("add_filter", name=name, added=json.model_dump())


@route("POST", "/rule-sets/<name>/thresholds", "operator")
def threshold(name: str, json: Threshold) -> Any:
    """Limit how often a rule alerts."""
    return ask("add_filter", name=name, added=json.model_dump())


@route("DELETE", "/rule-sets/<name>/tuning", "operator")
def forget(name: str, query: Removal) -> Any:
    """Remove a line of the policy, an edit or a filter."""
    return ask("forget", name=name, **query.model_dump())


@route("PUT", "/rule-sets/<name>/local", "operator")
def write_local(name: str, json: LocalRules) -> Any:
    """Replace the local rules, and have the engine check them."""
    return ask("write_local", name=name, text=json.rules, based_on=json.based_on)


@route("POST", "/rule-sets/<name>/uploads", "operator", job=True)
def upload_rules(name: str, form: Upload) -> Any:
    """Add a file or an archive as a source. It replaces any of the same name."""
    return hand_over("import_upload", name=name, label=file_name())


@route("POST", "/rule-sets/<name>/lists", "operator", job=True)
def upload_list(name: str, form: ListUpload) -> Any:
    """Import a list of PulledPork or suricata-update, or threshold.conf."""
    return hand_over("import_list", name=name, label=file_name(), kind=form.kind)


@route("POST", "/rule-sets/<name>/feeds", "admin", job=True)
def add_feed(name: str, json: NewFeed) -> Any:
    """Add a feed, which the controller downloads."""
    return ask("import_feed", name=name, **json.model_dump())


@route("DELETE", "/rule-sets/<name>/sources", "operator")
def remove_source(name: str, query: WhichSource) -> Any:
    """Remove a source."""
    return ask("remove_source", name=name, label=query.source)


@route("POST", "/rule-sets/<name>/update", "operator", job=True)
def update_set(name: str, json: Updating) -> Any:
    """Read the sources again."""
    return ask("update_set", name=name, force=json.force)


@route("POST", "/rule-sets/<name>/check", "operator", job=True)
def check_set(name: str, json: Checking) -> Any:
    """Have an engine load the set."""
    return ask("check_set", name=name, engine=json.engine)


@route("GET", "/rule-sets/<name>/history", "viewer")
def set_history(name: str) -> Any:
    """Its versions, newest first."""
    return {"versions": ask("set_history", name=name)}


@route("GET", "/rule-sets/<name>/difference", "viewer")
def set_difference(name: str, query: Versions) -> Any:
    """The rules added, removed and changed: by default, since the version that runs."""
    return ask("set_difference", name=name, **query.model_dump())


@route("POST", "/rule-sets/<name>/try", "operator", job=True)
def try_set(name: str, form: Trial) -> Any:
    """The alerts and drops of a capture that would appear or vanish."""
    return hand_over("try_set", name=name, fix_checksums=form.fix_checksums)


@route("POST", "/rule-sets/<name>/apply", "operator", job=True)
def apply_set(name: str, query: WhichVersion) -> Any:
    """Give the newest version to the live chains that use the set. Fails unless it is `version`."""
    return ask("apply_set", name=name, version=query.version)


@route("POST", "/rule-sets/<name>/rollback", "operator", job=True)
def roll_back_set(name: str, json: SetRollback) -> Any:
    """Make an earlier version the newest, and apply it."""
    return ask("roll_back_set", name=name, version=json.version)
