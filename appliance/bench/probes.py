"""Steady UDP flows that a server echoes, for timing an outage and counting what it loses."""

import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from appliance.bench import lab

FLOWS = 24
INTERVAL_SECONDS = 0.01
"""Between two packets of one flow."""
PORT = 7
SETTLE_SECONDS = 1
SECONDS_MAX = 600


@dataclass
class Outcome:
    sent: int = 0
    echoed: int = 0
    longest_gap: float = 0
    """The seconds for which any one flow got no echo."""

    @property
    def lost(self) -> int:
        return self.sent - self.echoed


def _run(
    clients: list[socket.socket], server: socket.socket, stop: threading.Event, outcome: Outcome
) -> None:
    due = began = time.monotonic()
    heard, ends = dict.fromkeys(clients, began), began + SECONDS_MAX
    while (now := time.monotonic()) < ends + SETTLE_SECONDS:
        if stop.is_set():
            ends = min(ends, now)
        if due <= now < ends:
            due = now + INTERVAL_SECONDS
            for client in clients:
                client.send(bytes(18))
            outcome.sent += len(clients)
        for ready in select.select([server, *clients], [], [], INTERVAL_SECONDS / 4)[0]:
            data, sender = ready.recvfrom(64)
            if ready is server:
                server.sendto(data, sender)
                continue
            outcome.echoed += 1
            outcome.longest_gap = max(outcome.longest_gap, time.monotonic() - heard[ready])
            heard[ready] = time.monotonic()
    outcome.longest_gap = max(outcome.longest_gap, ends - min(heard.values()))


@contextmanager
def flowing(client: str, server: str) -> Iterator[Outcome]:
    """Between two network namespaces. The outcome is complete after the block."""
    outcome, stop = Outcome(), threading.Event()
    with ExitStack() as stack:
        echoing, *clients = (
            stack.enter_context(lab.socket_in(namespace, socket.SOCK_DGRAM))
            for namespace in (server, *[client] * FLOWS)
        )
        echoing.bind((lab.SERVER[4], PORT))
        for each in clients:
            each.connect((lab.SERVER[4], PORT))
        thread = threading.Thread(target=_run, args=(clients, echoing, stop, outcome))
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        time.sleep(SETTLE_SECONDS)
        yield outcome
        time.sleep(SETTLE_SECONDS)
