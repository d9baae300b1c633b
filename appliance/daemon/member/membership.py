"""The duty that keeps the list of members as etcd has it, and lets hosts join and leave."""

import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

from appliance.cluster import admission, etcd, members, peers, reports
from appliance.cluster.admission import Application
from appliance.cluster.identity import endpoint
from appliance.cluster.members import Member
from appliance.cluster.peers import Message
from appliance.cluster.store import NoQuorumError, RefusedError, Store
from appliance.core.errors import TandemError
from appliance.daemon.member import listener
from appliance.daemon.member.context import Context

AUTHORITY, JOIN, PROMOTE, LEAVE, REFRESH = "authority", "join", "promote", "leave", "refresh"
LOOK_SECONDS = 1

_log = logging.getLogger(__name__)


def _require_reachable(joiner: Member) -> None:
    """It has only shown that it can connect to the cluster, and not the other way round."""
    for port in (joiner.port, joiner.etcd_peer_port):
        try:
            socket.create_connection((joiner.address, port), peers.ANSWER_SECONDS).close()
        except OSError as error:
            raise TandemError(
                f"the cluster cannot connect to {endpoint(joiner.address, port)}: "
                f"{error.strerror or error}",
                "Open that TCP port to the members, or give another --address",
            ) from None


class _Membership:
    def __init__(self, member: Context) -> None:
        self._member, self._own, self._store = member, member.identity, member.store
        self._impatient = Store(self._own, patience=0)
        self._refreshing = threading.Lock()

    def refresh(self) -> bool:
        """Whether there is a quorum."""
        with self._refreshing:
            try:
                roster = admission.tidy(self._impatient)
            except (NoQuorumError, RefusedError):
                self._member.publish(reports.ETCD, {"has_quorum": False})
                return False
            self._member.publish(reports.ETCD, {"has_quorum": True})
            before = members.roster()
            if roster.members and roster != before:
                if roster.revoked != before.revoked:
                    etcd.revoke(self._own, roster.revoked)
                members.save(roster)
                _log.info("the members are %s", ", ".join(each.name for each in members.known()))
            return True

    def admit(self, request: Message, _: str) -> Message:
        applicant = Application.model_validate(request)
        admitted = admission.admit(self._store, self._own, applicant)
        _log.info("%s at %s is joining", applicant.name, applicant.address)
        self.refresh()
        return admitted.model_dump()

    def promote(self, _: Message, peer: str) -> Message:
        for each in members.roster().members:
            if each.name == peer:
                _require_reachable(each)
        if has_vote := admission.promote(self._store, peer):
            self.refresh()
        return {"has_vote": has_vote}

    def let_go(self, _: Message, peer: str) -> Message:
        voters = [each.name for each in members.known()]
        if peer in voters:
            alive = self._member.answering() | {self._own.name}
            admission.require_quorum_without(peer, voters, alive)
        admission.expel(self._store, peer)
        _log.info("%s has left", peer)
        return {}


def run(member: Context) -> None:
    duty = _Membership(member)
    authority = {"certificate": member.identity.authority.read_text()}
    listener.for_strangers[AUTHORITY] = peers.answering(lambda *_: authority, peers.GREETING_MAX)
    listener.for_strangers[JOIN] = peers.answering(duty.admit, peers.GREETING_MAX)
    peers.answer(PROMOTE, duty.promote)
    peers.answer(LEAVE, duty.let_go)
    peers.answer(REFRESH, lambda *_: {"has_quorum": duty.refresh()})
    had_quorum = False
    while True:
        if (has_quorum := duty.refresh()) != had_quorum:
            _log.info("etcd has a quorum" if has_quorum else "etcd has no quorum")
        had_quorum = has_quorum
        if not member.wait(LOOK_SECONDS):
            return


def refresh_all() -> None:
    """From a command: have each member that answers take up a change now, not in a second."""

    def ask(peer: Member) -> None:
        try:
            peers.ask(peer, REFRESH, {}, seconds=2)
        except TandemError as error:
            _log.debug("%s", error)

    with ThreadPoolExecutor(members.MOST) as threads:
        list(threads.map(ask, members.known()))
