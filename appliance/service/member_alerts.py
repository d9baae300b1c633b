"""Gets alerts from the other members: from their stores, and from their logs."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from appliance.alerts import eve
from appliance.alerts.eve import Alert
from appliance.cluster import identity, members, peers, reports
from appliance.cluster.members import Member
from appliance.core.errors import BadInputError, NotFoundError, TandemError
from appliance.service import watching

STORE, LOG = "alert_store", "alert_log"
"""The services."""
ANSWER_SECONDS = 30
RETRY_SECONDS = 2
WAITING_MAX = 1000


def numbers() -> dict[str, int]:
    """Of the members that may have alerts."""
    return {each.name: each.number for each in members.known() if not each.is_witness}


def _silent() -> dict[str, str]:
    """They are not asked, which spares each request the wait for a dead host."""
    return {name: heard.error for name, heard in reports.heard().items() if heard.error}


def ask_stores(question: str, arguments: Mapping[str, object]) -> dict[str, dict[str, Any]]:
    """`arguments` is by member. Returns what appliance.alerts.merging.AskOthers describes."""
    known, silent = {each.name: each for each in members.others()}, _silent()

    def ask(name: str) -> dict[str, Any]:
        if name in silent or name not in known:
            return {"error": silent.get(name, f"{name} is no longer a member")}
        request = {"question": question, "arguments": arguments[name]}
        try:
            return peers.ask(known[name], STORE, request, ANSWER_SECONDS)
        except TandemError as error:
            cause = str(error) if isinstance(error, peers.PeerError) else f"{name}: {error}"
            return {"error": cause, "is_not_found": isinstance(error, NotFoundError)}

    with ThreadPoolExecutor(members.MOST) as threads:
        return dict(zip(arguments, threads.map(ask, arguments), strict=True))


def _batches(peer: Member, request: peers.Message) -> Iterator[tuple[list[Alert], bool]]:
    """Each says whether the present has been reached."""
    with peers.connect(peer, LOG) as connection, peers.reaching(peers.described(peer)):
        connection.settimeout(ANSWER_SECONDS)
        peers.send(connection, request)
        while True:
            reply = peers.accepted(peers.receive(connection))
            yield [each | {"member": peer.name} for each in reply["alerts"]], reply["is_present"]


class Logs:
    """Like eve.Reader, for all members or one. `warn` is told of those that do not answer."""

    def __init__(self, chain: str | None, member: str | None, warn: Callable[[str], None]) -> None:
        self._own, self._chain, self._warn = identity.required().name, chain, warn
        names = list(numbers())
        if member and member not in names:
            cure = f"Those that may have alerts are {', '.join(names)}"
            raise BadInputError(f"--member {member}: there is no such member", cure)
        wanted = [member] if member else names
        self._peers = [each for each in members.others() if each.name in wanted]
        self._local = watching.alert_folders(chain) if member in (None, self._own) else []
        self._reader = eve.Reader(self._local)
        self._streams: dict[str, Iterator[tuple[list[Alert], bool]]] = {}
        self._is_chain_known = bool(self._local)

    def _latest_of(self, peer: Member, limit: int | None, silent: dict[str, str]) -> list[Alert]:
        found: list[Alert] = []
        stream = _batches(peer, {"chain": self._chain, "limit": limit})
        try:
            if peer.name in silent:
                raise peers.PeerError(silent[peer.name])
            for alerts, is_present in stream:
                found += alerts
                if is_present:
                    break
            self._streams[peer.name] = stream
        except NotFoundError:  # it has never had that chain
            return []
        except TandemError as error:
            self._warn(f"the alerts of {peer.name} are missing: {error}")
        self._is_chain_known = True
        return found

    def latest(self, limit: int | None) -> list[Alert]:
        """Oldest first."""
        found = [each | {"member": self._own} for each in self._reader.latest(limit)]
        silent = _silent()
        with ThreadPoolExecutor(members.MOST) as threads:
            for more in threads.map(lambda p: self._latest_of(p, limit, silent), self._peers):
                found += more
        if self._chain and not self._is_chain_known:
            raise watching.no_alerts_of(self._chain)
        found.sort(key=eve.time_of)
        return found[-limit:] if limit else found

    def _follow(self, peer: Member, arrivals: "queue.Queue[list[Alert]]") -> None:
        stream = self._streams.get(peer.name)
        while True:
            is_heard = stream is not None
            try:
                for alerts, _ in stream or _batches(peer, {"chain": self._chain, "limit": 0}):
                    if not is_heard:
                        self._warn(f"{peer.name} answers. Its alerts are shown from now on")
                    is_heard = True
                    arrivals.put(alerts)
            except TandemError as error:
                if is_heard:
                    self._warn(f"the alerts of {peer.name} are missing from now on: {error}")
            stream = None
            time.sleep(RETRY_SECONDS)

    def follow(self) -> Iterator[Alert]:
        """From where latest() has ended."""
        arrivals: queue.Queue[list[Alert]] = queue.Queue(WAITING_MAX)
        for peer in self._peers:
            threading.Thread(target=self._follow, args=(peer, arrivals), daemon=True).start()
        while True:
            yield from (each | {"member": self._own} for each in self._reader.new())
            for _ in range(arrivals.qsize()):
                yield from arrivals.get()
            time.sleep(eve.FOLLOW_SECONDS)
