"""Pollers sleep until they are woken, nap under load, or spin. These count, and time nothing."""

import os
import signal
import time
from pathlib import Path

import pytest

from appliance.bench import lab, traffic
from appliance.host import commands, topology
from harness import write_chain
from packets import CLIENT, SERVER, Flow
from wakeups import all_grow, interrupts, kicks, poller_of, sleeps
from wires import PORTS, Wire, live, until

FIREWALL = {"firewall": {}}
"""Alone, it has no worker, whose heartbeats would wake the pollers too."""

needs_two_cores = pytest.mark.skipif(
    len({topology.read().core_of[cpu] for cpu in os.sched_getaffinity(0)}) < 2,
    reason="it needs two physical cores",
)


@pytest.fixture(scope="module")
def network():
    with lab.network(addressed=False) as found:
        yield found


def round_trip(network, flows=1):
    near, far = Wire(network.client), Wire(network.server)
    for flow in (Flow(client_port=40000 + n) for n in range(flows)):
        for sender, receiver, side in ((near, far, CLIENT), (far, near, SERVER)):
            frame = bytes(flow.udp(side, b"x" * 30))
            sender.send([frame])
            assert receiver.receive(1) == [frame]
    near.socket.close()
    far.socket.close()


def sleeps_a_second(thread):
    """A busy host can only make them fewer."""
    began, before = time.monotonic(), sleeps(thread)
    time.sleep(0.5)
    return (sleeps(thread) - before) / (time.monotonic() - began)


@pytest.mark.parametrize("front_cores", [1, 2])
def test_lone_packets_wake_an_idle_chain(network, tmp_path, front_cores):
    path = write_chain(tmp_path, FIREWALL, ports=PORTS, max_flows=1024, front_cores=front_cores)
    with live(network, path) as chain:
        switch = chain.pid("switch")
        until(lambda: len(kicks(switch)) == 3 * front_cores)

        def wakeups():
            round_trip(network, flows=24)  # some for each shard's queues
            return [*interrupts(chain), *sorted(kicks(switch).values())[front_cores:]]

        all_grow(wakeups)
        assert chain.status()["latency"] == "normal"
        assert chain.status()["sleep"]["yields"] == 0
        # A socket whose link has gone down is readable, and must not keep the switch awake.
        commands.run("ip", "-n", network.middle, "link", "set", "inside", "down")
        for thread in (poller_of(switch), Path(f"/proc/{chain.pid('front')}")):
            until(lambda thread=thread: 0 < sleeps_a_second(thread) < 300)  # naps: 900 or more
        commands.run("ip", "-n", network.middle, "link", "set", "inside", "up")


@needs_two_cores
def test_functions_share_the_switchs_cpu_until_a_queue_stands(tmp_path):
    with traffic.udp(on_dpdk=True, flows=10) as wires:
        ports = {side: f"vhost-user:{wires.sockets[side]}" for side in traffic.SIDES}
        path = write_chain(tmp_path, {"inspect": {"rules": []}}, ports=ports, max_flows=1024)
        with live(wires.network, path) as chain:
            worker = chain.status()["steps"][0]["workers"][0]["name"]

            def share_one_cpu():
                switch = os.sched_getaffinity(int(poller_of(chain.pid("switch")).name))
                threads = Path(f"/proc/{chain.pid(worker)}/task").iterdir()
                return (
                    len(switch) == 1
                    and switch == os.sched_getaffinity(chain.pid("front"))
                    and switch in (os.sched_getaffinity(int(each.name)) for each in threads)
                )

            def departures():
                wires.send(20_000, 10)
                status = chain.status()
                engine = status["steps"][0]["workers"][0]["engine"]
                return [each["sleep"]["departures"] for each in (status, engine)]

            until(share_one_cpu)
            all_grow(departures)
            until(share_one_cpu)


def test_dense_traffic_sends_few_interrupts(tmp_path):
    packets = 50_000
    with traffic.udp(on_dpdk=True, flows=10) as wires:
        ports = {side: f"vhost-user:{wires.sockets[side]}" for side in traffic.SIDES}
        path = write_chain(tmp_path, FIREWALL, ports=ports, max_flows=1024)
        with live(wires.network, path) as chain:
            until(lambda: wires.send(32, 1))
            wires.order(packets, 10, 200_000)
            assert 0 < sum(kicks(chain.pid("switch")).values()) < packets / 2
            assert 0 < chain.status()["sleep"]["interrupts"] < packets / 2


def naps_of_switch(chain, private_folders):
    """The longest that it may take."""
    database = f"--db=unix:{private_folders}/run/{chain.name}/switch/db.sock"
    setting = ("get", "Open_vSwitch", ".", "other_config:pmd-maxsleep")
    return int(commands.run("ovs-vsctl", database, *setting).strip('"\n'))


@needs_two_cores
def test_a_low_latency_switch_has_its_core_through_edits_and_restarts(
    network, tmp_path, private_folders
):
    settings = {"ports": PORTS, "max_flows": 1024, "latency": "low"}
    path = write_chain(tmp_path, FIREWALL, **settings)
    with live(network, path) as chain:
        chain.run("reload", write_chain(tmp_path, FIREWALL, {"record": {}}, **settings))
        switch = chain.pid("switch")
        os.kill(switch, signal.SIGKILL)
        until(lambda: chain.pid("switch") != switch)
        until(lambda: chain.status()["state"] == "up")
        all_grow(lambda: interrupts(chain))

        status, switch = chain.status(), chain.pid("switch")
        assert naps_of_switch(chain, private_folders) == 0
        assert kicks(switch) == {}
        [cpu] = os.sched_getaffinity(int(poller_of(switch).name))
        for name in ("front", status["steps"][1]["workers"][0]["name"], "switch"):
            assert cpu not in os.sched_getaffinity(chain.pid(name))
        assert status["latency"] == "low"
        assert status["sleep"]["yields"] > 0
        assert "low latency" in chain.run("status").stdout

        normal = write_chain(tmp_path, FIREWALL, **settings | {"latency": "normal"})
        refusal = chain.run("reload", normal, status=2).stderr
        assert "latency: only a restart can change this" in refusal


@needs_two_cores
def test_pinned_pollers_with_cores_of_their_own_spin(network, tmp_path, private_folders):
    cpus = list({topology.read().core_of[cpu]: cpu for cpu in os.sched_getaffinity(0)}.values())
    path = write_chain(tmp_path, FIREWALL, ports=PORTS, max_flows=1024, cpus=cpus[:2])
    with live(network, path) as chain:
        round_trip(network)
        assert naps_of_switch(chain, private_folders) == 0
        never = dict.fromkeys(("naps", "yields", "waits", "interrupts"), 0)
        assert chain.status()["sleep"] == {"mode": "spins"} | never
