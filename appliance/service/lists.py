"""Changes and looks at stored lists, with what only the chains can tell of them."""

from collections.abc import Callable, Iterator
from typing import Any, Concatenate, ParamSpec

from appliance.chain.model import Chain
from appliance.lists import browsing, changes, importing, store
from appliance.lists.changes import Changed
from appliance.lists.results import (
    ListChange,
    ListDetails,
    ListDifference,
    ListSourceState,
    ListSummary,
    ListUpdate,
    ListUser,
    ListVersion,
)
from appliance.lists.store import StoredList
from appliance.service import applied, feed_health, usage
from appliance.service.cluster_changes import sets as cluster_sets
from appliance.sets import schedule, versions

_Arguments = ParamSpec("_Arguments")


def _uses(chain: Chain) -> Iterator[tuple[str, int, str]]:
    """Each list's name, with the number and the kind of a step that names it."""
    for number, step in enumerate(chain.steps, 1):
        for used in {use.name for use in step.settings.lists_used()}:
            yield used, number, step.kind
    if chain.capture:
        for name in {use.name for use in chain.capture.lists_used()}:
            yield name, 0, "capture"


def _users() -> dict[str, list[ListUser]]:
    """Of each list. A live chain counts as it runs, and as it is saved for the lists that it does
    not run yet. Any other counts as it would start."""
    live = {each.name: each for each in usage.live_deployments()}
    waiting = {name: last.chain for name, last in applied.every().items()} | usage.saved_chains()
    found: dict[str, list[ListUser]] = {}
    for name in sorted(waiting.keys() | live.keys()):
        runs = live[name].sets if name in live else {}
        uses = [*_uses(live[name].chain)] if name in live else []
        if name in waiting:
            uses += [each for each in _uses(waiting[name]) if each[0] not in runs]
        for used, number, kind in uses:
            user = ListUser(chain=name, step=number, kind=kind, running=runs.get(used))
            found.setdefault(used, []).append(user)
    return found


def _summary(found: StoredList, users: dict[str, list[ListUser]]) -> dict[str, Any]:
    own, feeds = users.get(found.name, []), feed_health.problems(found.name).get(found.name, {})
    return {
        "name": found.name,
        "version": found.version,
        "kind": found.kind,
        "action": found.action,
        "entries": found.count,
        "running": sorted({each.running for each in own if each.running is not None}),
        "users": own,
        "failing": {source: problem for source, problem in feeds.items() if problem},
    }


def prune(name: str) -> None:
    versions.prune(name, usage.needed(name), changes.KEPT_VERSIONS, kept_seconds=0)


def finished(result: Changed) -> ListChange:
    """After a change, a list's old versions go."""
    if result.changed:
        prune(result.stored.name)
    summary = _summary(result.stored, _users())
    return ListChange(**summary, changed=result.changed, notes=list(result.notes))


def _finishing(
    change: Callable[Concatenate[str, _Arguments], Changed],
) -> Callable[Concatenate[str, _Arguments], ListChange]:
    def changed(name: str, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> ListChange:
        with cluster_sets.changing(name) as later:
            result = finished(change(name, *args, **kwargs))
        return result.model_copy(update={"notes": result.notes + later})

    return changed


create = _finishing(changes.create)
set_action = _finishing(changes.set_action)
add = _finishing(changes.add)
take_out = _finishing(changes.take_out)
roll_back = _finishing(changes.roll_back)
add_file = _finishing(importing.add_file)
add_feed = _finishing(importing.add_feed)
preview_file = importing.preview_file
remove_source = _finishing(importing.remove)


def update(name: str, force: bool = False, only: str | None = None) -> ListUpdate:
    """Read its sources again, or only one."""
    with cluster_sets.changing(name) as later:
        changed, failed = importing.update(name, force, only)
        result = finished(changed)
    return ListUpdate(**dict(result) | {"notes": result.notes + later}, failed=failed)


def delete(name: str) -> None:
    store.load(name)  # which refuses an unknown name
    usage.refuse_deletion(name)
    cluster_sets.delete(name)


def listing() -> list[ListSummary]:
    users = _users()
    return [ListSummary(**_summary(store.load(name), users)) for name in sorted(store.latest())]


def show(name: str, number: int | None = None) -> ListDetails:
    found = store.load(name, number)
    feeds = schedule.states(name)
    return ListDetails(
        **_summary(found, _users()),
        **found.recipe.model_dump(include={"local", "allowed", "exempt"}),
        sources=[
            ListSourceState(
                **each.model_dump(exclude={"files"}),
                feed=feeds.get(each.name) if each.kind == "feed" else None,
            )
            for each in found.recipe.sources
        ],
    )


def history(name: str) -> list[ListVersion]:
    """Newest first."""
    store.load(name)
    return [ListVersion(**each) for each in versions.history(name)]


def difference(
    name: str, old: int | None = None, new: int | None = None, most: int | None = None
) -> ListDifference:
    """By default from the version that runs, or else from the one before, to the newest."""
    new = store.load(name, new).version
    old = min(usage.running(name), default=max(new - 1, 0)) if old is None else old
    return browsing.difference(name, old, new, most)
