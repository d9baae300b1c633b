"""The duty that copies connections between this host's front ends and the peers'.

For each chain, this member connects to each peer and asks for its copies. So a front end that has
just started gets a full copy simply by asking anew. docs/reference/cluster-state.md describes it.
"""

import logging
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from appliance.cluster import members, peers
from appliance.cluster.members import Member
from appliance.core.errors import TandemError
from appliance.core.names import NAME
from appliance.daemon.member.context import Context
from appliance.daemon.member.copy_front import EarlierReleaseError, Front, FrontError
from appliance.daemon.member.copy_sending import QUIET_SECONDS, Copies, Sender, exchange
from appliance.runtime import copy_links, instance
from appliance.runtime.instance import Instance
from appliance.runtime.status import CopyLink, LinkState

SERVICE = "copies"
LOOK_SECONDS = 0.2
RETRY_SECONDS = 0.3
GATHER_SECONDS = 0.005
"""Between two takes, so that a busy front end is asked for many changes at once."""
MESSAGE_MAX = 1 << 20

_log = logging.getLogger(__name__)


def _start(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class _Chain:
    """The copying for one run of one chain's front end."""

    def __init__(self, live: Instance) -> None:
        self.live = live
        self.front = Front(live)
        self.sender = Sender(self.front)
        self.closed = threading.Event()
        self._noting = threading.Lock()
        self._links: dict[str, CopyLink] = {}
        self._listeners: dict[Member, threading.Thread] = {}
        self._asked_at: dict[str, float] = {}
        """By peer: when it was last asked, once it has sent a full copy or has failed to."""
        self._is_caught_up = self._is_too_old = False
        self._taker = _start(self._keep_taking)

    def is_caught_up(self) -> bool:
        return (self._is_caught_up or self._is_too_old) and self.front.is_alive()

    def has_asked(self, member: str, since: float) -> bool:
        if self._is_too_old or member not in self._links:
            return True
        return self._asked_at.get(member, 0) >= since

    def is_working(self) -> bool:
        return self.front.is_alive() and (self._taker.is_alive() or self._is_too_old)

    def is_sending(self) -> bool:
        return self.front.is_alive() and not self._is_too_old and not self.closed.is_set()

    def close(self) -> None:
        with self._noting:
            self.closed.set()

    def _keep_taking(self) -> None:
        while not self.closed.is_set() and self.front.is_alive():
            try:
                if not self.sender.take():
                    time.sleep(GATHER_SECONDS)
                    self.front.wait_for_news(QUIET_SECONDS)
            except EarlierReleaseError:
                self._is_too_old = True
                self._note(lambda links: links)
                return
            except FrontError:  # the chain's status says so
                self.closed.wait(RETRY_SECONDS)

    def follow(self, live: Instance, others: list[Member]) -> None:
        self.live = live
        self._listeners = {peer: each for peer, each in self._listeners.items() if each.is_alive()}
        names = [each.name for each in others]
        if names != list(self._links) or not (names or self._is_caught_up):
            self._note(
                lambda links: {
                    name: links.get(name) or CopyLink(member=name, state="copying")
                    for name in names
                }
            )
        for peer in () if self._is_too_old else set(others) - self._listeners.keys():
            self._listeners[peer] = _start(self._listen_to, peer)

    def _note(self, change: Callable[[dict[str, CopyLink]], dict[str, CopyLink]]) -> None:
        with self._noting:
            self._links = change(self._links)
            states = [each.state for each in self._links.values()]
            self._is_caught_up |= "copying" not in states
            self.sender.peers_sending = states.count("linked") + states.count("copying")
            if not self.closed.is_set():
                copy_links.note(self.live, list(self._links.values()), self._is_too_old)

    def _note_link(
        self, peer: Member, asked_at: float, state: LinkState, error: str | None = None
    ) -> None:
        if state != "copying":
            self._asked_at[peer.name] = asked_at
        link, was = CopyLink(member=peer.name, state=state, error=error), self._links.get(peer.name)
        if was is None or was == link:
            return
        if state == "broken":
            _log.warning("%s gets no copies: %s", self.live.record.name, error)
        elif was.state == "broken":
            _log.info("%s gets copies from %s again", self.live.record.name, peer.name)
        self._note(lambda links: {n: link if n == peer.name else e for n, e in links.items()})

    def _receive(self, peer: Member, connection: ssl.SSLSocket) -> None:
        """Returns after an edit, since the new steps may have a use for more of a full copy."""
        deployment = self.live.record.deployment
        peers.send(connection, {"chain": self.live.record.name})
        while not self.closed.is_set() and self.live.record.deployment == deployment:
            asked_at = time.monotonic()
            message = Copies.model_validate(peers.receive(connection, MESSAGE_MAX))
            self.front.give(message.batches)
            state: LinkState = "linked" if message.complete else "copying"
            self._note_link(peer, asked_at, "absent" if message.absent else state)
            peers.send(connection, {})

    def _listen_to(self, peer: Member) -> None:
        while not self.closed.is_set() and not self._is_too_old and peer in members.others():
            asked_at = time.monotonic()
            try:
                with peers.connect(peer, SERVICE) as connection, peers.reaching(peer.name):
                    self._receive(peer, connection)
                continue
            except FrontError:  # this host's own, which is no fault of the link
                pass
            except TandemError as error:
                self._note_link(peer, asked_at, "broken", str(error))
            except ValueError:
                problem = f"{peer.name} sends what this release cannot read"
                self._note_link(peer, asked_at, "broken", problem)
            self.closed.wait(RETRY_SECONDS)


_chains: dict[str, _Chain] = {}
_chains_changed = threading.Condition()


def is_caught_up(chain: str) -> bool:
    """Whether its front end has had a full copy from each peer that runs it and answers."""
    found = _chains.get(chain)
    return found is not None and found.is_caught_up()


def has_asked(chain: str, member: str, since: float) -> bool:
    """Whether it has what that member had at this monotonic time, or has since asked in vain."""
    found = _chains.get(chain)
    return found is not None and found.has_asked(member, since)


def flush(chain: str, seconds: float = 2) -> bool:
    """Returns once the linked peers have all that its front end has noted so far, or else False
    after that long."""
    found = _chains.get(chain)
    return found is not None and found.sender.flush(seconds)


def _serve(connection: ssl.SSLSocket, _peer: str) -> None:
    name = str(peers.receive(connection, peers.GREETING_MAX).get("chain"))
    while True:
        if (chain := _chains.get(name)) and chain.is_sending():
            with suppress(FrontError):
                chain.sender.serve(connection, chain.closed)
        # A front end that is only slow has not lost its flows, so the peer is to go on waiting.
        exchange(connection, Copies(absent=not (chain and chain.is_sending())))
        with _chains_changed:
            if _chains.get(name) is chain:
                _chains_changed.wait(QUIET_SECONDS)


class _Records:
    """The live chains that are the cluster's. A record is read only when it has changed."""

    def __init__(self) -> None:
        self._read: dict[Path, tuple[tuple[int, int], Instance | None]] = {}

    def _of(self, folder: Path) -> tuple[tuple[int, int], Instance | None]:
        about = (folder / "record.json").stat()
        version = about.st_ino, about.st_mtime_ns
        if folder in self._read and self._read[folder][0] == version:
            return self._read[folder]
        live = Instance.open(folder)
        return version, live if live.record.ready and live.record.chain.is_clustered else None

    def look(self) -> dict[str, Instance]:
        read = {}
        for folder in instance.folders():
            with suppress(FileNotFoundError, TandemError):  # it is going down
                if NAME.fullmatch(folder.name):
                    read[folder] = self._of(folder)
        self._read = read
        return {live.record.name: live for _, live in read.values() if live}


def _follow(wanted: dict[str, Instance]) -> None:
    others = [each for each in members.others() if not each.is_witness] if wanted else []
    with _chains_changed:
        before = _chains.copy()
        for name, chain in before.items():
            if name not in wanted or not chain.is_working():
                _chains.pop(name).close()
        for name, live in wanted.items():
            if name not in _chains and Front(live).is_alive():
                _chains[name] = _Chain(live)
            if name in _chains:
                _chains[name].follow(live, others)
        if _chains != before:
            _chains_changed.notify_all()


def run(member: Context) -> None:
    records = _Records()
    try:
        _follow(records.look())
        peers.handle(SERVICE, _serve)
        while member.wait(LOOK_SECONDS):
            _follow(records.look())
    finally:
        _follow({})
