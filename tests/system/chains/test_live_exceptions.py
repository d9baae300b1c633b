"""A real client gets an exception, and loses it again, while its chain runs."""

import socket

import pytest

import harness
from appliance.bench import lab
from appliance.host import commands
from harness import write_chain
from wires import PORTS, live, until, within

RULES = """
reject tcp $HOME_NET any -> any any (msg:"one"; flow:established; content:"ONE"; sid:1;)
reject tcp any any -> any any (msg:"two"; flow:established; content:"TWO"; sid:2;)
"""
NEIGHBOUR = "10.99.0.3"


def connect(network, source):
    server = (lab.SERVER[4], 0)
    with within(network.server, lambda: socket.create_server(server)) as listener:
        ends = (listener.getsockname(), 60, (source, 0))
        client = within(network.client, lambda: socket.create_connection(*ends))
        accepted = listener.accept()[0]
    accepted.settimeout(60)
    return client, accepted


def arrives(connection, word):
    client, accepted = connection
    with client, accepted:
        client.sendall(word)
        try:
            return accepted.recv(100) == word
        except ConnectionResetError:
            return False


@pytest.mark.usefixtures("own_state")
@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_an_exception_comes_and_goes_without_a_restart(tmp_path, engine):
    harness.require(engine)
    (tmp_path / "own.rules").write_text(RULES)
    harness.tandem("rules", "local", "set", tmp_path / "own.rules")
    step = {"engine": engine, "rules": ["set"], "on_match": [{"sids": 1, "block": "client"}]}
    path, client = write_chain(tmp_path, {"inspect": step}, ports=PORTS), lab.CLIENT[4]
    with lab.network() as network, live(network, path) as chain:
        commands.run("ip", "-n", network.client, "address", "add", f"{NEIGHBOUR}/24", "dev", "wire")
        worker, earlier = chain.pid("step1-worker1"), connect(network, client)

        def blocked(address):
            return address in chain.run("blocks").stdout

        chain.run("rules", "except", "set", 1, "--ip", client, "--comment", "the scanner")
        chain.run("rules", "apply", "set")
        assert arrives(earlier, b"ONE")
        assert arrives(connect(network, client), b"ONE")
        assert not arrives(connect(network, client), b"TWO")
        assert not arrives(connect(network, NEIGHBOUR), b"ONE")
        until(lambda: blocked(NEIGHBOUR))
        assert not blocked(client)

        chain.run("rules", "remove", "set", "exception", 1)
        chain.run("rules", "apply", "set")
        assert not arrives(connect(network, client), b"ONE")
        said = chain.run("rules", "except", "set", 1, "--ip", "192.0.2.1", "--track", "by_src")
        assert "in step 1 of test, the exceptions to 1:1 have no effect" in said.stdout
        assert chain.pid("step1-worker1") == worker
