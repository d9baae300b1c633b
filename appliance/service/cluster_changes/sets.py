"""Takes a change of a rule set or a list to every member. On a single host it does nothing."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from appliance.cluster import identity
from appliance.cluster.identity import Identity
from appliance.cluster.members import Member
from appliance.cluster.store import Lock, Store
from appliance.core import progress
from appliance.core.errors import TandemError
from appliance.core.names import NAME
from appliance.service import usage
from appliance.service.cluster_changes import calls, ledger, own_sets
from appliance.service.cluster_changes.calls import Call
from appliance.service.cluster_changes.records import SetRecord
from appliance.sets import replicas, versions

WAIT_SECONDS = 45
"""For another change to the same set. The web UI waits a little longer for its answer."""

_log = logging.getLogger(__name__)
_changing: ContextVar[str | None] = ContextVar("changing", default=None)


@contextmanager
def _session(own: Identity, name: str) -> Iterator[tuple[Store, Lock, SetRecord | None]]:
    """Within it, this host has the cluster's newest version, and nobody else can change that."""
    store, token = Store(own), _changing.set(name)
    try:
        with (
            calls.locked(store, SetRecord, name, WAIT_SECONDS) as lock,
            ledger.turn(SetRecord.lock_name(name)),
        ):
            if before := SetRecord.read(store, name):
                own_sets.take(before)
            yield store, lock, before
    finally:
        _changing.reset(token)


def _spread(after: SetRecord, given: list[Member]) -> list[str]:
    taking, left_out = calls.canvass(Call(action="check_set", name=after.name, set=after))
    for member in taking:
        progress.stage(f"Copying {after.name} to {member.name}")
        given.append(member)
        calls.ask(member, Call(action="take_set", name=after.name, set=after))
    return calls.warnings_of(left_out)


def _take_back(name: str, before: SetRecord | None, added: list[str], given: list[Member]) -> None:
    """A member that does not hear of it goes back by itself."""
    for member in given:
        with suppress(TandemError):
            calls.ask(member, Call(action="take_back_set", name=name, set=before, added=added))
    own_sets.take_back(name, before, added)


@contextmanager
def changing(name: str) -> Iterator[list[str]]:
    """What the block does to this set reaches every member, or is undone. Afterwards, the list
    has warnings about the members that will get it later."""
    warnings: list[str] = []
    if not (own := identity.with_chains()) or _changing.get() == name or not NAME.fullmatch(name):
        yield warnings
        return
    with _session(own, name) as (store, lock, before):
        had, feeds = set(replicas.keys(name).values()), replicas.feeds(name)
        given: list[Member] = []
        try:
            yield warnings
            after = own_sets.describe(name)
            if not after.is_deleted and not (
                before and not before.is_deleted and own_sets.fits(before)
            ):
                warnings += _spread(after := after.following(before, own.name), given)
                after.write(store, lock)
                ledger.note_set(name)
        except BaseException as error:
            added = [key for key in replicas.keys(name).values() if key not in had]
            if not added and replicas.feeds(name) == feeds:
                raise
            replicas.set_feeds(name, feeds)
            _take_back(name, before, added, given)
            if isinstance(error, TandemError):
                error.args = (f"{error}\n{name} stays as it was on every member",)
            raise


def publish(name: str) -> None:
    """One that this host has brought along."""
    with changing(name):
        pass


def delete(name: str) -> None:
    """Unless a chain on some member needs it."""
    if not (own := identity.with_chains()):
        return versions.delete(name)
    with _session(own, name) as (store, lock, before):
        usage.refuse_deletion(name)
        after = SetRecord(name=name, holds=versions.holds(name)).following(before, own.name)
        taking, _ = calls.canvass(Call(action="check_set", name=name, set=after))
        after.write(store, lock)
        versions.delete(name)
        ledger.forget_set(name)
        for member in taking:
            try:
                calls.ask(member, Call(action="take_set", name=name, set=after))
            except TandemError as error:
                _log.warning("%s will be deleted later %s", name, error)


def catch_up(store: Store, name: str) -> None:
    """Unless a change to it is under way."""
    if name in SetRecord.being_changed(store):
        return
    with ledger.turn(SetRecord.lock_name(name)):
        # In this order, a change that has reached this member is either locked or on record.
        if name not in SetRecord.being_changed(store) and (record := SetRecord.read(store, name)):
            own_sets.take(record)


def catch_up_all(store: Store) -> None:
    """One that fails matters only to a chain that uses it, which then says so."""
    for name, record in SetRecord.read_all(store).items():
        with suppress(TandemError):
            if isinstance(record, SetRecord) and not own_sets.fits(record):
                catch_up(store, name)
