"""Stored sets on a live chain, under a connection that never rests."""

import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import harness
from appliance.alerts import eve
from appliance.bench import lab
from appliance.core import paths
from appliance.rules import sets
from appliance.service import rollout, watching
from harness import frozen, write_chain
from wires import PORTS, live, until, within

pytestmark = pytest.mark.usefixtures("own_state")
WORKER = "step1-worker1"


def rule(number):
    return f'alert udp any any -> any any (content:"mark-{number}."; sid:{number};)'.encode()


@contextmanager
def steady_connection(network):
    listener = within(network.server, lambda: socket.create_server((lab.SERVER[4], 0)))
    client = within(network.client, lambda: socket.create_connection(listener.getsockname(), 120))
    done = threading.Event()

    def transfer(server):
        chance, rounds = random.Random(1), 0
        with server, server.makefile("rb") as stream:
            server.settimeout(120)
            while not done.wait(0.005):
                client.sendall(data := chance.randbytes(3000))
                assert stream.read(len(data)) == data
                rounds += 1
        return rounds

    with listener, client, ThreadPoolExecutor(1) as thread:
        running = thread.submit(transfer, listener.accept()[0])
        try:
            yield
        finally:
            done.set()
        assert running.result() > 20


@pytest.fixture(params=["suricata", "snort"])
def chain(request, tmp_path):
    harness.require(request.param)
    sets.write_local("mine", rule(100))
    # Without a limit, the engine stays in the connection's path.
    options = {"stream.reassembly.depth": 0} if request.param == "suricata" else {}
    step = {"inspect": {"engine": request.param, "rules": ["mine"], "options": options}}
    with lab.network() as network, live(network, write_chain(tmp_path, step, ports=PORTS)) as made:
        yield made


def fires(chain, number):
    with within(chain.network.client, lambda: socket.socket(type=socket.SOCK_DGRAM)) as sender:
        sender.sendto(f"mark-{number}.".encode(), (lab.SERVER[4], 9))
    folder = paths.alerts_dir() / "test"
    return until(lambda: any(e["alert"]["signature_id"] == number for e in eve.every(folder)))


def running():
    [status] = watching.status("test")
    return status.steps[0].workers[0].rules.sets["mine"], status.unapplied


def test_twenty_reloads_break_no_connection_and_each_takes_effect(chain):
    with steady_connection(chain.network):
        for number in range(1, 21):
            sets.write_local("mine", rule(number))
            assert running() == (number, [f"version {number + 1} of mine"])
            assert rollout.apply("mine").failed == {}
            assert running() == (number + 1, [])
            assert fires(chain, number)

        sets.write_local("mine", b"alert udp any any -> any any (colour:red; sid:1;)")
        assert "local:1: rule left out" in chain.run("rules", "apply", "mine", status=1).stderr
        shown = chain.run("status").stdout
        assert "not applied: version 22 of mine" in shown
        assert "mine version 21" in shown
        sets.write_local("mine", rule(50))
        sets.write_local("mine", rule(51))
        chain.run("rules", "rollback", "mine")
        assert running() == (25, [])
        assert fires(chain, 50)
    status = chain.status()
    assert (chain.dropped(), status["steps"][0]["bypassed"]) == ({}, 0)
    assert not any(each["restarts"] for each in status["processes"])


def test_a_reload_that_hangs_is_noticed_and_undone(chain):
    sets.write_local("mine", rule(1))
    with frozen(chain.pid(WORKER)):
        error = chain.run("rules", "apply", "mine", "--timeout", 0.5, status=1).stderr
        assert f"{WORKER} has not finished its reload" in error
        assert any("hangs" in each for each in chain.status()["problems"])
        assert "still in an earlier reload" in rollout.apply("mine").failed["test"]
    until(lambda: chain.status()["state"] == "up")
    assert running() == (1, ["version 2 of mine"])
    assert fires(chain, 100)
