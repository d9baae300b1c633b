"""Real clients behind a firewall that starts small, and is edited up to the limits."""

import socket

import pytest

from appliance.bench import lab
from harness import require, write_chain
from large_firewalls import CLOSED_PORT, largest
from wires import PORTS, live, within

OPEN_PORT = 80
FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}


def client(network, version, kind, port):
    made = within(network.client, lambda: socket.socket(FAMILIES[version], kind))
    made.settimeout(30)
    try:
        made.connect((lab.SERVER[version], port))
    except OSError:
        made.close()
        raise
    return made


def listener(network, port):
    return within(
        network.server,
        lambda: socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True),
    )


@pytest.mark.parametrize("front", ["builtin", "fastclick"])
def test_a_small_firewall_grows_to_the_limits_and_rejects(tmp_path, front):
    require(front)

    def write(*steps):
        return write_chain(tmp_path, *steps, ports=PORTS, front=front, max_flows=4096)

    with (
        lab.network() as network,
        live(network, write({"firewall": {}})) as chain,
        listener(network, OPEN_PORT) as server,
        listener(network, CLOSED_PORT),
        within(network.server, lambda: socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)) as silent,
        client(network, 4, socket.SOCK_STREAM, OPEN_PORT) as kept,
        client(network, 4, socket.SOCK_STREAM, CLOSED_PORT) as cut,
    ):
        silent.bind(("", CLOSED_PORT))
        step = largest()
        chain.run("reload", write(step))

        kept.send(b"still here")
        with server.accept()[0] as other_end:
            assert other_end.recv(99) == b"still here"
        cut.send(b"x")
        with pytest.raises(ConnectionResetError):
            cut.recv(1)
        for version in FAMILIES:
            with pytest.raises(ConnectionRefusedError):
                client(network, version, socket.SOCK_STREAM, CLOSED_PORT)
            with client(network, version, socket.SOCK_DGRAM, CLOSED_PORT) as asker:
                asker.send(b"x")
                with pytest.raises(ConnectionRefusedError):
                    asker.recv(1)

        step["firewall"]["rules"][-1] += ", reworded"
        step["firewall"]["rules"][0] = "deny gre"
        chain.run("reload", write(step))
        [status] = chain.status()["steps"]
        assert status["rule_hits"][-1] == status["rejects_sent"] >= 5
        assert status["rule_comments"] == {"5000": "the last of many, reworded"}
