"""Takes a new version of a rule set or a list to the live chains that use it, or previews that."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from appliance.chain.deployment import Deployment
from appliance.cluster import identity
from appliance.core.errors import ConflictError
from appliance.core.progress import Progress
from appliance.lists.results import ListDifference, ListUpdate
from appliance.rules import store
from appliance.rules.results import SetDifference, SetUpdate
from appliance.service import chains, comparison, feed_health, lists, rule_sets, trial_chains, usage
from appliance.service.change.apply import FAILURES, Options
from appliance.service.cluster_changes import chains as cluster_chains
from appliance.service.cluster_changes import ledger
from appliance.service.cluster_changes import sets as cluster_sets
from appliance.service.results import (
    ChainChange,
    Comparison,
    FeedUpdate,
    ListFeedUpdate,
    SetRollout,
)
from appliance.sets import schedule, versions
from appliance.sets.schedule import Due
from appliance.sets.versions import Holds


def _give(chain: str, name: str, number: int, seconds: float | None) -> ChainChange:
    """All else stays as the chain runs it: its text, its files and its other sets."""

    def want(live: Deployment | None) -> Deployment:
        live = chains.require_live(chain, live)
        return live.with_set(name, number) if name in live.sets else live

    return chains.deploy(chain, want, Options(), seconds)


def to_no_chain(name: str, number: int) -> SetRollout:
    return SetRollout(name=name, version=number, applied=[], failed={}, warnings=[])


def _roll_out(name: str, number: int, users: list[str], seconds: float | None) -> SetRollout:
    result = to_no_chain(name, number)
    for chain in users:
        try:
            result.applied.append(changed := _give(chain, name, number, seconds))
            result.warnings += changed.warnings
        except FAILURES as error:
            result.failed[chain] = str(error)
    return result


def apply(
    name: str, timeout_seconds: float | None = None, reviewed: int | None = None
) -> SetRollout:
    """To each live chain that uses the set. One that fails keeps the version that it had."""
    number = versions.latest(Holds.LISTS).get(name) or store.version(name).number
    if reviewed not in (None, number):
        raise ConflictError(f"{name} has changed since version {reviewed}. Review it again")
    users = {*(each.name for each in usage.live_users(name)), *cluster_chains.users_of(name)}
    return _roll_out(name, number, sorted(users), timeout_seconds)


def effect(
    change: SetDifference | ListDifference,
    capture: Path,
    chain: Path | None,
    fix_sums: bool,
    progress: Progress,
) -> Comparison:
    """Replays a capture with each of the two versions of a difference()."""
    name = change.name
    trial = trial_chains.find(name, chain).deployment
    before, after = (
        comparison.outcome(trial.with_set(name, number).file, capture, fix_sums, progress)
        for number in (change.old, change.new)
    )
    return comparison.compare(before, after)


def _catch_up(name: str, only: Collection[str] | None = None) -> tuple[SetRollout, dict[str, str]]:
    """Apply the last automatic update. Also returns why each of some chains is left out: a change
    that waits for someone's review is never applied along with a feed's."""
    holds, (number, running) = versions.holds(name), feed_health.lagging(name)
    running = {chain: at for chain, at in running.items() if only is None or chain in only}
    skipped = {
        chain: f"it has version {version} applied, and the later changes need a review. Run "
        f"`tandem {holds} diff {name}` and `tandem {holds} apply {name}`"
        for chain, version in running.items()
        if versions.needs_review(name, version, number)
    }
    return _roll_out(name, number, [e for e in running if e not in skipped], None), skipped


def catch_up_own_chains(name: str) -> SetRollout:
    """With an automatic update that another member has fetched, those that have `cluster: off`."""
    own = {each.name for each in usage.live_users(name) if not each.chain.is_clustered}
    return _catch_up(name, own)[0]


def _passed_on(due: Due, update: SetUpdate | ListUpdate) -> dict[str, Any]:
    """The fields of an update, with what has become of it in the live chains."""
    if not due.applies or versions.last_automatic(due.name) != update.version:
        return dict(update, applied=[], skipped={})
    done, skipped = _catch_up(due.name)
    return dict(update, applied=done.applied, skipped=skipped, failed=update.failed | done.failed)


def _update_due(
    holds: Holds, update: Callable[..., SetUpdate | ListUpdate]
) -> Iterator[dict[str, Any]]:
    """In a cluster, the first member that finds a feed due fetches it for all."""
    if identity.with_chains() and ledger.stopped_here():
        return  # it would not pass an update on to those chains
    for due in schedule.due(holds):
        with cluster_sets.changing(due.name):
            if due not in schedule.due(holds):
                continue
            result = update(due.name, only=due.source)
            if due.applies and result.changed:
                versions.mark_automatic(due.name, result.version)
        yield _passed_on(due, result)


def update_due() -> Iterator[FeedUpdate]:
    return (FeedUpdate(**each) for each in _update_due(Holds.RULES, rule_sets.update))


def update_due_lists() -> Iterator[ListFeedUpdate]:
    return (ListFeedUpdate(**each) for each in _update_due(Holds.LISTS, lists.update))
