"""A real `tandem serve` with a state folder of its own, for the stores' benchmarks."""

import http.client
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from appliance.alerts.log_files import Kind
from appliance.core.errors import TandemError
from appliance.host import commands

PATIENCE_SECONDS = 600
CHAIN = "bench"


class Server:
    def __init__(self, state: Path, port: int) -> None:
        self.state, self._port = state, port
        self._written: Counter[Kind] = Counter()
        users = (sys.executable, "-P", "-m", "appliance", "users")
        self._token = commands.run(*users, "token", "admin", "--state", str(state)).strip()

    def seconds(self, path: str, method: str = "GET", body: str | None = None) -> float:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        started = time.monotonic()
        with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request(method, f"/api/v1{path}", body, headers)
            response = connection.getresponse()
            if (said := response.read()) and response.status != 200:
                raise TandemError(f"{path}: {said!r}")
        return time.monotonic() - started

    def log(self, lines: str, kind: Kind = "alerts", name: str = "step1-worker1.ips") -> None:
        (folder := self.state / kind / CHAIN).mkdir(parents=True, exist_ok=True)
        with (folder / f"{name}.jsonl").open("a") as file:
            file.write(lines)
        self._written[kind] += lines.count("\n")

    def catch_up(self, kind: Kind = "alerts", but: int = 0) -> None:
        """Until the store has all that was logged, or all but so many."""
        deadline, query = time.monotonic() + PATIENCE_SECONDS, f"SELECT max(id) FROM {kind}"
        with closing(sqlite3.connect(f"file:{self.state}/web/{kind}.db?mode=ro", uri=True)) as db:
            while not 0 <= self._written[kind] - (db.execute(query).fetchone()[0] or 0) <= but:
                if time.monotonic() > deadline:
                    raise TandemError(f"the store of {kind} did not store each one once")
                time.sleep(0.05)


@contextmanager
def serving() -> Iterator[Server]:
    with tempfile.TemporaryDirectory(prefix="tandem-", dir="/var/tmp") as scratch:
        command = [sys.executable, "-P", "-m", "appliance", "serve", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(
            [*command, "--state", f"{scratch}/state"],
            env=os.environ | {"TANDEM_RUN_DIR": f"{scratch}/run"},
            stdout=subprocess.PIPE,
            text=True,
        ) as child:
            try:
                if not (child.stdout and (port := re.search(r":(\d+)$", child.stdout.readline()))):
                    raise TandemError("`tandem serve` did not start")
                yield Server(Path(scratch, "state"), int(port[1]))
            finally:
                child.terminate()
