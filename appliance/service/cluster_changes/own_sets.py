"""Makes this member's rule sets and lists fit the cluster's records."""

import logging
from collections.abc import Collection
from contextlib import suppress
from itertools import count

from appliance.cluster import identity
from appliance.core.errors import ConflictError, NotFoundError, TandemError
from appliance.lists.recipe import ListRecipe
from appliance.rules.recipe import Recipe
from appliance.service import usage
from appliance.service.cluster_changes import content, ledger
from appliance.service.cluster_changes.records import SetRecord
from appliance.sets import replicas, versions
from appliance.sets.versions import Holds

HISTORY = 10
"""So many versions of each set does a new member get."""
NAME_MAX = 32

_log = logging.getLogger(__name__)


def describe(name: str) -> SetRecord:
    """As this host has it."""
    newest_first = dict.fromkeys(reversed(replicas.keys(name).values()))
    return SetRecord(
        name=name,
        holds=versions.holds(name),
        versions=[*newest_first][:HISTORY][::-1],
        feeds=replicas.feeds(name),
    )


def fits(record: SetRecord) -> bool:
    name = record.name
    if record.is_deleted:
        return name not in ledger.sets()
    is_newest = replicas.newest_key(name) == record.versions[-1]
    return is_newest and replicas.feeds(name) == record.feeds and name in ledger.sets()


def _fetch(name: str, key: str, holder: str) -> None:
    replica, files = content.version(name, key, holder)
    try:
        (Recipe if replica.holds is Holds.RULES else ListRecipe).model_validate_json(replica.recipe)
    except ValueError:
        raise TandemError(
            f"{name} has settings that this release of Tandem lacks", "Upgrade this member first"
        ) from None
    versions.check_name(name, replica.holds)
    replicas.append(name, replica, files)


def _make_newest(name: str, key: str) -> None:
    """One that this host has."""
    if replicas.newest_key(name) != key:
        replica = replicas.read(name, replicas.number_of(name, key) or 0)
        assert replica
        replicas.append(name, replica, {})


def _recipe(name: str, key: str) -> str | None:
    found = replicas.read(name, replicas.number_of(name, key) or 0)
    return found.recipe if found else None


def _set_aside(record: SetRecord) -> None:
    """This host has brought along a set of the same name. That goes on under another."""
    name, own = record.name, replicas.newest_key(record.name)
    if own is None or own in record.versions:
        return
    if _recipe(name, own) == content.version(name, record.versions[-1], record.member)[0].recipe:
        return
    stem = f"{name}-{identity.required().name}".replace(".", "-")
    names = (
        stem[: NAME_MAX - len(end)] + end for end in (f"-{n}" if n > 1 else "" for n in count(1))
    )
    other = next(each for each in names if replicas.newest_key(each) in (None, own))
    if replicas.newest_key(other) is None:
        replicas.duplicate(name, other)
        _log.warning("the cluster has another %s, so this host's is now %s", name, other)


def _delete(name: str) -> None:
    if name in versions.latest():
        usage.refuse_deletion(name)
        versions.delete(name)
    ledger.forget_set(name)


def _take_versions(record: SetRecord) -> None:
    name, known = record.name, set(replicas.keys(record.name).values())
    *earlier, newest = record.versions
    lacking: list[str] = []
    for key in earlier:
        lacking = [] if key in known else [*lacking, key]
    if newest in known:
        return _make_newest(name, newest)
    for key in lacking:
        with suppress(NotFoundError):  # it is so old that nobody has kept it
            _fetch(name, key, record.member)
    _fetch(name, newest, record.member)


def obstacle(record: SetRecord) -> str:
    """Why this host cannot have the set for now, or nothing."""
    name = record.name
    if record.is_deleted or name not in versions.latest() or versions.holds(name) == record.holds:
        return ""
    try:
        usage.refuse_deletion(name)
    except ConflictError as error:
        return f"the cluster's {name} is a {record.holds.noun}, and this host's is not: {error}"
    return ""


def take(record: SetRecord) -> None:
    """The caller has its turn. This touches no chain."""
    name = record.name
    if fits(record):
        return
    if record.is_deleted:
        return _delete(name)
    if name not in ledger.sets():
        _set_aside(record)
    if name in versions.latest() and versions.holds(name) != record.holds:
        if why := obstacle(record):
            raise ConflictError(why)
        _delete(name)
    ledger.note_set(name)
    _take_versions(record)
    replicas.set_feeds(name, record.feeds)


def take_back(name: str, before: SetRecord | None, added: Collection[str]) -> None:
    """Undo a change that has added the versions with these keys."""
    numbers = {number for number, key in replicas.keys(name).items() if key in added}
    if numbers := numbers - usage.needed(name):
        replicas.remove(name, numbers)
    if before and not before.is_deleted:
        take(before)
    elif name not in versions.latest():
        versions.delete(name)
        ledger.forget_set(name)


def number_of(name: str, key: str, holder: str) -> int:
    """Of the version that a chain is to run. One that is fetched does not become the newest."""
    if not key:
        return 0
    if number := replicas.number_of(name, key):
        return number
    with ledger.turn(SetRecord.lock_name(name)):
        if replicas.number_of(name, key) is None:
            newest = replicas.newest_key(name)
            _fetch(name, key, holder)
            _make_newest(name, newest) if newest else ledger.note_set(name)
        return replicas.number_of(name, key) or 0
