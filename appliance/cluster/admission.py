"""Adds members and removes them, in etcd's own list and in Tandem's.

A host joins as a learner, which has no vote, and gets its vote once it has shown that it works. So
a join that fails halfway never costs the cluster its quorum. Tandem's record of a member is written
before etcd's and deleted after it, and `tidy` finishes whatever was interrupted.
"""

import ipaddress
import itertools
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from pydantic import Field, field_validator

from appliance.cluster import certificates, invitations, members
from appliance.cluster.certificates import Authority
from appliance.cluster.identity import DEFAULT_PORT, PORTS, Host, Identity, endpoint
from appliance.cluster.members import Member, Roster
from appliance.cluster.records import Record
from appliance.cluster.store import NoSuchMemberError, RefusedError, Store
from appliance.core.complaints import shape
from appliance.core.errors import BadInputError, ConflictError, NotFoundError
from appliance.core.names import NAME, NAME_ADVICE

JOIN_SECONDS = 120

_ROSTER = "roster/"
_MEMBERS, _REVOKED, _JOINING = f"{_ROSTER}members/", f"{_ROSTER}revoked/", f"{_ROSTER}joining"
"""The last has the name of the one host that is joining, for JOIN_SECONDS at most."""


class Application(Host):
    name: str = Field(pattern=shape(f"^{NAME.pattern}$", NAME_ADVICE))
    port: int = Field(default=DEFAULT_PORT, ge=1, le=65536 - PORTS)
    secret: str = Field(repr=False)
    public_key: str

    @field_validator("address")
    @classmethod
    def _is_an_address(cls, address: str) -> str:
        return str(ipaddress.ip_address(address))


class Admission(Record):
    cluster: str
    certificate: str
    authority_key: str = Field(repr=False)
    roster: Roster


@dataclass(frozen=True)
class _State:
    members: dict[str, Member]
    revisions: dict[str, int]
    revoked: list[int]
    joining: str | None

    @classmethod
    def read(cls, store: Store) -> "_State":
        entries = store.prefix(_ROSTER)
        records = [each for each in entries if each.key.startswith(_MEMBERS)]
        found = [Member.model_validate_json(each.value) for each in records]
        return cls(
            {each.name: each for each in found},
            {each.key: each.revision for each in records},
            [int(e.key.removeprefix(_REVOKED)) for e in entries if e.key.startswith(_REVOKED)],
            next((each.value.decode() for each in entries if each.key == _JOINING), None),
        )

    def as_it_is(self, member: Member) -> dict[str, int]:
        return {_key(member): self.revisions[_key(member)]}

    def free_number(self) -> int:
        """A former member's comes round again only after thousands of others."""
        taken = {each.number for each in self.members.values()}
        counts = itertools.count(len(self.members) + len(self.revoked))
        numbers = (1 + count % members.NUMBER_MAX for count in counts)
        return next(each for each in numbers if each not in taken)

    def roster(self) -> Roster:
        return Roster(members=list(self.members.values()), revoked=self.revoked)


@dataclass(frozen=True)
class _Seat:
    """A member, as etcd knows it."""

    id: str
    is_learner: bool


def _seats(store: Store) -> dict[str, _Seat]:
    """By peer URL. After any read, they are at least as new as that."""
    listed = store.call("cluster/member/list", {})["members"]
    return {each["peerURLs"][0]: _Seat(each["ID"], each.get("isLearner", False)) for each in listed}


def _seat_learner(store: Store, member: Member) -> None:
    """etcd makes an ID from the peer URL and the second, and refuses one that it has removed."""
    request = {"peerURLs": [member.etcd_peer_url], "isLearner": True}
    try:
        store.call("cluster/member/add", request)
    except NoSuchMemberError:
        time.sleep(1)
        store.call("cluster/member/add", request)


def _key(member: Member) -> str:
    return _MEMBERS + member.name


def _described(host: Host, certificate: str) -> Member:
    return Member(
        **host.model_dump(include=set(Host.model_fields) - {"format"}),
        fingerprint=certificates.fingerprint(certificate),
        serial=certificates.serial(certificate),
    )


def as_member(own: Identity) -> Member:
    return _described(own, own.certificate.read_text())


def roster(store: Store) -> Roster:
    return _State.read(store).roster()


def found(store: Store, own: Identity) -> None:
    """Record this host as the only member."""
    for prefix in (_ROSTER, "invitations/", "locks/"):
        store.delete_prefix(prefix)
    member = as_member(own)
    store.put(_key(member), member.model_dump_json())


def require_room(present: Collection[Member]) -> None:
    if len(present) >= members.MOST:
        raise ConflictError(
            f"a cluster may have {members.MOST} members, and this one is full",
            "Take one out with `tandem cluster leave` or `tandem cluster remove`",
        )


