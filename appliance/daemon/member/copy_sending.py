"""Sends one chain's changes to the peers that ask for them, after a full copy for each.

A peer answers each message once its front end has taken it in. One that is slow or silent holds up
no other: its backlog is given up, and it gets a full copy instead.
"""

import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import Field

from appliance.chain.copy_replies import Batch
from appliance.cluster import peers
from appliance.cluster.records import Record
from appliance.daemon.member.copy_front import Front, FrontError

QUIET_SECONDS = 1
"""With no news for so long, an empty message shows that the link works."""
BACKLOG_MAX = 32 << 20
MESSAGE_BYTES = 1 << 18
"""Of changes. A message may have one batch more, and a page."""


class Copies(Record):
    """One message."""

    batches: list[Batch] = Field(default=[])
    complete: bool = False
    """The full copy has all been sent, with this message or before."""
    absent: bool = False
    """The sender does not run the chain."""


def exchange(connection: socket.socket, message: Copies) -> None:
    peers.send(connection, message.model_dump())
    peers.receive(connection, peers.GREETING_MAX)


class _Backlog:
    """What one peer is still to be sent. An event is set once it has all that came before."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._batches: deque[str] = deque()
        self._bytes = 0
        self._events: list[threading.Event] = []
        self._needs_all = True

    def add(self, batches: list[str], after_gap: bool) -> None:
        with self._changed:
            if self._bytes > BACKLOG_MAX:
                self._batches.clear()
                self._bytes, after_gap = 0, True
            self._needs_all |= after_gap
            self._batches += batches
            self._bytes += sum(map(len, batches))
            self._changed.notify()

    def add_event(self) -> threading.Event:
        with self._changed:
            self._events.append(threading.Event())
            self._changed.notify()
            return self._events[-1]

    def take(self, is_paging: bool) -> tuple[list[str], list[threading.Event], bool]:
        """Some batches, the events that follow them, and whether to begin a full copy. A gap
        waits for the end of the copy that is under way, so that each comes to one."""
        with self._changed:
            self._changed.wait_for(
                lambda: is_paging or self._batches or self._events or self._needs_all, QUIET_SECONDS
            )
            batches, left = [], self._bytes - MESSAGE_BYTES
            while self._batches and self._bytes > left:
                batches.append(self._batches.popleft())
                self._bytes -= len(batches[-1])
            begins = self._needs_all and not is_paging
            self._needs_all &= not begins
            if is_paging or begins or self._batches:
                return batches, [], begins
            events, self._events = self._events, []
            return batches, events, False


class Sender:
    def __init__(self, front: Front) -> None:
        self._front = front
        self._taking = threading.Lock()
        self._backlogs: set[_Backlog] = set()
        self._expected: tuple[int, int] | None = None
        """The next reply's serial and overflows, unless changes are lost."""
        self.peers_sending = 0

    def take(self) -> bool:
        """Pass on some of the front end's changes. True if it has more."""
        with self._taking:
            changes = self._front.take(self.peers_sending)
            has_gap = self._expected not in (None, (changes.serial, changes.overflows))
            self._expected = changes.serial + 1, changes.overflows
            for backlog in self._backlogs.copy() if changes.batches or has_gap else ():
                backlog.add(changes.batches, has_gap)
        return changes.more

    def flush(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        try:
            while self.take():
                if time.monotonic() > deadline:
                    return False
        except FrontError:
            return False
        events = [backlog.add_event() for backlog in self._backlogs.copy()]
        return all(event.wait(deadline - time.monotonic()) for event in events)

    @contextmanager
    def _new_backlog(self) -> Iterator[_Backlog]:
        self._backlogs.add(backlog := _Backlog())
        try:
            yield backlog
        finally:
            self._backlogs.discard(backlog)

    def serve(self, connection: socket.socket, closed: threading.Event) -> None:
        """For one peer, until that is set or the link breaks."""
        cursors: list[int] | None = None
        complete = False
        with self._new_backlog() as backlog:
            while not closed.is_set():
                batches, events, begins = backlog.take(is_paging=cursors is not None)
                cursors = [] if begins else cursors
                if cursors is not None:
                    page = self._front.page(cursors)
                    batches, cursors = batches + page.batches, page.next
                    complete |= cursors is None
                exchange(connection, Copies(batches=batches, complete=complete))
                for event in events:
                    event.set()
