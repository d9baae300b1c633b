"""Keeps one target up with the stores, a session at a time."""

import logging
import threading
import time
from contextlib import closing
from dataclasses import dataclass

from appliance.core import database, log
from appliance.core.database import Connection
from appliance.core.errors import TandemError
from appliance.forwarding import sources, store, to_file, to_syslog
from appliance.forwarding.model import Position
from appliance.forwarding.session import DeliveryError, Session
from appliance.forwarding.store import Stored

PAUSE_SECONDS = 0.25
RETRY_SECONDS_MIN, RETRY_SECONDS_MAX = 0.5, 5.0
SESSION_SECONDS = 5
"""A session takes no more records after this long, so that its first ones are confirmed."""
SETTLE_SECONDS = 1
"""A collector that fails so soon after it confirmed records may not have written them."""

_BUDGET_MIN, _BUDGET_FIRST, _CHUNK = 16 << 10, 256 << 10, 64 << 10

_log = logging.getLogger(__name__)


def open_session(target: Stored) -> Session:
    settings = target.settings
    if settings.protocol == "file":
        return to_file.File(target.name, settings.file_mb)
    if settings.protocol == "udp":
        return to_syslog.Datagrams(settings)
    return to_syslog.Stream(settings, target.client_key)


@dataclass(frozen=True)
class _Unsettled:
    """The last session."""

    began_at: Position
    confirmed: float


class Sender:
    def __init__(self, db: Connection, stores: sources.Sources, target: Stored) -> None:
        self._db, self._stores, self._target = db, stores, target
        self._position, self._outcome = target.position, target.outcome
        self._budget = _BUDGET_FIRST
        self._is_wary = True
        self._unsettled: _Unsettled | None = None
        self._failures = log.Recurring(_log, f"forwarding to {target.name}")

    def _record(self, position: Position, **outcome: object) -> None:
        if position.lost > self._position.lost:
            count = position.lost - self._position.lost
            _log.error("%d records expired before they went to %s", count, self._target.name)
            outcome["last_loss"] = time.time()
        self._position, self._outcome = position, self._outcome.model_copy(update=outcome)
        store.record(self._db, self._target, self._position, self._outcome)

    def _fill(self, session: Session, position: Position, stop: threading.Event) -> int:
        """Writes until the session is full, old or idle. Returns how many bytes."""
        settings, written = self._target.settings, 0
        began = active = time.monotonic()
        while (room := min(self._budget, session.budget_max) - written) > 0:
            if records := self._stores.take(position, settings, min(room, _CHUNK)):
                session.write(records)
                written += sum(len(each.text) for each in records)
                active = time.monotonic()
            elif time.monotonic() - active >= session.idle_seconds:
                break
            else:
                stop.wait(PAUSE_SECONDS / 2)
            if stop.is_set() or time.monotonic() - began > SESSION_SECONDS:
                break
        return written

    def _deliver(self, stop: threading.Event) -> None:
        before, after = self._position, self._position.model_copy(deep=True)
        with closing(open_session(self._target)) as session:
            began = time.monotonic()
            if stop.is_set():  # opening took long, and another sender may have taken over
                return
            written = self._fill(session, after, stop)
            session.confirm(self._is_wary)
        after.shortened += session.shortened
        if time.monotonic() - began > 2 * SESSION_SECONDS:
            self._budget = max(_BUDGET_MIN, written // 2)
        elif written >= self._budget:
            self._budget = min(2 * self._budget, max(_BUDGET_FIRST, session.budget_max))
        # The first session after a failure always stands, so that a flapping link makes progress.
        is_final = self._is_wary or not isinstance(session, to_syslog.Stream)
        self._unsettled = None if is_final else _Unsettled(before, time.monotonic())
        self._is_wary = False
        if self._outcome.failing_since:
            _log.info("forwarding to %s works again", self._target.name)
        self._failures.succeeded()
        self._record(after, last_success=time.time(), failing_since=None)

    def _failed(self, error: Exception) -> None:
        position, last, now = self._position, self._unsettled, time.time()
        if last and time.monotonic() - last.confirmed < SETTLE_SECONDS:
            position = last.began_at
        self._unsettled, self._is_wary = None, True
        self._budget = max(_BUDGET_MIN, self._budget // 2)
        self._failures.failed(error)
        since = self._outcome.failing_since or now
        self._record(position, last_error=str(error), last_error_time=now, failing_since=since)

    def turn(self, stop: threading.Event) -> bool:
        """Sends one session, if anything waits. False if nothing did."""
        try:
            position = self._position.model_copy(deep=True)
            is_due = self._stores.align(position, self._target.settings)
            if position != self._position:
                self._record(position)
            if is_due:
                self._deliver(stop)
        except Exception as error:  # even a fault of ours must show on the target
            is_known = isinstance(error, TandemError | database.Error)
            failure = DeliveryError(str(error) if is_known else f"a fault in Tandem: {error!r}")
            if not stop.is_set():
                self._failed(failure)
            raise failure from error
        return is_due

    def run(self, stop: threading.Event) -> None:
        retry = RETRY_SECONDS_MIN
        while not stop.is_set():
            try:
                if not self.turn(stop):
                    stop.wait(PAUSE_SECONDS)
                retry = RETRY_SECONDS_MIN
            except (DeliveryError, database.Error):  # the second, if not even that can be stored
                stop.wait(retry)
                retry = min(2 * retry, RETRY_SECONDS_MAX)
