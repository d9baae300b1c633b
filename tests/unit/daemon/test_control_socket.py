"""The socket between the web UI and its controller."""

import os
import socket

import pytest
from pydantic import Field

from appliance.core import rpc
from appliance.core.models import Model, Omitted
from appliance.daemon.rpc import registry, server


@pytest.mark.parametrize("sent", [b"", b" ", b' {"operation": "sta'])
def test_a_request_that_is_cut_short_is_no_fault(sent, monkeypatch, capfd):
    monkeypatch.setenv(rpc.VARIABLE, "")
    server.start()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("\0" + os.environ[rpc.VARIABLE])
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
        reply, _ = rpc.receive(connection, -1)
    assert reply == {"error": "the request is cut short, or is not JSON", "kind": "BadInputError"}
    assert capfd.readouterr().err == ""


class Answer(Model):
    first: int = Field(alias="from")
    stays: str | None = None
    goes: Omitted[str] = None


def test_models_cross_it_without_the_keys_that_they_omit(monkeypatch):
    answers = [Answer(first=1), Answer(first=2, goes="caf\udce9")]
    monkeypatch.setitem(registry.QUICK, "answers", lambda: answers)
    monkeypatch.setenv(rpc.VARIABLE, "")
    server.start()
    assert rpc.Client().call("answers") == [
        {"from": 1, "stays": None},
        {"from": 2, "stays": None, "goes": "caf\udce9"},
    ]
