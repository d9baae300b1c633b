"""A libFuzzer target, through Atheris. An input is what a guest says, on any of its channels."""

import json
import socket
import sys
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["appliance.guests"]):
    from appliance.guests import untrusted, wire
    from appliance.guests.agent import Agent

from appliance.alerts import eve


class Echoing(wire.Wire):
    """Takes any message for the answer, since a fuzzer cannot guess a request's ID."""

    def receive(self, wanted, seconds):
        return super().receive(lambda _: True, seconds)


def ask_agent(data, call):
    near, far = socket.socketpair()
    with near, far, suppress(wire.PeerError, EOFError):
        far.sendall(data + b"\n")
        far.shutdown(socket.SHUT_WR)
        call(Agent(Echoing(near), 5))


def one_input(data):
    for call in (Agent.hello, lambda agent: agent.ask("{}"), lambda agent: agent.poll(0, 0)):
        ask_agent(data, call)
    for command in ("status", "flows", "blocks", "edit"):
        json.dumps(untrusted.reply(data.decode(errors="replace"), command, True), allow_nan=False)
    kept, refused = untrusted.alerts(data)
    assert kept.count(b"\n") + refused == len([line for line in data.split(b"\n") if line])
    assert len(list(eve.parse(Path("log"), kept.splitlines()))) == kept.count(b"\n")
    kept, refused = untrusted.events(data, ["dns"])
    assert kept.count(b"\n") + refused == len([line for line in data.split(b"\n") if line])
    assert not list(eve.parse(Path("log"), kept.splitlines()))
    assert b"\x1b" not in untrusted.text(data)


atheris.Setup(sys.argv, one_input)
atheris.Fuzz()
