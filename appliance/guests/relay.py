"""Stands on the host for a function that is in a guest: python -m appliance.guests.relay SPEC

It has the function's log, alerts, events, control socket, SIGTERM and exit status. It lasts for one
connection to one guest, and is unprivileged before it reads a byte from that. Packets do not pass
through it, and a new relay takes up a running guest where the last one stopped.
"""

import json
import logging
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from appliance.core import log
from appliance.guests import untrusted, wire
from appliance.guests.agent import Agent
from appliance.guests.qmp import Monitor
from appliance.guests.sinks import Log, Streams
from appliance.guests.spec import Guest
from appliance.guests.wire import PeerError, Wire
from appliance.host import privileges

PATIENCE_SECONDS = {"kvm": 60, "tcg": 600}
"""For a guest to boot, and for each answer."""

REQUEST_MAX = 96 << 10
REPLY_MAX = 1 << 20

_GIVEN_UP = (ConnectionError, TimeoutError)
"""A client need not wait for its answer."""

_logger = logging.getLogger(__name__)
"""Its lines go among the function's own, and the last few are shown if that fails to start."""


def _connect(path: Path) -> socket.socket:
    while True:
        connection = socket.socket(socket.AF_UNIX)
        if connection.connect_ex(str(path)) == 0:
            return connection
        connection.close()
        time.sleep(0.05)


class Relay:
    def __init__(
        self, guest: Guest, agent: Agent, streams: Streams, control: socket.socket
    ) -> None:
        self._guest = guest
        self._agent = agent
        self._streams = streams
        self._control = control
        self._serving = log.Recurring(_logger, "The relay could not answer a request")
        self.facts: dict[str, Any] = {}
        """The answer to the command `guest`."""

    def run(self, bundle: BinaryIO, flows: BinaryIO | None) -> int:
        """Returns the function's exit status. `flows` is a front end's file of saved flows."""
        hello = self._agent.hello()
        self._streams.resume(hello.boot)
        if not hello.started:
            self._agent.deliver(bundle, self._guest.inside)
            if flows:
                self._hand_flows_in(flows)
            self._agent.start(self._guest.inside)
        bundle.close()
        self._control.listen()
        signals, raised = socket.socketpair()
        raised.setblocking(False)
        signal.set_wakeup_fd(raised.fileno())
        signal.signal(signal.SIGTERM, lambda *_: None)
        while (status := self._poll([signals, self._control])) is None:
            ready = select.select([signals, self._control], [], [], 0)[0]
            if signals in ready:
                self._agent.signal(signals.recv(1)[0])
            if self._control in ready:
                self._accept()
        if flows and status == 0:
            self._take_flows_out(flows)
        return status

    def _accept(self) -> None:
        try:
            with self._control.accept()[0] as client, suppress(*_GIVEN_UP):
                self._serve(client)
        except OSError as error:
            self._serving.failed(error)

    def _hand_flows_in(self, flows: BinaryIO) -> None:
        """Only once: they would be out of date for the guest's next boot."""
        try:
            self._agent.put_flows(flows)
        except PeerError as error:
            _logger.warning("The guest starts without the saved flows, because %s", error)
        flows.truncate(0)

    def _take_flows_out(self, flows: BinaryIO) -> None:
        try:
            self._agent.get_flows(flows, self._guest.flows_bytes)
        except PeerError as error:
            _logger.warning("The guest's flows are not saved, because %s", error)
            flows.truncate(0)

    def _poll(self, urgent: list[socket.socket]) -> int | None:
        watched = self._agent.wire.meanwhile

        def forget() -> None:
            for each in urgent:
                watched.pop(each, None)

        def hurry() -> None:
            forget()
            self._agent.nudge()

        watched |= dict.fromkeys(urgent, hurry)
        position = self._streams.position
        reply, output, alerts, events = self._agent.poll(
            position.log, position.alerts, position.events
        )
        forget()
        self._streams.store(output, alerts)
        self._streams.store_events(events, reply.events_lost)
        self.facts |= reply.health.model_dump() | {"alerts_refused": position.refused}
        return reply.status

    def _serve(self, client: socket.socket) -> None:
        """The client is the controller, and is trusted."""
        client.settimeout(1)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, REPLY_MAX)
        text, files, _, _ = socket.recv_fds(client, REQUEST_MAX, 1)
        request = wire.parse(text) or {}
        command = request.get("command")
        reply: dict[str, Any] | None = None
        if command == "guest":
            reply = self.facts
        elif command == "reload":
            with os.fdopen(files[0], "rb") as bundle:
                self._agent.deliver(bundle, self._guest.inside)
            self._agent.signal(request["signal"])
            reply = {}
        elif command and (answer := self._agent.ask(text.decode())):
            reply = untrusted.reply(answer, command, is_front=self._guest.alerts is None)
        if reply is not None:
            client.send(json.dumps(reply).encode())


def _copy_console(console: socket.socket, copy: Log, link: Wire) -> None:
    data = b""
    with suppress(BlockingIOError, ConnectionError):  # the guest has ended
        data = console.recv(1 << 16, socket.MSG_DONTWAIT)
    copy.write(data)
    if not data:
        link.meanwhile.pop(console, None)


def _open_flows(guest: Guest) -> BinaryIO | None:
    if not guest.flows_bytes:
        return None
    file = os.open(guest.file("flows"), os.O_RDWR | os.O_CREAT, 0o600)
    return os.fdopen(file, "r+b", buffering=0)


def main(spec: Path) -> int:
    guest = Guest.model_validate_json(spec.read_bytes())
    streams = Streams(
        guest.file("position"), guest.file("log"), guest.alerts, guest.events, guest.event_types
    )
    console_log = Log(guest.file("console.log"))
    control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    guest.file("ctl").unlink(missing_ok=True)
    control.bind(str(guest.file("ctl")))
    qmp, console, port = (_connect(guest.file(name)) for name in ("qmp", "serial", "agent"))
    link = Wire(port)
    link.meanwhile[console] = lambda: _copy_console(console, console_log, link)
    relay = Relay(guest, Agent(link, PATIENCE_SECONDS[guest.accelerator]), streams, control)
    monitor, status = None, 1
    try:
        monitor = Monitor(qmp)
        relay.facts["accelerator"] = monitor.accelerator()
        os.chown(guest.file("nics"), 0, -1)
        monitor.release(guest.cpus)
        bundle = guest.file("tar").open("rb")
        flows = _open_flows(guest)
        privileges.drop([])
        status = relay.run(bundle, flows)
    except EOFError:
        _copy_console(console, console_log, link)
        _logger.error("The guest has ended. Its console is in %s", guest.file("console.log"))
    except PeerError as error:
        _logger.error("The guest is shut down, because %s", error)
    # Any other failure is this relay's own, and leaves the guest to go on carrying traffic.
    if monitor:
        monitor.quit()
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    log.start()
    sys.exit(main(Path(sys.argv[1])))
