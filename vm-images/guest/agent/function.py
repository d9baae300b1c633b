"""The one program that a guest is for."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from agent.events import Events
from agent.streams import Stream, release

ANSWER_SECONDS = 8
REPLY_MAX = 1 << 20
SPOOL = [sys.executable, "-S", "-m", "appliance.alerts.spool"]


class Function:
    def __init__(self, folder: Path) -> None:
        invocation = json.loads((folder / "job.json").read_text())
        self._control = invocation["control"]
        self._spool = Path(invocation["spool"]) if invocation["spool"] else None
        self.log, self.alerts = Stream(folder / "log"), Stream(Path(invocation["alerts"]))
        self.events = Events(Path(invocation["events"])) if invocation.get("events") else None
        if self.events:
            self.events.keep_bounded()
        with (folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                invocation["command"],
                env=invocation["environment"],
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._converter = self._spool and subprocess.Popen(
            [*SPOOL, self._spool], env=invocation["environment"]
        )
        os.environ["TZ"] = invocation["environment"]["TZ"]

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def status(self) -> int | None:
        """Its exit status, once it has ended and all of its alerts are in their stream."""
        if self._converter and self._converter.poll() is not None:
            self._process.terminate()  # or it would go on with nobody to hear its alerts
        status = self._process.poll()
        if self._converter and status is not None:
            self._converter.terminate()
            self._converter.wait()
            self._converter = None
            finish = [*SPOOL, "--finish", str(self._spool)]
            if subprocess.run(finish).returncode != 0:
                self._process.returncode = status = status or 1
        return status

    def tidy(self) -> None:
        """Give back the memory of what has been converted."""
        with suppress(OSError, ValueError):  # nothing is converted yet, or its file has gone
            if self._spool:
                name, offset = json.loads((self._spool / "position.json").read_text())
                release(self._spool / name, offset)

    def ask(self, request: str) -> str | None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            connection.settimeout(ANSWER_SECONDS)
            try:
                connection.connect(self._control)
                connection.send(request.encode())
                return connection.recv(REPLY_MAX).decode()
            except (OSError, ValueError):
                return None
