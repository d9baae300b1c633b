"""Several pollers and queues on each kind of port, and the stage that cannot keep up."""

import os
from contextlib import contextmanager
from threading import Event, Thread

import pytest

from appliance.bench import lab
from appliance.host import commands
from appliance.service import watching
from harness import inspect_step, write_chain
from offloading import RULES, offloading
from packets import CLIENT, SERVER, Flow
from ports_lab import Chain, ip, plug
from queues import (
    FLOWS,
    ROUNDS,
    passes_fragments,
    passes_in_order,
    pollers_of_queues,
    received_by_pollers,
)
from vhost_hosts import vhost_hosts
from wires import PORTS, Wire, live, spinning, until

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")

CORES = {"switch_cores": 2, "front_cores": 2}
FIREWALL = {"firewall": {"default": "allow"}}
SLOW_PORT = 9999
SLOW_RULES = "".join(
    f'alert udp any any -> any {SLOW_PORT} (msg:"slow"; pcre:"/^(a|aa)+[0-{n % 9}]/"; sid:{n};)\n'
    for n in range(1, 200)
)


def both_ways(network):
    inside, outside = Wire(network.client), Wire(network.server)
    for passes in (passes_in_order, passes_fragments):
        passes(inside, outside)
        passes(outside, inside, SERVER)


def is_up(chain):
    return watching.status(chain.name)[0].state == "up"


@contextmanager
def flood(wire, frames):
    """Of up to a million frames."""
    done = Event()

    def send():
        for _ in range(1_000_000 // len(frames)):
            wire.send(frames)
            if done.wait(0.005):
                break

    sender = Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        done.set()
        sender.join()


@pytest.fixture(scope="module")
def chain(tmp_path_factory, private_folders):
    folder = tmp_path_factory.mktemp("queues")
    steps = FIREWALL, inspect_step(folder, SLOW_RULES)
    path = write_chain(folder, *steps, ports=PORTS, max_flows=1024, hugepages=False, **CORES)
    with lab.network(addressed=False) as network, live(network, path):
        yield Chain(network, "test")


def test_flows_are_spread_over_pollers_and_shards_and_keep_their_order(chain):
    cpus = chain.instance.record.switch_cpus
    queues = pollers_of_queues(chain.instance)
    assert sorted(queues["inside"]) == sorted(queues["outside"]) == sorted(cpus)
    assert [queues[f"front-{role}"] for role in ("inside", "outside", "workers")] == [cpus] * 3
    passes_in_order(Wire(chain.network.client), Wire(chain.network.server))
    assert [each["handed_off"] for each in chain.status()["shards"]] == [0, 0]
    both_ways(chain.network)
    status = chain.status()
    assert status["packets_in"] == status["packets_out"] == 3 * FLOWS * ROUNDS + 6 * (FLOWS - 1)
    assert all(each["packets"] for each in status["shards"])
    assert all(count > FLOWS for count in received_by_pollers(chain.instance))
    assert spinning([chain.pid("switch")]) == []


def test_every_queue_moves_to_a_new_interface_and_outlasts_the_switch(chain):
    chain.unplug()
    plug(chain.network)
    chain.wait_for()
    both_ways(chain.network)

    # It comes back to an interface on which no fanout group can form yet.
    ip(chain.network, "link set inside down")
    chain.kill("switch")
    until(lambda: chain.instance.switch.answers() and "inside" in pollers_of_queues(chain.instance))
    ip(chain.network, "link set inside up")
    until(lambda: is_up(chain))

    def has_group():
        sockets = commands.run(*chain.network.within(chain.network.middle, "ss", "-0e"))
        return sockets.count("fanout(") == 4

    until(has_group)
    both_ways(chain.network)


def test_status_names_overloaded_workers_until_they_keep_up(chain):
    def bottleneck():
        return watching.status(chain.name)[0].bottleneck

    until(lambda: not bottleneck())
    frames = [bytes(Flow(SLOW_PORT, 40000 + n).udp(CLIENT, b"a" * 200)) for n in range(FLOWS)]
    with flood(Wire(chain.network.client), frames):
        found = until(lambda: (each := bottleneck()) and each.stage == "workers" and each)
        assert (found.step, found.poller) == (2, None)
        until(lambda: "Raise `workers` in step 2" in chain.run("status").stdout)
    until(lambda: not bottleneck())
    names = [each["name"] for each in chain.status()["pollers"]]
    assert names == ["switch", "switch-poller1", "front", "front-shard1", "step2-worker1"]


def test_offloaded_frames_are_cut_sealed_and_sent_past_on_every_queue(tmp_path):
    with offloading(tmp_path, "kernel", [inspect_step(tmp_path, RULES)], **CORES) as chain:
        for _ in range(3):
            with chain.download() as download:
                chain.completes(download)
        status = chain.status()
        assert status["checksums_skipped"] > 0 == status["bad_checksums"]


def test_a_vm_with_several_queues_and_more_pollers_than_cpus(tmp_path):
    cpus = len(os.sched_getaffinity(0))
    with (
        lab.network(addressed=False) as network,
        vhost_hosts(network, queues=3, addressed=False) as ports,
    ):
        settings = {"switch_cores": min(cpus + 1, 32), "front_cores": 3, "hugepages": False}
        path = write_chain(tmp_path, FIREWALL, name="vm", ports=ports, max_flows=1024, **settings)
        chain = Chain(network, "vm")
        said = chain.run("up", path).stderr
        try:
            assert (f"the switch has {cpus} of its" in said) == (cpus < 32)
            until(
                lambda: all(
                    len(pollers_of_queues(chain.instance).get(side, [])) == 3 for side in PORTS
                )
            )
            assert len(set(pollers_of_queues(chain.instance)["inside"])) > 1
            until(lambda: is_up(chain))
            both_ways(network)
        finally:
            chain.run("down", chain.name)
