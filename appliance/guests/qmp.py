"""Controls a guest's QEMU."""

import os
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

from appliance.guests.wire import PeerError, Wire

CONNECT_SECONDS = 900
"""QEMU says nothing until the switch has connected to every NIC."""

ANSWER_SECONDS = 60


class Monitor:
    def __init__(self, connection: socket.socket) -> None:
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self._pid = struct.unpack("3i", credentials)[0]
        self._wire = Wire(connection)
        self._wire.receive(lambda message: "QMP" in message, CONNECT_SECONDS)
        self._call("qmp_capabilities", CONNECT_SECONDS)

    def _call(self, command: str, seconds: int = ANSWER_SECONDS) -> Any:
        self._wire.send({"execute": command}, seconds)
        reply = self._wire.receive(lambda message: "event" not in message, seconds)
        if "return" not in reply:
            raise PeerError(f"QEMU refused {command}")
        return reply["return"]

    def accelerator(self) -> str:
        return "kvm" if self._call("query-kvm")["enabled"] else "tcg"

    def release(self, cpus: list[int | None]) -> None:
        """Pin the guest's CPUs, and let it run, unless it already does."""
        if self._call("query-status")["status"] != "prelaunch":
            return
        for index, cpu in enumerate(cpus):
            if cpu is None:
                continue
            thread = int(self._call("query-cpus-fast")[index]["thread-id"])
            if not Path(f"/proc/{self._pid}/task/{thread}").exists():
                raise PeerError("QEMU named a thread that is not its own")
            os.sched_setaffinity(thread, {cpu})
        self._call("cont")

    def quit(self) -> None:
        """Returns when QEMU has gone."""
        with suppress(EOFError, PeerError):
            self._call("quit")
            self._wire.receive(lambda _: False, ANSWER_SECONDS)
