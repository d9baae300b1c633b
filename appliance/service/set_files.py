"""Writes a rule set or a list to a file, and makes one equal to a file."""

from collections.abc import Collection
from pathlib import Path

from appliance.lists import list_file
from appliance.lists.results import ListChange
from appliance.rules import set_file
from appliance.rules.results import SetChange
from appliance.service import lists, rollout, rule_sets
from appliance.service.cluster_changes import sets as cluster_sets
from appliance.service.results import SetLoad
from appliance.sets import versions
from appliance.sets.files import Request, SetFile
from appliance.sets.versions import Holds


def export(holds: Holds, name: str, folder: Path | None, public: Collection[str] = ()) -> SetFile:
    write = set_file.export if holds is Holds.RULES else list_file.export
    return write(name, folder, public)


def _load(holds: Holds, name: str, request: Request) -> SetLoad:
    before = versions.latest(holds).get(name, 0)
    change: SetChange | ListChange | None
    if holds is Holds.RULES:
        loading, made = set_file.load(name, request)
        change = made and rule_sets.finished(made)
    else:
        loading, changed = list_file.load(name, request)
        change = changed and lists.finished(changed)
    return SetLoad(**dict(loading), name=name, based_on=before, change=change)


def load(holds: Holds, name: str, request: Request) -> SetLoad:
    if request.dry_run:
        return _load(holds, name, request)
    with cluster_sets.changing(name) as later:
        result = _load(holds, name, request)
    if result.change:
        result.change.notes.extend(later)
    return result


def applied(result: SetLoad, timeout_seconds: float | None = None) -> SetLoad:
    """Also if the file has changed nothing, since a chain may run an earlier version."""
    assert result.change
    done = rollout.apply(result.name, timeout_seconds, reviewed=result.change.version)
    return result.model_copy(update={"rollout": done})
