"""What the host can ask of a guest."""

import os
import subprocess
import time
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agent import bundle
from agent.function import Function
from agent.streams import CHUNK

PROTOCOL = 1
ARCHIVE = Path("/run/bundle.tar")
FLOWS = Path("/run/flows")
RUN_BYTES = 256 << 20
"""The size that init gives /run."""
SMALL_BUNDLE = 16 << 20
LOOK_SECONDS = 0.05
POLL_SECONDS = 1
CLOCK_ERROR_SECONDS = 0.1

Message = dict[str, Any]
Interrupted = Callable[[float], bool]
"""Waits for up to so many seconds. True if the host has said something."""


def _health() -> Message:
    memory = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    spool = os.statvfs("/run")
    return {
        "uptime": int(time.monotonic()),
        "memory_free_mb": int(memory["MemAvailable:"]) >> 10,
        "spool_free_mb": spool.f_bavail * spool.f_frsize >> 20,
        "read_only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
        "makes_room": True,
    }


class Service:
    def __init__(self) -> None:
        self._boot = os.urandom(8).hex()
        self._function: Function | None = None
        self._unpacked: set[Path] = set()
        self._room = SMALL_BUNDLE
        self._clock_errors: list[float] = []

    def answer(self, request: Message, interrupted: Interrupted) -> Message:
        try:
            if request["do"] == "poll":
                reply = self._poll(request, interrupted)
            else:
                reply = getattr(self, f"_do_{request['do']}")(request) or {}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        return {"id": request.get("id")} | reply

    @property
    def _running(self) -> Function:
        if self._function is None:
            raise RuntimeError("no function has been started")
        return self._function

    def _do_hello(self, request: Message) -> Message:
        return {"protocol": PROTOCOL, "boot": self._boot, "started": self._function is not None}

    def _make_room(self, size: int) -> None:
        """For the archive, what it unpacks to, and the files that those replace."""
        if size > self._room:
            options = f"remount,size={RUN_BYTES + 3 * size}"
            subprocess.run(["busybox", "mount", "-o", options, "/run"], check=True)
            self._room = size

    def _do_put(self, request: Message) -> None:
        self._make_room(request.get("size", 0))
        with ARCHIVE.open("ab" if request["offset"] else "wb") as file:
            file.write(a2b_base64(request["data"]))

    def _do_unpack(self, request: Message) -> None:
        self._unpacked = bundle.unpack(ARCHIVE, Path(request["folder"]), self._unpacked)

    def _do_put_flows(self, request: Message) -> None:
        try:
            with FLOWS.open("r+b" if request["offset"] else "wb") as file:
                file.seek(request["offset"])
                file.write(a2b_base64(request["data"]))
        except OSError:
            FLOWS.unlink(missing_ok=True)  # or it would leave no room for the function's log
            raise

    def _do_get_flows(self, request: Message) -> Message:
        with FLOWS.open("rb") as file:
            file.seek(request["offset"])
            return {"data": b2a_base64(file.read(CHUNK), newline=False).decode()}

    def _do_start(self, request: Message) -> None:
        time.clock_settime(time.CLOCK_REALTIME, request["time"])
        if len(os.sched_getaffinity(0)) > 1:  # the last CPU is for the poller alone
            os.sched_setaffinity(0, {0})
        self._function = self._function or Function(Path(request["folder"]))

    def _do_signal(self, request: Message) -> None:
        self._running.signal(request["number"])

    def _do_ask(self, request: Message) -> Message:
        return {"reply": self._running.ask(request["request"])}

    def _follow_clock(self, hosts: float) -> None:
        """A request that was delayed makes the host's clock look slow, so trust the quickest."""
        self._clock_errors.append(hosts - time.time())
        if len(self._clock_errors) == 10:
            if abs(error := max(self._clock_errors)) > CLOCK_ERROR_SECONDS:
                time.clock_settime(time.CLOCK_REALTIME, time.time() + error)
            self._clock_errors.clear()

    def _poll(self, request: Message, interrupted: Interrupted) -> Message:
        self._follow_clock(request["time"])
        function = self._running
        function.tidy()
        deadline = time.monotonic() + POLL_SECONDS
        last = False
        while True:
            status = function.status()
            log = function.log.lines(request["log"], status is not None)
            alerts = function.alerts.lines(request["alerts"], status is not None)
            events = b""
            if function.events and len(alerts) < CHUNK // 2:  # a backlog of alerts goes first
                events = function.events.lines(request["events"], status is not None)
            if log or alerts or events or status is not None or last:
                break
            last = interrupted(LOOK_SECONDS) or time.monotonic() > deadline
        return {
            "log": b2a_base64(log, newline=False).decode(),
            "alerts": b2a_base64(alerts, newline=False).decode(),
            "events": b2a_base64(events, newline=False).decode(),
            "events_lost": function.events.lost if function.events else 0,
            "status": None if log or alerts or events else status,
            "health": _health(),
        }
