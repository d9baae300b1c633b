"""The host's files for what a guest says. All are opened before the relay gives up root."""

import os
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ValidationError

from appliance.guests import untrusted

LOG_MAX = 16 << 20
_POSITION_BYTES = 512
_COUNT_MAX = (1 << 63) - 1


def _append_to(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


def _write(file: int, data: bytes) -> None:
    while data:
        data = data[os.write(file, data) :]


def _cut_back(file: int | None, size: int | None) -> None:
    if file is not None and size is not None and size < os.fstat(file).st_size:
        os.ftruncate(file, size)


class Log:
    """Starts afresh when it is full."""

    def __init__(self, path: Path) -> None:
        self._file = _append_to(path)

    def write(self, data: bytes) -> None:
        if os.fstat(self._file).st_size + len(data) > LOG_MAX:
            os.ftruncate(self._file, 0)
        _write(self._file, untrusted.text(data))


class Position(BaseModel):
    """How much of a guest's streams the host has."""

    boot: str = ""
    log: int = 0
    alerts: int = 0
    refused: int = 0
    """Alerts that were not well formed, over all boots."""
    undo: int | None = None
    """While alerts are being written, the size that their file had before."""
    events: int = 0
    events_refused: int = 0
    """Over all boots, like the next."""
    events_lost: int = 0
    """Those that the guest gave up, or that the host's disk had no room for."""
    events_given_up: int = 0
    """By the guest, in this boot."""
    events_undo: int | None = None


class Streams:
    """Stores each alert and each event once, wherever a relay is killed."""

    def __init__(
        self,
        position: Path,
        log: Path,
        alerts: Path | None,
        events: Path | None = None,
        event_types: Collection[str] = (),
    ) -> None:
        self.log = Log(log)
        self._alerts = _append_to(alerts) if alerts else None
        self._events = _append_to(events) if events else None
        self._event_types = event_types
        self._file = os.open(position, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            self.position = Position.model_validate_json(os.read(self._file, _POSITION_BYTES))
        except ValidationError:  # it is empty at first
            self.position = Position()

    def _save(self) -> None:
        os.pwrite(self._file, self.position.model_dump_json().encode().ljust(_POSITION_BYTES), 0)

    def resume(self, boot: str) -> None:
        last = self.position
        if boot != last.boot:
            counts = last.model_dump(include={"refused", "events_refused", "events_lost"})
            self.position = Position(boot=boot, **counts)
        else:  # the guest still has what was being written
            _cut_back(self._alerts, last.undo)
            _cut_back(self._events, last.events_undo)
        self.position.undo = self.position.events_undo = None
        self._save()

    def store(self, log: bytes, alerts: bytes) -> None:
        self.log.write(log)
        self.position.log += len(log)
        if alerts and self._alerts:
            kept, refused = untrusted.alerts(alerts)
            self.position.undo = os.fstat(self._alerts).st_size
            self._save()
            _write(self._alerts, kept)
            self.position.undo = None
            self.position.refused += refused
        self.position.alerts += len(alerts)
        if log or alerts:
            self._save()

    def store_events(self, events: bytes, given_up: int) -> None:
        position = self.position
        if self._events is None or not (events or given_up > position.events_given_up):
            return
        kept, refused = untrusted.events(events, self._event_types)
        lost = max(0, given_up - position.events_given_up)
        position.events_undo = os.fstat(self._events).st_size
        self._save()
        try:
            _write(self._events, kept)
        except OSError:  # the relay must go on, for the alerts and the control socket
            _cut_back(self._events, position.events_undo)
            lost += kept.count(b"\n")
        position.events_undo = None
        position.events += len(events)
        position.events_refused += refused
        position.events_lost = min(position.events_lost + lost, _COUNT_MAX)
        position.events_given_up = max(position.events_given_up, given_up)
        self._save()
