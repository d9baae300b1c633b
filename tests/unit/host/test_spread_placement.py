"""Chains with several pollers and shards on mock servers, and what `doctor` proposes for those."""

import json
from dataclasses import replace

import pytest
import yaml

from appliance.chain import chainfile, plan
from appliance.cli import render, render_cores
from appliance.core import paths
from appliance.host import topology
from appliance.runtime import allocation, choice, dpdk, proposal
from appliance.runtime.allocation import Request
from appliance.runtime.cores import Cores, Poller
from appliance.runtime.instance import Record
from appliance.service import doctor
from harness import write_chain
from servers import Server, alternating, far_siblings, near_siblings
from tandem_ovs import pollers

NICS = {"inside": "0000:3b:00.0", "outside": "0000:3b:00.1"}
INSPECT = {"inspect": {"rules": "starter"}}
FOUR_POLLERS = Request({"front": 300}, switch_cores=4)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "run_dir", lambda: tmp_path / "run")

    def install(nodes, **facts):
        Server(nodes, **facts).install(tmp_path, monkeypatch)
        return Cores(topology.read())

    return install


def allocated(cores, path):
    """With its warnings."""
    file = chainfile.load(path)
    request = choice.request(file, plan.live(file.chain), False, cores.host)
    found = allocation.allocate(cores, request)
    return found, [each.cause for each in allocation.warnings(cores, request, found)]


@pytest.mark.parametrize("low_latency", [False, True])
def test_unpinned_pollers_get_physical_cores_on_the_nics_node(server, low_latency):
    cores = server(near_siblings())
    found = allocation.allocate(
        cores, replace(FOUR_POLLERS, nic_nodes=[1], low_latency=low_latency)
    )
    cpus = found.switch_cpus.values()
    assert len({cores.host.core_of[cpu] for cpu in cpus}) == 4
    assert {cores.host.node_of[cpu] for cpu in cpus} == {1}
    assert found.kept_cpus() == (found.switch_cpus if low_latency else {})


@pytest.mark.parametrize("cpus", [[], [1, 0, 1, 1]])
def test_pollers_that_have_no_cpu_are_left_out_with_a_warning(server, tmp_path, cpus):
    path = write_chain(tmp_path, {"firewall": {}}, switch_cores=3, cpus=cpus)
    found, warnings = allocated(server({0: [(0,), (1,)]}), path)
    assert found.switch_cpus == {"switch": 1, "switch-poller1": 0}
    assert warnings[0].startswith("the switch has 2 of its 3 pollers")


def test_the_switch_spins_only_if_each_poller_has_its_core(server, tmp_path):
    path = write_chain(tmp_path, {"firewall": {}}, switch_cores=2, front_cores=2, cpus=[1, 2, 2, 3])
    assert allocated(server(far_siblings()), path)[0].spinning == {"front-shard1"}


@pytest.mark.parametrize(
    ("count", "ports", "buffers"), [(4, NICS, 16_384), (5, NICS, 32_768), (16, None, 16_384)]
)
def test_the_pool_grows_with_the_nics_queues(server, tmp_path, count, ports, buffers):
    nics = dict.fromkeys(NICS.values(), 0)
    cores = server(far_siblings(), pages={(0, 2): (4000, 4000)}, nics=nics)
    path = write_chain(tmp_path, {"firewall": {}}, switch_cores=count, ports=ports)
    found, _ = allocated(cores, path)
    assert found.pool_buffers == buffers
    assert dpdk.switch_mb(buffers) > pollers.pool_mb(buffers) > buffers * 10 >> 10


@pytest.mark.parametrize("layout", [far_siblings, near_siblings, alternating])
@pytest.mark.parametrize(("node", "counts"), [(0, (4, 2, [9])), (1, (4, 2, [10]))])
def test_a_proposal_can_be_pasted_and_draws_no_warning(server, tmp_path, layout, node, counts):
    cores = server(layout(16), nics=dict.fromkeys(NICS.values(), node))
    found = doctor.placement(write_chain(tmp_path, {"firewall": {}}, INSPECT, ports=NICS))
    assert (found.switch_cores, found.front_cores, found.workers) == counts
    assert (found.nodes, found.steps) == ([node], [2])
    with render.out.capture() as captured:
        render_cores.placement(found)
    pasted = yaml.safe_load(captured.get().strip().partition("\n")[2])
    step = {"inspect": INSPECT["inspect"] | {"workers": found.workers[0]}}
    given, warnings = allocated(cores, write_chain(tmp_path, step, ports=NICS, **pasted))
    assert (warnings, given.spinning) == ([], set(given.cpus))


@pytest.mark.parametrize(
    ("nodes", "steps", "expected"),
    [
        ({0: [(0,), (1,)]}, [INSPECT], (1, 1, [1], 0)),
        (far_siblings(2), [INSPECT], (1, 1, [1], 3)),  # it needs both nodes
        (far_siblings(6), [{"firewall": {}}], (4, 2, [], 6)),
        (far_siblings(12), [INSPECT, INSPECT], (2, 2, [4, 4], 12)),
        (far_siblings(128), [{"firewall": {}}], (32, 18, [], 50)),
    ],
)
def test_a_proposal_fits_the_host_and_the_steps(server, tmp_path, nodes, steps, expected):
    server(nodes)
    found = doctor.placement(write_chain(tmp_path, *steps))
    assert (found.switch_cores, found.front_cores, found.workers, len(found.cpus)) == expected


def test_a_proposal_keeps_to_the_limits_of_rings_and_of_click_steps(server, tmp_path):
    server(far_siblings(128))
    rings = {"inspect": INSPECT["inspect"] | {"link": "ring"}}
    found = doctor.placement(write_chain(tmp_path, rings))
    assert (found.front_cores, found.workers) == (8, [32])
    click = {"click": {"elements": "input[0] -> [0]output; input[1] -> [1]output;"}}
    found = doctor.placement(write_chain(tmp_path, click, INSPECT, front="fastclick"))
    assert (found.front_cores, found.workers) == (1, [5])


def test_a_proposal_leaves_other_chains_their_cores(server, tmp_path):
    cores = replace(server(far_siblings()), others=[Poller("other", "front", 9)])
    chain = chainfile.load(write_chain(tmp_path, INSPECT)).chain
    assert proposal.propose(chain, cores, [1]).cpus == [24, *range(26, 32)]


def test_a_chain_that_had_edge_threads_keeps_its_cpus_and_one_shard():
    text = "name: old\nfront_cores: 2\ncpus: [1, 2, 3]\nsteps: [firewall: {}]"
    cpus = {"switch": 1, "front": 2, "front-edge1": 3}
    record = Record.model_validate_json(json.dumps({"name": "old", "text": text, "cpus": cpus}))
    planned = plan.live(record.chain, shards=record.shards)
    assert choice.pollers(record.chain, planned) == list(record.cpus)
    assert (planned.functions[0].shards, planned.functions[0].queues) == (1, 1)
