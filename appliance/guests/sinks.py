"""The host's files for what a guest says. All are opened before the relay gives up root."""

import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from appliance.guests import untrusted

LOG_MAX = 16 << 20
_POSITION_BYTES = 512


def _append_to(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


def _write(file: int, data: bytes) -> None:
    while data:
        data = data[os.write(file, data) :]


class Log:
    """Starts afresh when it is full."""

    def __init__(self, path: Path) -> None:
        self._file = _append_to(path)

    def write(self, data: bytes) -> None:
        if os.fstat(self._file).st_size + len(data) > LOG_MAX:
            os.ftruncate(self._file, 0)
        _write(self._file, untrusted.text(data))


class Position(BaseModel):
    """How much of a guest's two streams the host has."""

    boot: str = ""
    log: int = 0
    alerts: int = 0
    refused: int = 0
    """Alerts that were not well formed, over all boots."""
    undo: int | None = None
    """While alerts are being written, the size that their file had before."""


class Streams:
    """Stores each alert once, wherever a relay is killed."""

    def __init__(self, position: Path, log: Path, alerts: Path | None) -> None:
        self.log = Log(log)
        self._alerts = _append_to(alerts) if alerts else None
        self._file = os.open(position, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            self.position = Position.model_validate_json(os.read(self._file, _POSITION_BYTES))
        except ValidationError:  # it is empty at first
            self.position = Position()

    def _save(self) -> None:
        os.pwrite(self._file, self.position.model_dump_json().encode().ljust(_POSITION_BYTES), 0)

    def resume(self, boot: str) -> None:
        undo = self.position.undo
        if boot != self.position.boot:
            self.position = Position(boot=boot, refused=self.position.refused)
        elif self._alerts and undo is not None and undo < os.fstat(self._alerts).st_size:
            os.ftruncate(self._alerts, undo)  # the guest still has those
        self.position.undo = None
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
