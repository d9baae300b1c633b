"""The socket between the web UI and its controller."""

import os
import socket

import pytest

from appliance.core import rpc
from appliance.daemon.rpc import server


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
