"""Where a chain's pollers and memory go, on mock sysfs trees of real servers."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from appliance.chain import chainfile, plan
from appliance.core import paths
from appliance.core.errors import BadInputError, TandemError
from appliance.host import facts, topology
from appliance.host.processes import Program
from appliance.runtime import allocation, choice, dpdk, reservations
from appliance.runtime.allocation import Request
from appliance.runtime.cores import Cores, Poller
from appliance.runtime.instance import Instance
from appliance.service import placement_findings
from harness import write_chain
from servers import POOL, Server, alternating, far_siblings, near_siblings
from tandem_ovs.pollers import pool_mb

NICS = {"inside": "0000:3b:00.0", "outside": "0000:3b:00.1"}
SIZES_MB = {"front": 300, "worker": 100}
PAGES = 128 + 150 + 50
UNPINNED = Request(SIZES_MB)
PINNED = Request(SIZES_MB, to_pin=["switch", *SIZES_MB])
PLENTY = {(0, 2): (4000, 4000), (1, 2): (4000, 4000)}


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "run_dir", lambda: tmp_path / "run")

    def install(nodes, **facts):
        Server(nodes, **facts).install(tmp_path, monkeypatch)
        return Cores(topology.read())

    return install


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """What a chain file asks for, in guests under KVM."""
    monkeypatch.setattr(facts, "has_kvm", lambda: True)

    def request(cores, **settings):
        file = chainfile.load(write_chain(tmp_path, {"inspect": {"rules": "starter"}}, **settings))
        return choice.request(file, plan.live(file.chain), True, cores.host)

    return request


def chain(name):
    folder = paths.run_dir() / name
    folder.mkdir(parents=True)
    return Instance.open(folder)


def reserving(name, request):
    return reservations.reserved(chain(name), partial(allocation.allocate, request=request))


def start(name, request):
    with reserving(name, request) as (_, found):
        return found


def option(arguments, name):
    return arguments[arguments.index(name) + 1]


def switch_arguments(cores, found):
    return dpdk.switch_arguments(cores.host, found.page_mb, found.switch_nodes)


@pytest.mark.parametrize("layout", [far_siblings, near_siblings, alternating])
@pytest.mark.parametrize("node", [0, 1])
def test_pollers_and_their_memory_are_on_the_nics_node(server, asked, layout, node):
    cores = server(layout(), pages=PLENTY, nics=dict.fromkeys(NICS.values(), node))
    request = asked(cores, ports=NICS)
    found = allocation.allocate(cores, request)
    assert list(found.cpus) == ["switch", "front", "step1-worker1"]
    on = [next(core for core in layout()[node] if cpu in core) for cpu in found.cpus.values()]
    assert len(set(on)) == 3
    assert all(0 not in core for core in on)
    assert set(found.memory.values()) == {dpdk.Memory(2, node=node)}
    assert list(found.pages) == found.switch_nodes == [node]
    assert list(cores.warnings(found.cpus, request.nic_nodes)) == []
    arguments = found.memory["front"].for_function(299)
    assert option(arguments, "--socket-mem") == ["300", "0,300"][node]


def test_a_kernel_interface_has_a_node_too(server, asked):
    cores = server(far_siblings(), nics={"eth1": 0})
    found = allocation.allocate(cores, asked(cores, ports={"inside": "vnet0", "outside": "eth1"}))
    assert list(found.cpus.values()) == [23, 22, 21]
    assert set(found.memory.values()) == {dpdk.Memory(0, node=0)}


def test_nics_that_name_no_node_go_where_the_hugepages_are(server, asked):
    cores = server(
        far_siblings(), pages={(0, 2): (4000, 4000)}, nics=dict.fromkeys(NICS.values(), -1)
    )
    found = allocation.allocate(cores, asked(cores, ports=NICS))
    assert (found.switch_nodes, list(found.cpus.values())) == ([0], [23, 22, 21])


def test_the_switch_has_a_pool_on_the_node_of_each_nic(server, asked):
    cores = server(far_siblings(), pages=PLENTY, nics=dict(zip(NICS.values(), (1, 0), strict=True)))
    found = allocation.allocate(cores, asked(cores, ports=NICS))
    assert found.pages[0] == dpdk.switch_mb() // 2
    assert option(switch_arguments(cores, found), "--socket-mem") == "256,256"


def test_sparse_nodes_are_listed_by_number_and_the_others_are_closed(server):
    nodes = dict(zip((0, 3), far_siblings().values(), strict=True))
    cores = server(nodes, pages={(0, 2): (9, 9), (3, 2): (PAGES, PAGES)})
    arguments = switch_arguments(cores, allocation.allocate(cores, UNPINNED))
    assert option(arguments, "--socket-mem") == "0,0,0,256"
    assert option(arguments, "--socket-limit") == "1,1,1,256"


@pytest.mark.parametrize(("without", "pools"), [((), 3), ((1,), 2), ((0,), 3)])
def test_without_hugepages_there_is_room_for_a_pool_on_any_node(server, without, pools):
    cores = server(far_siblings() | {2: []}, without_memory=without)
    size = option(switch_arguments(cores, allocation.allocate(cores, UNPINNED)), "-m")
    assert int(size) // pool_mb() == pools


def test_a_node_without_memory_is_served_by_the_nearest(server, asked):
    nodes = {node: [(cpu,) for cpu in range(4 * node, 4 * node + 4)] for node in (0, 1, 3)}
    nics = dict.fromkeys(NICS.values(), 0)
    cores = server(nodes, without_memory=(0,), pages={(1, 2): (4000, 4000)}, nics=nics)
    found = allocation.allocate(cores, asked(cores, ports=NICS))
    assert found.switch_nodes == list(found.pages) == [1]
    assert found.on_ordinary_pages() == []
    there = asked(cores, ports=NICS, cpus=[1, 2, 3])
    found = allocation.allocate(cores, there)
    assert (found.switch_nodes, found.switch_threads_cpus) == ([1], [4, 5, 6, 7])
    assert set(found.memory.values()) == {dpdk.Memory(0, node=1)}
    assert "a node with memory" in placement_findings.hugepages(cores, there).cure


@pytest.mark.parametrize(
    ("nodes", "isolated", "pools"),
    [
        (far_siblings(), (), [1]),
        (far_siblings(), (*range(8, 16), *range(24, 32)), [0, 1]),
        (near_siblings(64), (), [0, 1]),
    ],
)
def test_the_switch_starts_dpdk_on_a_low_cpu_that_has_its_memory(server, nodes, isolated, pools):
    cores = server(nodes, pages=PLENTY, isolated=isolated)
    found = allocation.allocate(cores, replace(PINNED, nic_nodes=[1]))
    first = min(found.switch_threads_cpus)
    assert first < dpdk.LCORES
    assert cores.host.node_of[first] in found.switch_nodes == pools


@pytest.mark.parametrize(
    ("facts", "page_mb"),
    [
        ({"pages": {(0, 2): (PAGES, PAGES)}}, 2),
        ({"pages": {(0, 2): (PAGES, PAGES - 1)}}, 0),
        ({"pages": {(0, 2): (PAGES, PAGES)}, "promised": 1}, 0),
        ({"pages": {(0, 2): (PAGES - 1, PAGES - 1), (1, 2): (PAGES - 1, PAGES - 1)}}, 0),
        ({"pages": {(2, 2): (4000, 4000)}}, 0),
        ({"pages": {(1, 2): (4000, 4000)}, "cpuset_nodes": (0,)}, 0),
        ({"pages": {(1, 1024): (8, 3)}}, 1024),
        ({"pages": {(1, 1024): (8, 2)}}, 0),
    ],
)
def test_hugepages_are_counted_by_node(server, facts, page_mb):
    cores = server(far_siblings() | {2: []}, **facts)
    assert allocation.allocate(cores, PINNED).page_mb == page_mb


def test_unpinned_functions_run_where_their_hugepages_are(server):
    cores = server(far_siblings(), pages={(0, 2): (150, 150), (1, 2): (200, 200)})
    found = allocation.allocate(cores, UNPINNED)
    assert {name: each.node for name, each in found.memory.items()} == {"front": 0, "worker": 1}
    assert cores.on_node(0) == [*range(8), *range(16, 24)]


def test_more_functions_than_a_node_has_cpus_are_spread(server):
    cores = server(far_siblings(2), pages=PLENTY)
    found = allocation.allocate(cores, Request(dict.fromkeys("abcdef", 80)))
    assert [each.node for each in found.memory.values()] == [1, 1, 1, 0, 0, 0]


def test_pci_ports_still_work_when_only_a_guest_does_not_fit_on_its_node(server, asked):
    pages = {(0, 2): (1024, 1024), (1, 2): (1024, 1024)}
    cores = server(far_siblings(), pages=pages, nics=dict.fromkeys(NICS.values(), 1))
    request = asked(cores, ports=NICS)
    found = allocation.allocate(cores, request)
    assert (found.page_mb, found.on_ordinary_pages()) == (2, ["step1-worker1"])
    assert placement_findings.hugepages(cores, request).status == "warning"


@pytest.mark.parametrize("nodes", [(1, 1), (0, 1), (-1, -1)])
def test_the_advice_adds_just_enough_to_what_others_have(server, asked, tmp_path, nodes):
    """The default page is 1 GiB, and VMs use all of those and most of the small ones."""
    pages = {(node, 1024): (60, 0) for node in (0, 1)} | {(node, 2): (500, 20) for node in (0, 1)}
    nics = dict(zip(NICS.values(), nodes, strict=True))
    cores = server(far_siblings(), pages=pages, nics=nics)
    request = asked(cores, ports=NICS)
    finding = placement_findings.hugepages(cores, request)
    assert finding.status == "failed"
    assert "vm.nr_hugepages" not in finding.cure
    advice = re.findall(r"`echo (\d+) > (\S+)`", finding.cure)
    assert len(advice) == len(set(nodes))
    for total, setting in advice:
        node = int(re.search(r"node(\d+)/", setting)[1])
        assert Path(setting) == tmp_path / "sys" / POOL.format(node, 2048) / "nr_hugepages"
        assert f"pages of 2 MB on node {node}" in finding.detail
        assert f"`w {setting} - - - - {total}`" in finding.cure
        pages[node, 2] = int(total), int(total) - 480
    cores = server(far_siblings(), pages=pages, nics=nics)
    assert placement_findings.hugepages(cores, request).status == "ok"
    taken = allocation.allocate(cores, request).pages
    assert taken == {node: pages[node, 2][1] for node in taken}


def test_a_chain_that_is_up_is_not_told_to_reserve_its_pages_again(server):
    cores = server(far_siblings(), pages={(0, 2): (PAGES, PAGES)})
    start("a", UNPINNED)
    cores = server(far_siblings(), pages={(0, 2): (PAGES, 0)})
    assert placement_findings.hugepages(cores, UNPINNED).status == "warning"
    assert (
        placement_findings.hugepages(cores, UNPINNED, reservations.of_chain("a", cores.host)).status
        == "ok"
    )


@pytest.mark.parametrize("layout", [far_siblings, near_siblings, alternating])
def test_switches_and_pinned_chains_keep_off_each_others_cores(server, layout):
    host = server(layout()).host
    requests = {"replay.1": UNPINNED, "a": PINNED, "b": UNPINNED, "replay.2": UNPINNED, "c": PINNED}
    started = [start(name, request) for name, request in requests.items()]
    cpus = [cpu for each in started for cpu in each.cpus.values() or [each.switch_cpu]]
    assert len({host.core_of[cpu] for cpu in cpus}) == len(cpus) == 9
    pinned = {host.core_of[cpu] for each in started for cpu in each.cpus.values()}
    anywhere = reservations.cores_beside("d").on_node(None)
    assert {host.core_of[cpu] for cpu in anywhere} == set(host.core_of.values()) - pinned


def test_switches_share_a_core_with_each_other_sooner_than_with_a_pinned_chain(server):
    server({0: [(0, 4), (1, 5), (2, 6), (3, 7)]})
    assert list(start("a", PINNED).cpus.values()) == [7, 6, 5]
    assert [start(name, PINNED).switch_cpu for name in "bcd"] == [4, 0, 4]


def test_two_cpus_take_switches_in_turn(server):
    server({0: [(0,), (1,)]})
    assert [start(name, UNPINNED).switch_cpu for name in "abc"] == [1, 0, 1]


def test_a_switch_of_the_first_release_is_on_the_highest_cpu(server):
    server({0: [(cpu,) for cpu in range(8)]})
    old = chain("old")
    old.record.programs = [Program(name="switch", role="switch", command=[])]
    old.save()
    assert list(start("a", PINNED).cpus.values()) == [6, 5, 4]


def test_chains_that_start_at_once_get_different_cores(server):
    server(far_siblings())
    with ThreadPoolExecutor(5) as threads:
        started = list(threads.map(partial(start, request=PINNED), "abcde"))
    assert len({cpu for each in started for cpu in each.cpus.values()}) == 15


def test_a_chain_waits_to_see_which_hugepages_a_starting_one_leaves(server, monkeypatch):
    one = {0: [(0,), (1,)]}
    server(one, pages={(0, 2): (2 * PAGES, 2 * PAGES)})
    waits, rivals = threading.Event(), reservations._rivals

    def watched(*arguments):
        if found := rivals(*arguments):
            waits.set()
        return found

    monkeypatch.setattr(reservations, "_rivals", watched)
    with ThreadPoolExecutor(1) as thread:
        with reserving("a", UNPINNED), reserving("b", UNPINNED) as (_, second):
            assert second.page_mb == 2
            third = thread.submit(start, "c", UNPINNED)
            assert waits.wait(60)
            server(one, pages={(0, 2): (2 * PAGES, 0)})
        assert third.result().page_mb == 0


def test_isolated_cpus_are_for_pinned_pollers_unless_a_vm_has_them(server):
    cores = server({0: [(cpu,) for cpu in range(8)]}, isolated=(2, 3, 4, 7), pinned_threads=(4, 7))
    assert list(allocation.allocate(cores, PINNED).cpus.values()) == [3, 2, 6]
    assert allocation.allocate(cores, UNPINNED).switch_cpu == 6
    assert cores.anywhere(0) == [0, 1, 5, 6]


def test_a_cpuset_bounds_the_choice_and_the_chain_file(server, asked):
    cores = server(far_siblings(), cpuset=(4, 5, 6, 7, 20, 21), isolated=(7, 15))
    assert list(allocation.allocate(cores, PINNED).cpus.values()) == [7, 21, 6]
    assert asked(cores, cpus=[5, 6, 7]).cpus == {"switch": 5, "front": 6, "step1-worker1": 7}
    with pytest.raises(BadInputError, match="cpuset does not have core 15"):
        asked(cores, cpus=[5, 6, 15])
    with pytest.raises(BadInputError, match="no core 32 online"):
        asked(cores, cpus=[5, 6, 32])


def test_an_edit_pins_its_workers_beside_the_others(server):
    cores = server(far_siblings(), pages=PLENTY)
    running = allocation.allocate(cores, replace(PINNED, nic_nodes=[0]))
    found = allocation.extend(cores, running, Request({"new": 100}, [*PINNED.to_pin, "new"]))
    assert found.cpus == running.cpus | {"new": 20}
    assert (found.memory["new"], found.pages) == (dpdk.Memory(2, node=0), {0: 50})
    cores = server({node: [(cpu,) for cpu, _ in each] for node, each in far_siblings().items()})
    with pytest.raises(TandemError, match="CPU 21 has gone offline"):
        allocation.extend(cores, running, Request({"new": 100}))


@pytest.mark.parametrize(
    ("cpus", "warning"),
    [
        ([1, 2, 3], None),
        ([1, 2, 2], "front and step1-worker1 share CPU 2"),
        ([1, 17, 3], "switch and front share a physical core (CPUs 1 and 17)"),
        ([1, 2, 9], "the pollers are on NUMA nodes 0 and 1"),
        ([9, 10, 11], "the pollers are on NUMA node 1, and the NICs on node 0"),
        ([1, 2, 6], "step1-worker1 shares CPU 6 with front of other"),
        ([23, 2, 3], "switch shares a physical core (CPUs 23 and 7) with switch of replay.9"),
    ],
)
def test_listed_cpus_that_will_be_slow_get_a_warning(server, asked, cpus, warning):
    cores = server(far_siblings(), nics=dict.fromkeys(NICS.values(), 0))
    others = [Poller("other", "front", 6), Poller("replay.9", "switch", 7, pinned=False)]
    [finding] = placement_findings.pinning(
        replace(cores, others=others), asked(cores, ports=NICS, cpus=cpus)
    )
    assert finding.status == ("warning" if warning else "ok")
    assert finding.detail.startswith(warning or "switch on CPU 1")


def test_a_kernel_without_numa_has_one_node(server, tmp_path):
    server({0: [(0,), (1,)]}, pages={(0, 2): (PAGES, PAGES)})
    pool = tmp_path / "sys/kernel/mm/hugepages"
    for path in (tmp_path / "sys/devices/system/node/node0/hugepages").glob("*/*"):
        path.rename(pool / path.parent.name / path.name)
    (tmp_path / "sys/devices/system/node").rename(tmp_path / "unused")
    found = allocation.allocate(Cores(topology.read()), UNPINNED)
    assert set(found.memory.values()) == {dpdk.Memory(2)}


@pytest.mark.parametrize(
    ("cpus", "others", "spinning"),
    [
        ([1, 2, 3], [], {"switch", "front", "worker"}),
        ([1, 2, 2], [], {"switch"}),
        ([1, 17, 3], [], {"worker"}),  # siblings
        ([1, 2, 3], [Poller("other", "switch", 3, pinned=False)], {"switch", "front"}),
        ([], [], set()),
    ],
)
def test_only_pollers_with_a_core_of_their_own_spin(server, cpus, others, spinning):
    cores = replace(server(far_siblings()), others=others)
    request = replace(UNPINNED, cpus=dict(zip(PINNED.to_pin, cpus, strict=False)))
    assert allocation.allocate(cores, request).spinning == spinning
    low = replace(request, low_latency=True)
    assert allocation.allocate(cores, low).spinning == spinning | {"switch"}


def test_a_worker_that_an_edit_adds_spins_only_on_a_core_of_its_own(server):
    cores = server(far_siblings())
    running = allocation.allocate(cores, PINNED)
    adding = Request({"new": 100}, to_pin=[*PINNED.to_pin, "new"])
    assert "new" in allocation.extend(cores, running, adding).spinning
    crowded = replace(adding, cpus=running.cpus | {"new": running.cpus["worker"]})
    assert "new" not in allocation.extend(cores, running, crowded).spinning


@pytest.mark.parametrize(
    ("settings", "in_guests", "packs"),
    [
        ({}, False, True),
        ({}, True, False),
        ({"latency": "low"}, False, False),
        ({"cpus": [1, 2]}, False, False),
        ({"front_cores": 2}, False, False),
        ({"switch_cores": 2}, False, False),
    ],
)
def test_only_unpinned_processes_share_the_switchs_cpu(
    server, tmp_path, settings, in_guests, packs
):
    cores = server(far_siblings())
    file = chainfile.load(write_chain(tmp_path, {"firewall": {}}, **settings))
    request = choice.request(file, plan.live(file.chain), in_guests, cores.host)
    assert allocation.allocate(cores, request).packs == packs


def test_other_programs_and_chains_keep_off_a_low_latency_switch(server):
    cores = server(far_siblings())
    low = replace(UNPINNED, low_latency=True)
    first, second = start("first", low), start("second", low)
    taken = {cores.host.core_of[each.switch_cpu] for each in (first, second)}
    assert len(taken) == 2
    assert first.switch_cpu not in first.switch_threads_cpus
    beside = reservations.cores_beside("third")
    assert taken.isdisjoint(cores.host.core_of[cpu] for cpu in beside.anywhere(None))
    assert placement_findings.pinning(beside, low) == []


def test_a_low_latency_switch_that_must_share_its_core_says_so(server):
    cores = server({0: [(0,), (1,)]})
    low = replace(UNPINNED, low_latency=True)
    assert placement_findings.pinning(cores, low) == []
    start("first", low)
    [finding] = placement_findings.pinning(reservations.cores_beside("second"), low)
    assert "leaves no core for the front end" in finding.detail
    start("second", low)
    [finding] = placement_findings.pinning(reservations.cores_beside("third"), low)
    assert "shares its core with switch of" in finding.detail
