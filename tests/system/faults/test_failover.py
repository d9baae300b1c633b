"""Connections and blocks outlast any one program of a chain. The tests share it, in order."""

import os
import signal
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from appliance.bench import lab
from appliance.host import commands
from appliance.runtime import blocking, watchdog
from appliance.service import chains, watching
from harness import frozen, write_chain
from transfers import MARKED, Client, web_server
from wires import PORTS, live, spinning, until

WORKERS = ("step1-worker1", "step1-worker2")


@contextmanager
def two_workers(folder, **settings):
    step = {"inspect": {"rules": ["starter"], "workers": 2}}
    path = write_chain(folder, step, ports=PORTS, **settings)
    with lab.network() as network, web_server(network) as seen, live(network, path) as running:
        running.seen = seen
        yield running
        assert MARKED not in seen


@pytest.fixture(scope="module")
def chain(tmp_path_factory, pairing):
    with two_workers(tmp_path_factory.mktemp("failover"), name="failover") as running:
        yield running


def status(chain):
    return watching.status(chain.name)[0].model_dump()


def pid(chain, name):
    return chains.running(chain.name)[0].processes(name)[0].pid


def restart(chain, name, how=signal.SIGKILL):
    os.kill(before := pid(chain, name), how)
    until(lambda: pid(chain, name) != before and status(chain)["state"] == "up")


def blocked_ports(chain):
    found = watching.alert_reader(chain.name).latest(None)
    return {each["src_port"] for each in found if each["alert"]["action"] == "blocked"}


@pytest.fixture
def clients(chain):
    """Open connections, at least one of them with each worker."""
    until(lambda: status(chain)["state"] == "up")
    with ExitStack() as stack:
        by_worker = {}
        while len(by_worker) < 2:
            client = stack.enter_context(Client(chain.network))
            client.download()
            flows = watching.flows(chain.name)
            by_worker[next(e.worker for e in flows if e.src_port == client.port)] = client
        yield [by_worker[1], by_worker[2]]


def check_all_work_and_are_inspected(chain, clients):
    for client in clients:
        client.download(seed=1)
        client.ask(MARKED)
        until(lambda: client.port in blocked_ports(chain))  # noqa: B023


def test_every_shard_moves_a_hung_workers_connections_to_the_other(tmp_path, pairing):
    with two_workers(tmp_path, name="sharded", front_cores=2) as chain, ExitStack() as stack:
        by_shard = {}
        while len(by_shard) < 2:
            before = [shard["packets"] for shard in status(chain)["shards"]]
            client = stack.enter_context(Client(chain.network))
            client.download()
            after = [shard["packets"] for shard in status(chain)["shards"]]
            if any(e.src_port == client.port and e.worker == 1 for e in watching.flows(chain.name)):
                by_shard[after[1] - before[1] > after[0] - before[0]] = client
        with frozen(pid(chain, WORKERS[0])):
            check_all_work_and_are_inspected(chain, by_shard.values())
            step = status(chain)["steps"][0]
            assert (step["flows_moved"] >= 2, step["uninspected"]) == (True, 0)
        restart(chain, WORKERS[0])


def test_a_hung_workers_connections_go_on_with_the_other(chain, clients):
    with frozen(pid(chain, WORKERS[0])):
        check_all_work_and_are_inspected(chain, clients)
        step = status(chain)["steps"][0]
        assert (step["flows_moved"] > 0, step["uninspected"]) == (True, 0)


@pytest.mark.parametrize(
    "names", [WORKERS, ["front"], ["switch"], ["front", *WORKERS]], ids="+".join
)
def test_connections_survive_restarts_and_blocked_ones_stay_blocked(chain, clients, names):
    with Client(chain.network) as blocked:
        blocked.ask(MARKED)
        until(lambda: blocked.port in blocked_ports(chain))
        for name in names:
            restart(chain, name)
        check_all_work_and_are_inspected(chain, clients)
        blocked.ask("/1/after-the-block")
        with Client(chain.network) as later:
            later.download()
    assert not {MARKED, "/1/after-the-block"} & set(chain.seen)


@pytest.mark.parametrize("names", [WORKERS, ["front", *WORKERS]], ids="+".join)
def test_idle_connections_close_cleanly_after_a_restart(chain, names):
    def unfinished():
        listing = ("ss", "-Htn", "state", "connected", "exclude", "time-wait")
        ends = (chain.network.client, chain.network.server)
        sockets = "".join(commands.run(*chain.network.within(end, *listing)) for end in ends)
        return [port for port in ports if f"{lab.CLIENT[4]}:{port}" in sockets]

    with ExitStack() as stack:
        idle = [stack.enter_context(Client(chain.network)) for _ in range(20)]
        for client in idle:
            client.download(100)
        ports = [client.port for client in idle]
        for name in names:
            restart(chain, name)
        assert unfinished() == ports
    until(lambda: not unfinished())


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda each: each.name)
def test_a_new_front_end_blocks_the_same_addresses_however_late_they_changed(chain, how):
    blocking.block(chain.name, "192.0.2.8", 500)
    blocking.block(chain.name, "192.0.2.7", 500)
    blocking.unblock(chain.name, "192.0.2.8")
    restart(chain, "front", how)
    [block] = chain.json("blocks")
    assert block["address"] == "192.0.2.7"
    assert 300 < block["seconds"] <= 501


@pytest.mark.parametrize("name", [WORKERS[1], "front", "switch"])
def test_whatever_hangs_is_killed_and_nothing_else(chain, monkeypatch, caplog, name):
    until(lambda: status(chain)["state"] == "up")
    monkeypatch.setitem(watchdog.HUNG_SECONDS, "none", 1)
    dog = watchdog.Watchdog(chains.running(chain.name)[0].folder)
    dog.turn()
    os.kill(before := pid(chain, name), signal.SIGSTOP)
    until(lambda: dog.turn() or caplog.messages)
    assert caplog.messages == [f"{name} hangs, and is killed"]
    until(lambda: pid(chain, name) != before and status(chain)["state"] == "up")


def test_a_lost_link_is_shown_and_pins_no_core(chain):
    def cpu_seconds():
        return [each.cpu_seconds() for each in chains.running(chain.name)[0].processes()]

    commands.run("ip", "-n", chain.network.server, "link", "set", "wire", "down")
    until(lambda: chain.status()["problems"] == ["outside has no link"])
    before, began = cpu_seconds(), time.monotonic()
    assert spinning([each.pid for each in chains.running(chain.name)[0].processes()]) == []
    used = [now - then for now, then in zip(cpu_seconds(), before, strict=True)]
    assert max(used) < 0.5 * (time.monotonic() - began)
    commands.run("ip", "-n", chain.network.server, "link", "set", "wire", "up")
    with Client(chain.network) as client:
        client.download()


def test_every_thread_of_the_engines_is_confined(chain):
    users = set()
    for name in ("front", *WORKERS):
        for thread in Path(f"/proc/{pid(chain, name)}/task").iterdir():
            lines = (thread / "status").read_text().splitlines()
            facts = {line.split(":")[0]: line.split()[1:] for line in lines}
            assert (int(facts["CapPrm"][0], 16), facts["Seccomp"]) == (0, ["2"])
            users |= set(facts["Uid"])
            assert (thread / "root/usr").exists()
            assert not (thread / "root/etc/passwd").exists()
    assert "0" not in users
    folder = chains.running(chain.name)[0].folder
    assert folder.stat().st_mode & 0o777 == 0o710
    assert not [
        each for each in folder.rglob("*") if each.is_socket() and each.stat().st_mode & 0o2
    ]