def _check(applicant: Host, own: Identity, present: Collection[Member]) -> None:
    require_room(present)
    theirs, ours = ipaddress.ip_address(applicant.address), ipaddress.ip_address(own.address)
    if theirs.is_loopback != ours.is_loopback:
        cause = f"{theirs} and {ours} cannot reach each other, since one is a loopback address"
        raise BadInputError(cause, "Give each member an address on the management network")
    for each in present:
        cure = f"If that member is gone for good, run `tandem cluster remove {each.name}` first"
        if each.name.lower() == applicant.name.lower():
            cause = f"the cluster already has a member named {each.name}"
            raise ConflictError(cause, f"Give another with --name. {cure}")
        if each.address == applicant.address and abs(each.port - applicant.port) < PORTS:
            cause = f"the member {each.name} already has {endpoint(each.address, each.port)}"
            raise ConflictError(cause, f"Give another --address or --port. {cure}")


def admit(store: Store, own: Identity, applicant: Application) -> Admission:
    """As a learner."""
    invitation = invitations.check(store, applicant.secret)
    tidy(store)
    for each in _State.read(store).members.values():
        if each.is_joining and each.invitation == invitation:  # an earlier try with this token
            expel(store, each.name)
    state = _State.read(store)
    busy = ConflictError(f"{state.joining or 'another host'} is joining", "Try again after it")
    if state.joining:
        raise busy
    _check(applicant, own, state.members.values())
    authority = Authority.of(own)
    certificate = authority.certify(applicant, applicant.public_key)
    member = _described(applicant, certificate).model_copy(
        update={"is_joining": True, "invitation": invitation, "number": state.free_number()}
    )
    expected = {_JOINING: 0, _key(member): 0, invitations.use_key(invitation): 0}
    if not store.commit(expected, {_JOINING: member.name}, store.lease(JOIN_SECONDS)):
        raise busy
    store.put(_key(member), member.model_dump_json())
    _seat_learner(store, member)
    return Admission(
        cluster=own.cluster,
        certificate=certificate,
        authority_key=authority.key,
        roster=roster(store),
    )


def _note_vote(store: Store, state: _State, member: Member) -> None:
    used = invitations.use_key(member.invitation)
    store.put(used, member.name, invitations.remembering(store))
    voter = member.model_copy(update={"is_joining": False, "invitation": ""})
    ended = {_JOINING: None} if state.joining == member.name else {}
    store.commit(state.as_it_is(member), {_key(member): voter.model_dump_json(), **ended})


def promote(store: Store, name: str) -> bool:
    """Give a learner its vote. False while it has not caught up."""
    state = _State.read(store)
    member = state.members.get(name)
    if not member or not (seat := _seats(store).get(member.etcd_peer_url)):
        raise NotFoundError(f"the cluster has stopped waiting for {name} to join", "Try again")
    if seat.is_learner:
        try:
            store.call("cluster/member/promote", {"ID": seat.id})
        except RefusedError:
            return False
    if member.is_joining:
        _note_vote(store, state, member)
    return True


def _forget(store: Store, state: _State, member: Member) -> None:
    changes: dict[str, str | None] = {_key(member): None, f"{_REVOKED}{member.serial}": member.name}
    ended = {_JOINING: None} if state.joining == member.name else {}
    store.commit(state.as_it_is(member), changes | ended)


def expel(store: Store, name: str) -> None:
    state = _State.read(store)
    if member := state.members.get(name):
        if seat := _seats(store).get(member.etcd_peer_url):
            with suppress(NoSuchMemberError):  # another member was quicker
                store.call("cluster/member/remove", {"ID": seat.id})
        _forget(store, _State.read(store) if member.is_joining else state, member)


def require_quorum_without(name: str, voters: Collection[str], alive: Collection[str]) -> None:
    rest = set(voters) - {name}
    if len(rest & set(alive)) < members.majority(len(rest)):
        missing = ", ".join(sorted(rest - set(alive)))
        raise ConflictError(
            f"without {name} the cluster would have no quorum, since these are missing: {missing}",
            "Bring them back first, or remove them with `tandem cluster remove`",
        )


def hand_over_lead(store: Store, successor: Member) -> None:
    """If this member's etcd leads. That spares the others an election when it goes."""
    status = store.call("maintenance/status", {})
    seat = _seats(store).get(successor.etcd_peer_url)
    if seat and status.get("leader") == status["header"]["member_id"]:
        with suppress(RefusedError):
            store.call("maintenance/transfer-leadership", {"targetID": seat.id})


def tidy(store: Store) -> Roster:
    """Finish joins and removals that were interrupted. Any member may, at any time."""
    state, seats = _State.read(store), _seats(store)
    for member in state.members.values():
        seat = seats.get(member.etcd_peer_url)
        if member.name == state.joining:
            continue
        if not seat:
            _forget(store, state, member)
        elif seat.is_learner and member.is_joining:
            expel(store, member.name)
        elif member.is_joining:
            _note_vote(store, state, member)
    return state.roster()
