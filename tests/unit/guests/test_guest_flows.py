"""How saved flows go into a guest and come out, between the real relay's side and the agent."""

import importlib
import io
import random
import socket
import threading

import pytest

from appliance.guests.agent import CHUNK, Agent
from appliance.guests.wire import PeerError, Wire
from harness import REPOSITORY


@pytest.fixture
def agent(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "vm-images/guest")
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # the folder goes into the images
    monkeypatch.setattr("agent.service.FLOWS", tmp_path / "flows")
    main = importlib.import_module("agent.__main__")
    ours, theirs = socket.socketpair()
    guest = threading.Thread(target=main.serve, args=(theirs.fileno(), main.Service()))
    guest.start()
    with theirs:
        with ours:
            yield Agent(Wire(ours), 60)
        guest.join()


@pytest.mark.parametrize("size", [2 * CHUNK, 2 * CHUNK + 1])
def test_they_arrive_whole_and_the_host_takes_no_more_than_a_table_holds(agent, size):
    content = random.Random(1).randbytes(size)
    agent.put_flows(io.BytesIO(content))
    agent.get_flows(taken := io.BytesIO(), size)
    assert taken.getvalue() == content
    with pytest.raises(PeerError, match="more flows than its table holds"):
        agent.get_flows(taken := io.BytesIO(), size - 1)
    assert len(taken.getvalue()) < size
