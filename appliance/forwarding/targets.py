"""What the API and the CLI do with targets."""

import hashlib
from contextlib import closing
from datetime import UTC, datetime

from appliance.core import database
from appliance.core.errors import BadInputError, ConflictError
from appliance.forwarding import sender, sources, store, tls, to_file
from appliance.forwarding.messages import Record
from appliance.forwarding.model import ALL, NAME, Target, TargetState, TargetTest
from appliance.forwarding.session import DeliveryError
from appliance.forwarding.store import Stored

TARGETS_MAX = 16

_PASSED = {
    "file": "a test record was written to {}",
    "udp": "a test record was sent to {}, and no refusal came back. UDP confirms nothing",
    "tcp": "{} read a test record",
    "tls": "{} has a valid certificate, and read a test record",
}


def _destination(target: Stored) -> str:
    is_file = target.settings.protocol == "file"
    return str(to_file.path(target.name)) if is_file else target.settings.address


def _revision(target: Stored) -> str:
    return hashlib.sha256(f"{target.id} {target.settings.model_dump_json()}".encode()).hexdigest()[
        :16
    ]


def _check_unchanged(name: str, present: Stored | None, based_on: str | None) -> None:
    if based_on is None or based_on == (_revision(present) if present else ""):
        return
    if not based_on:
        raise ConflictError(f"there is already a target {name}. Choose another name", field="name")
    raise ConflictError(
        f"someone else has {'changed' if present else 'removed'} {name} meanwhile, so nothing was "
        "saved"
    )


def _state(stores: sources.Sources, target: Stored) -> TargetState:
    backlog = stores.backlog(target.position, target.settings)
    return TargetState(
        **dict(target.outcome),
        name=target.name,
        settings=target.settings,
        revision=_revision(target),
        destination=_destination(target),
        behind=backlog.waiting,
        sent=target.position.sent,
        lost=target.position.lost + backlog.expired,
        shortened=target.position.shortened,
    )


def states() -> list[TargetState]:
    with store.connect() as db:
        found = store.every(db)
    if not found:
        return []
    with sources.connect() as stores:
        return [_state(stores, each) for each in found.values()]


def _key_for(settings: Target, given: str | None, before: Stored | None) -> str:
    if not settings.client_certificate:
        if given:
            raise BadInputError("client_key: give the client certificate too")
        return ""
    if given and not given.isascii():
        raise BadInputError("client_key: it is not a key in PEM")
    if not (key := given or (before.client_key if before else "")):
        raise BadInputError("client_key: give the key of the client certificate")
    return key


def save(
    name: str, settings: Target, client_key: str | None = None, based_on: str | None = None
) -> TargetState:
    """A new one begins with the next record. One that is there keeps its position, and without
    `client_key` its key. `based_on` is the revision that it must have, or empty for a new one."""
    if not NAME.fullmatch(name):
        raise BadInputError(
            "a target's name has up to 32 small letters, digits, - and _", field="name"
        )
    if unknown := [each for each in settings.kinds if each not in (ALL, *sources.KINDS)]:
        known = ", ".join(sources.KINDS)
        raise BadInputError(f"kinds: there is no {unknown[0]}. Choose all, or from {known}")
    with sources.connect() as stores, store.connect() as db:
        with database.transaction(db):
            present = store.every(db)
            _check_unchanged(name, present.get(name), based_on)
            if name not in present and len(present) >= TARGETS_MAX:
                raise BadInputError(f"there may be {TARGETS_MAX} targets. Remove one")
            key = _key_for(settings, client_key, present.get(name))
            if settings.protocol == "tls":
                try:
                    tls.context(settings.ca, settings.client_certificate, key)
                except ValueError as error:
                    at_fault = "ca" if str(error).startswith("ca:") else "client_certificate"
                    raise BadInputError(str(error), field=at_fault) from None
            store.put(db, name, settings, key, stores.ends())
        return _state(stores, store.one(db, name))


def place_restored() -> None:
    with sources.connect() as stores, store.connect() as db:
        for each in store.every(db).values():
            if not each.position.is_placed:
                with database.transaction(db):
                    store.put(db, each.name, each.settings, each.client_key, stores.ends())


def remove(name: str) -> None:
    """Its files stay."""
    with store.connect() as db:
        store.remove(db, store.one(db, name).name)


def test(name: str) -> TargetTest:
    """Sends a record of the kind `test`, in a session of its own. The position stays."""
    with store.connect() as db:
        target = store.one(db, name)
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f%z")
    record = Record.of("test", {"timestamp": now, "event_type": "test", "target": name})
    try:
        with closing(sender.open_session(target)) as session:
            session.write([record])
            session.confirm(wary=True)
    except DeliveryError as error:
        return TargetTest(ok=False, message=str(error))
    return TargetTest(
        ok=True, message=_PASSED[target.settings.protocol].format(_destination(target))
    )
