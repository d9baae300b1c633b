"""New rules on a live chain."""

import socket

import pytest

from appliance.bench import lab
from harness import inspect_step, write_chain
from wires import PORTS, live, until, within

FIRST = 'alert tcp any any -> any any (msg:"first"; flow:established; content:"ONE"; sid:1;)\n'
SECOND = 'reject tcp any any -> any any (msg:"second"; flow:established; content:"TWO"; sid:2;)\n'


def test_a_connection_outlasts_reloads_good_and_bad(tmp_path):
    step = inspect_step(tmp_path, FIRST, workers=2)
    path, rules = write_chain(tmp_path, step, ports=PORTS), tmp_path / "0.rules"
    with lab.network() as network, live(network, path) as chain:
        listener = within(network.server, lambda: socket.create_server((lab.SERVER[4], 0)))
        client = within(
            network.client, lambda: socket.create_connection(listener.getsockname(), 60)
        )
        with listener, client, listener.accept()[0] as server:

            def passes(text):
                client.sendall(text)
                return server.recv(100) == text

            def seen():
                port = client.getsockname()[1]
                found = (each for each in chain.json("alerts") if each["src_port"] == port)
                return {each["alert"]["signature"] for each in found}

            server.settimeout(60)
            rules.write_text("alert nonsense\n")
            assert "none of these rules" in chain.run("reload", path, status=2).stderr
            write_chain(tmp_path, step, ports=PORTS, max_flows=2000)
            assert "only a restart can change" in chain.run("reload", path, status=2).stderr
            write_chain(tmp_path, step, ports=PORTS)
            assert passes(b"ONE" + bytes(20))
            until(lambda: seen() == {"first"})

            rules.write_text(FIRST + "alert nonsense\n" + SECOND)
            assert "0.rules:2: rule left out" in chain.run("reload", path).stderr
            status = chain.status()
            assert (status["state"], status["steps"][0]["rules"]["loaded"]) == ("up", 2)
            assert passes(b"still here")
            with pytest.raises(ConnectionResetError):
                passes(b"TWO")
            until(lambda: seen() == {"first", "second"})
