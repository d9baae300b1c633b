"""A live chain's rolling capture, and its recorder."""

import errno
import os
import signal
import time
from collections.abc import Iterator, Mapping

from pydantic import ValidationError

from appliance.capture import folders
from appliance.chain.plan import CAPTURE, FRONT
from appliance.chain.steps.status import Count, Report
from appliance.core.errors import Diagnosis
from appliance.runtime.instance import Instance
from appliance.runtime.status import CaptureStatus, Cause
from appliance.runtime.survey import Reply

RESIZE_SECONDS = 60
POLL_SECONDS = 0.02

TOO_OLD = Diagnosis(
    "nothing is captured, since the front end is from a release of Tandem without the capture",
    "Restart the chain. If it runs in guests, build their images again first",
)


class _Sent(Report):
    """What the front end says of its part."""

    up: bool
    packets: Count
    bytes: Count
    missed: Count
    connections_cut: Count


class _Written(Report):
    """What the recorder says."""

    size_mb: Count
    disk_bytes: Count
    began: Count
    errno: Count
    short_of_room: bool


def _sent(front: Reply) -> _Sent | None:
    try:
        return _Sent.model_validate((front or {}).get("capture"))
    except ValidationError:
        return None


def has_reached_recorder(front: Reply) -> bool:
    """By the front end's answer to `status`. One that is too old has nothing to wait for."""
    sent = _sent(front)
    return sent is None or sent.up


def warnings_of_front(instance: Instance) -> list[str]:
    """For a chain with a capture, whose front end has just been given its configuration."""
    front = instance.ask(FRONT, "status")
    return [str(TOO_OLD)] if front and not _sent(front) else []


def resize(instance: Instance, size_mb: int) -> list[str]:
    """Has the recorder read its configuration again, and waits until it has. Returns warnings."""
    for process in instance.processes(CAPTURE):
        process.send(signal.SIGUSR2)
    deadline = time.monotonic() + RESIZE_SECONDS
    while (reply := instance.ask(CAPTURE, "status")) and time.monotonic() < deadline:
        if _Written.model_validate(reply).size_mb == size_mb:
            return []
        time.sleep(POLL_SECONDS)
    return ["the capture's recorder has not yet confirmed its size. See `tandem status`"]


class Examination:
    """Of a chain that has a capture, from its functions' answers to `status`."""

    def __init__(self, instance: Instance, replies: Mapping[str, Reply]) -> None:
        self._instance = instance
        self._folder = folders.folder(instance.record.name)
        self._front = replies.get(FRONT)
        self._sent = _sent(self._front)
        recorder = replies.get(CAPTURE)
        self._written = _Written.model_validate(recorder) if recorder else None

    def status(self) -> CaptureStatus:
        settings, sent, written = self._instance.record.chain.capture, self._sent, self._written
        assert settings
        return CaptureStatus(
            folder=str(self._folder),
            size_mb=settings.size_mb,
            disk_bytes=written.disk_bytes if written else None,
            since=(written.began or None) if written else None,
            packets=sent.packets if sent else 0,
            bytes=sent.bytes if sent else 0,
            missed=sent.missed if sent else 0,
            connections_cut=sent.connections_cut if sent else 0,
        )

    def causes(self, others: list[Cause]) -> Iterator[Cause]:
        """`others` are the faults of the chain's programs and links, which are named only once."""
        if self._front and not self._sent and not self._instance.record.unfinished:
            yield Cause.of("capture", FRONT, TOO_OLD, "passes")
        if self._sent and not self._sent.up and not others:
            cure = f"See {self._instance.log(CAPTURE)}"
            found = Diagnosis("the capture's recorder does not answer the front end", cure)
            yield Cause.of("silent", CAPTURE, found, "passes")
        number = self._written.errno if self._written else 0
        if number in (errno.ENOSPC, errno.EDQUOT):
            problem = f"the disk of {self._folder} is full, so nothing is captured"
            found = Diagnosis(problem, "Make room there, or lower the capture's size_mb")
            yield Cause.of("disk_full", CAPTURE, found, "passes")
        elif number:
            problem = f"nothing is captured: {self._folder}: {os.strerror(number)}"
            found = Diagnosis(problem, "The recorder tries again each second")
            yield Cause.of("capture", CAPTURE, found, "passes")

    def warnings(self) -> Iterator[str]:
        if self._written and self._written.short_of_room and not self._written.errno:
            yield (
                f"the disk of {self._folder} is nearly full, so the capture stays below its size. "
                "Make room there"
            )
        if self._sent and self._sent.missed:
            yield (
                f"the capture has missed {self._sent.missed:,} packets. If that goes on, give it "
                "a faster disk, or capture less with `match` or `connection_kb`"
            )
