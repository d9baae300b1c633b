"""HTTP connections that stay open and keep asking, for showing that a failover loses none.

python -m appliance.bench.long_connections serve ADDRESS
python -m appliance.bench.long_connections ask ADDRESS COUNT

Each end takes one command a line, answers each with a line of JSON, and stops with its input.
"""

import asyncio
import json
import random
import resource
import subprocess
import sys
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from appliance.bench.lab import Lab
from appliance.core.errors import TandemError

MARKED = b"/tandem-test-block"
"""The starter rules drop it."""
BODY = random.Random(0).randbytes(2000)
REQUESTS_A_SECOND = 100
"""Of all connections together."""
PATIENCE_SECONDS = 120

_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY)


async def _commands() -> AsyncIterator[list[str]]:
    while line := await asyncio.to_thread(sys.stdin.readline):
        yield line.split()


def _say(reply: object) -> None:
    print(json.dumps(reply), flush=True)


async def _serve(address: str) -> None:
    counts = Counter({"marked": 0})

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while True:
                path = (await reader.readuntil(b"\r\n\r\n")).split()[1]
                counts["plain" if path == b"/page" else "marked"] += 1
                writer.write(_ANSWER)

    await asyncio.start_server(answer, address, 80, backlog=4096)
    async for _ in _commands():
        _say(counts)


class _Connection:
    def __init__(self) -> None:
        self.answers = 0
        self.failure = ""
        self.last_path: bytes | None = None
        """It asks for this next, and then only waits."""

    async def run(self, address: str, pause: float) -> None:
        try:
            await asyncio.sleep(random.uniform(0, pause))
            async with asyncio.timeout(PATIENCE_SECONDS):
                reader, writer = await asyncio.open_connection(address, 80)
            while True:
                path = self.last_path or b"/page"
                writer.write(b"GET %b HTTP/1.1\r\nHost: lab\r\n\r\n" % path)
                async with asyncio.timeout(None if path == self.last_path else PATIENCE_SECONDS):
                    if await reader.readexactly(len(_ANSWER)) != _ANSWER:
                        raise OSError("the answer is damaged")
                self.answers += 1
                await asyncio.sleep(pause)
        except (OSError, asyncio.IncompleteReadError) as error:
            self.failure = repr(error)


async def _ask(address: str, count: int) -> None:
    innocent: list[_Connection] = []
    tasks = []

    def open_more(more: int) -> None:
        for connection in (_Connection() for _ in range(more)):
            innocent.append(connection)
            tasks.append(asyncio.create_task(connection.run(address, count / REQUESTS_A_SECOND)))

    open_more(count)
    async for command, *words in _commands():
        if command == "open":
            open_more(int(words[0]))
        elif command == "mark":
            for _ in range(int(words[0])):
                innocent.pop(0).last_path = words[1].encode()
        elif command == "round":
            for connection, before in [(each, each.answers) for each in innocent]:
                while connection.answers == before and not connection.failure:
                    await asyncio.sleep(0.05)
        failures = Counter(each.failure for each in innocent if each.failure)
        _say({"open": len(innocent) - failures.total(), "failures": failures})


@dataclass(frozen=True)
class Round:
    open: int
    failures: dict[str, int]
    marked_delivered: int


@dataclass(frozen=True)
class Connections:
    client: subprocess.Popen[str]
    server: subprocess.Popen[str]

    def open(self, count: int) -> None:
        _command(self.client, f"open {count}")

    def mark(self, count: int, path: bytes = MARKED) -> None:
        """The oldest that are still innocent ask for this, and keep sending it."""
        _command(self.client, f"mark {count} {path.decode()}")

    def round(self) -> Round:
        """Returns once each innocent connection has had one more answer, or has failed."""
        asked = _command(self.client, "round")
        return Round(asked["open"], asked["failures"], _command(self.server, "count")["marked"])


def _command(end: subprocess.Popen[str], line: str) -> dict[str, Any]:
    assert end.stdin and end.stdout
    print(line, file=end.stdin, flush=True)
    if not (reply := end.stdout.readline()):
        raise TandemError("an end of the connections has died")
    return dict(json.loads(reply))


@contextmanager
def _end(namespace: str, *arguments: object) -> Iterator[subprocess.Popen[str]]:
    command = Lab.within(namespace, sys.executable, "-P", "-m", __name__, *arguments)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as end:
        try:
            yield end
        finally:
            end.kill()


@contextmanager
def between(client: str, server: str, address: str, count: int) -> Iterator[Connections]:
    """From one network namespace to the server with this address in another."""
    with _end(server, "serve", address) as serving:
        _command(serving, "count")
        with _end(client, "ask", address, count) as asking:
            yield Connections(asking, serving)


if __name__ == "__main__":
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    role, server_address, *rest = sys.argv[1:]
    asyncio.run(_serve(server_address) if role == "serve" else _ask(server_address, int(rest[0])))
