"""What the member on which a change is made asks of each other member."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pydantic import Field

from appliance.chain.fields import Name
from appliance.cluster import members, peers, reports
from appliance.cluster.members import Member
from appliance.cluster.records import Record
from appliance.cluster.store import Lock, Store
from appliance.core import progress
from appliance.core.errors import TandemError
from appliance.service.cluster_changes.records import (
    Agreed,
    ChainRecord,
    SetRecord,
    require_readable,
)

SERVICE = "changes"
BEAT_SECONDS = 2
"""A member that is at work says so this often."""
SILENCE_SECONDS = 30
LOCK_SECONDS = 10
"""For so long does a lock outlast a command that has died."""
CATCHING_UP_SECONDS = 3
"""For a member that answers to notice an election's result, or to start its duties."""


class Manner(Record):
    """How a chain is to take a change."""

    may_restart: bool = False
    """Even if no other member carries its traffic meanwhile."""
    reloads_anyway: bool = False
    timeout_seconds: float | None = None


class Call(Record):
    action: Literal["prepare_chain", "take_chain", "check_set", "take_set", "take_back_set"]
    name: Name
    chain: ChainRecord | None = None
    set: SetRecord | None = None
    content_before: str = ""
    """Of the chain, as the cluster runs it."""
    added: list[str] = Field(default=[])
    """The keys of the versions that are to be taken back."""
    manner: Manner = Manner()


class Answer(Record):
    left_out: str = ""
    """Why the member takes no part in this change."""
    effect: str = "none"
    warnings: list[str] = Field(default=[])


def on(member: str, error: BaseException) -> TandemError:
    kind = type(error) if isinstance(error, peers.PeerError) else TandemError
    named = kind(f"on {member}: {error}")
    named.exit_status = getattr(error, "exit_status", 1)
    return named


def ask(member: Member, call: Call) -> Answer:
    """It waits for as long as the member is at work. Errors name the member."""
    try:
        with peers.connect(member, SERVICE) as connection, peers.reaching(member.name):
            connection.settimeout(SILENCE_SECONDS)
            peers.send(connection, call.model_dump(mode="json"))
            while (reply := peers.receive(connection)).get("is_at_work"):
                pass
        peers.accepted(reply)
        require_readable(reply.get("format"), "it")
        return Answer.model_validate(reply)
    except TandemError as error:
        raise on(member.name, error) from None
    except ValueError:
        raise TandemError(f"the answer of {member.name} is not well formed") from None


def _reason_to_leave_out(member: Member, call: Call) -> str:
    deadline = time.monotonic() + CATCHING_UP_SECONDS
    while (state := reports.heard().get(member.name)) and state.current:
        try:
            if state.has_quorum:
                return ask(member, call).left_out
            why = "it is cut off from etcd"
        except peers.UnknownServiceError:
            why = "it is still starting"
        except peers.PeerError:
            break
        if time.monotonic() >= deadline:
            return why
        time.sleep(0.2)
    return "it does not answer"


def canvass(call: Call) -> tuple[list[Member], dict[str, str]]:
    """Ask each other member beforehand. Returns those that take part, and why the rest do not.

    One that cannot be reached holds nothing up. One that refuses stops the change.
    """
    taking, left_out = [], {}
    for member in (each for each in members.others() if not each.is_witness):
        if reason := _reason_to_leave_out(member, call):
            left_out[member.name] = reason
        else:
            taking.append(member)
    return taking, left_out


def warnings_of(left_out: dict[str, str]) -> list[str]:
    return [f"{name} will get this change later: {why}" for name, why in left_out.items()]


@contextmanager
def locked(store: Store, kind: type[Agreed], name: str, wait_seconds: float) -> Iterator[Lock]:
    if name in kind.being_changed(store):
        progress.stage(f"Waiting for another change to {name}")
    with store.lock(kind.lock_name(name), LOCK_SECONDS, wait_seconds) as lock:
        yield lock
