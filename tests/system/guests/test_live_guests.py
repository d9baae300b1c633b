"""One live chain of two guests, which these tests use in turn."""

import json
import os
import random
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import yaml

import harness
import live_lists
from appliance.alerts import event_logs
from appliance.bench import lab
from appliance.core import paths
from appliance.host import commands, facts
from appliance.runtime.instance import Instance
from harness import frozen, inspect_step, write_chain
from offloading import Offloading
from queues import pollers_of_queues
from wires import PORTS, leftovers, live, until, within

RULES = """
drop tcp any any -> any any (msg:"forbidden"; flow:established; content:"FORBIDDEN"; sid:1;)
alert udp any any -> any any (msg:"noted"; content:"NOTED"; sid:2;)
"""
WORKER = "step2-worker1"
SLOW = 600


@pytest.fixture(scope="module")
def chain(tmp_path_factory, pairing, private_folders):
    folder = tmp_path_factory.mktemp("guests")
    # Snort reads encrypted payloads, so these rules would hold its TLS flows.
    policy = {"bypass_encrypted_kb": 64} if pairing[1] == "snort" else {"log": ["http"]}
    firewall = {"firewall": {"rules": ["deny tcp to any port 23"]}}
    steps = [firewall, inspect_step(folder, RULES, **policy)]
    cores = sorted(os.sched_getaffinity(0))
    # One pairing is pinned and on hugepages. The other has two shards and two pollers.
    tuned = pairing[0] != "builtin"
    settings = (
        {"cpus": [cores[0], cores[0], cores[-1]]}
        if tuned
        else {"hugepages": False, "front_cores": 2, "switch_cores": min(2, len(cores))}
    )
    settings["capture"] = {"size_mb": 16, "connection_kb": 64}  # so long flows may be offloaded
    path = write_chain(folder, *steps, name="guests", ports=PORTS, runtime="vm", **settings)
    with harness.hugepages(tuned, 1100), lab.network() as network, live(network, path) as running:
        running.path, running.tuned = path, tuned
        yield running
    assert leftovers(private_folders) == []


@pytest.fixture
def connection(chain):
    listener = within(chain.network.server, lambda: socket.create_server((lab.SERVER[4], 0)))
    client = within(
        chain.network.client, lambda: socket.create_connection(listener.getsockname(), 120)
    )
    with listener, client, listener.accept()[0] as server:
        server.settimeout(120)
        yield client, server


def crosses(chain, text, seconds=2):
    """Whether one datagram does."""
    near, far = (
        within(end, lambda: socket.socket(type=socket.SOCK_DGRAM))
        for end in (chain.network.client, chain.network.server)
    )
    with near, far, suppress(TimeoutError):
        far.bind((lab.SERVER[4], 0))
        far.settimeout(seconds)
        near.sendto(text, far.getsockname())
        return far.recv(100) == text
    return False


def raised(chain, sid):
    found = chain.json("alerts", "--limit", 0)
    return [each["alert"]["action"] for each in found if each["alert"]["signature_id"] == sid]


def works(chain):
    until(lambda: chain.status()["state"] == "up" and crosses(chain, b"plain"), SLOW)
    before = len(raised(chain, 2))
    assert crosses(chain, b"NOTED", SLOW)
    until(lambda: len(raised(chain, 2)) == before + 1)


def exchange(connection):
    for sender, receiver in (connection, connection[::-1]):
        sender.sendall(b"hello")
        assert receiver.recv(100) == b"hello"


def check_it_is_inspected(chain, connection):
    before = len(raised(chain, 1))
    connection[0].sendall(b"GET /FORBIDDEN")
    assert until(lambda: raised(chain, 1)[before:])[0] == "blocked"


def guests(chain):
    return {each["name"]: each["pid"] for each in chain.status()["guests"]}


def test_status_names_the_runtime_and_the_accelerator(chain):
    status = chain.status()
    accelerator = "kvm" if facts.has_kvm() else "tcg"
    assert (status["state"], status["runtime"], status["accelerator"]) == ("up", "vm", accelerator)
    assert status["hugepages"] == chain.tuned
    assert "runtime   guest VMs" in chain.run("status").stdout
    for guest in status["guests"]:
        assert (guest["accelerator"], guest["read_only"]) == (accelerator, True)
        assert "starting the agent" in Path(guest["console"]).read_text()


def test_flows_are_spread_over_the_guests_queues_and_shards(chain):
    if chain.tuned:
        pytest.skip("it has one shard")
    queues = pollers_of_queues(Instance.open(paths.run_dir() / chain.name))
    assert [len(queues[f"front-{role}"]) for role in ("inside", "outside", "workers")] == [2] * 3
    before = chain.status()["shards"]
    assert all(crosses(chain, b"plain", SLOW) for _ in range(24))
    status = chain.status()
    assert all(a["flows"] < b["flows"] for a, b in zip(before, status["shards"], strict=True))
    assert {"switch", "front", "front-shard1", WORKER} <= {e["name"] for e in status["pollers"]}


def test_an_edit_takes_a_module_into_the_guest_and_its_files_come_out(chain):
    before = chain.path.read_text()
    document = yaml.safe_load(before)
    document["steps"] += [
        {"monitor": {"module": "flow-log", "folder": "kept"}},
        {"record": {"folder": "kept", "match": "udp"}},
        {"limit": {"rate": "1gbit"}},
        {"nat": {"to": "10.99.0.9"}},
    ]
    chain.path.write_text(yaml.safe_dump(document))
    chain.run("reload", chain.path)
    until(lambda: crosses(chain, b"recorded"), SLOW)
    assert chain.status()["steps"][5]["outbound"] > 0
    assert any("translated" in flow for flow in chain.json("flows"))
    chain.run("block", "192.0.2.1")
    assert [each["address"] for each in chain.json("blocks")] == ["192.0.2.1"]
    chain.path.write_text(before)
    chain.run("reload", chain.path)
    kept = {path.suffix: path.read_bytes() for path in (chain.path.parent / "kept").iterdir()}
    assert b"recorded" in kept[".pcapng"] and b'"proto":"UDP"' in kept[".jsonl"]


def test_a_download_a_block_and_an_alert(chain, connection):
    client, server = connection
    content = random.Random(1).randbytes(2_000_000)
    with ThreadPoolExecutor(1) as thread, client.makefile("rb") as stream:
        thread.submit(server.sendall, content)
        assert stream.read(len(content)) == content
    check_it_is_inspected(chain, connection)
    server.settimeout(2)
    with pytest.raises((TimeoutError, ConnectionResetError)):
        server.recv(100)
    step = chain.status()["steps"][1]
    assert chain.dropped()["ids_rule"] >= 1
    assert step["features"] == ["metadata", "hyperscan"]
    assert step["workers"][0]["engine"]["vouched"] > 1000
    assert any(flow.get("verdict") == "block" for flow in chain.json("flows"))


def logged(chain, event_type, port):
    found = event_logs.every(paths.events_dir() / chain.name, [event_type])
    return [each for each in found if each.get("src_port") == port]


def test_a_connections_records_drops_and_capture_come_out(chain, connection, pairing, tmp_path):
    client, server = connection
    port = client.getsockname()[1]
    client.sendall(b"GET /first HTTP/1.1\r\nHost: example.test\r\n\r\n")
    assert server.recv(100)
    server.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")
    assert client.recv(100)
    [flow_id] = [each["flow_id"] for each in chain.json("flows") if each.get("src_port") == port]
    if pairing[1] == "suricata":
        [request] = until(lambda: logged(chain, "http", port))
        assert (request["flow_id"], request["http"]["url"]) == (flow_id, "/first")
    check_it_is_inspected(chain, connection)
    first = until(lambda: logged(chain, "drop", port))[0]
    assert (first["flow_id"], first["drop"]["reason"]) == (flow_id, "ids_rule")
    capture = tmp_path / "whole.pcapng"
    summary = json.loads(chain.run("pcap", flow_id, chain.name, "-o", capture, "--json").stdout)
    assert summary["whole"] and b"GET /FORBIDDEN" in capture.read_bytes()
    missing = [(each["events_refused"], each["events_lost"]) for each in chain.status()["guests"]]
    assert missing == [(0, 0), (0, 0)]


def test_a_tls_download_is_offloaded_until_a_block_takes_it_back(chain):
    offloaded = Offloading(chain.network, chain.name, "kernel", SLOW)
    with offloaded.download() as download:
        chain.run("block", lab.SERVER[4])
        try:
            offloaded.stops(download, "address_blocked")
        finally:
            chain.run("unblock", lab.SERVER[4])
        offloaded.carries(download.port)
        offloaded.completes(download)


def test_qemu_and_the_relays_are_confined(chain):
    status = chain.status()
    users = set()
    for guest in status["guests"]:
        for pid in (guest["pid"], chain.pid(guest["name"])):
            lines = Path(f"/proc/{pid}/status").read_text().splitlines()
            fields = {line.split(":")[0]: line.split()[1:] for line in lines}
            users |= set(fields["Uid"])
            assert (int(fields["CapEff"][0], 16), fields["NoNewPrivs"]) == (0, ["1"])
            assert Path(f"/proc/{pid}/ns/net").stat().st_ino != facts.network_namespace()
            assert pid != guest["pid"] or fields["Seccomp"] == ["2"]
        threads = Path(f"/proc/{guest['pid']}/task").iterdir()
        pinned = [os.sched_getaffinity(int(each.name)) for each in threads]
        assert not chain.tuned or {status["cpus"][guest["name"]]} in pinned
    assert "0" not in users


def test_rules_reload_in_the_guest(chain, connection):
    client, server = connection
    before = guests(chain)
    digest = chain.status()["steps"][1]["workers"][0]["rules"]["digest"]
    rule = 'drop udp any any -> any any (msg:"new"; content:"NEWLY"; sid:3;)\n'
    assert crosses(chain, b"NEWLY", SLOW)
    chain.path.with_name("0.rules").write_text(RULES + rule)
    chain.run("reload", chain.path)
    assert not crosses(chain, b"NEWLY")
    status = chain.status()
    assert status["unapplied"] == []
    assert status["steps"][1]["workers"][0]["rules"]["digest"] != digest
    client.sendall(b"still here")
    assert server.recv(100) == b"still here"
    assert guests(chain) == before


def test_a_guest_blocks_by_a_list_and_by_its_next_version(chain, pairing):
    before = guests(chain)
    if pairing[1] == "suricata":
        live_lists.check_domains(chain, chain.path, 1)
    live_lists.check_addresses(chain, chain.path, 1)
    assert guests(chain) == before


@pytest.mark.parametrize("name", ["switch", WORKER])
def test_the_switch_or_a_relay_restarts_and_the_guests_do_not(chain, name):
    before, pid = guests(chain), chain.pid(name)
    os.kill(pid, signal.SIGKILL)
    until(lambda: chain.pid(name) != pid)
    works(chain)
    assert guests(chain) == before


@contextmanager
def translated_connection(chain):
    """From another address of the client's, on another port, and marked."""
    hidden, document = "10.99.0.3", yaml.safe_load(chain.path.read_text())
    document["steps"] += [
        {"mark": {"name": "opened", "match": f"tcp from {hidden}"}},
        {"nat": {"to": "10.99.0.8", "sources": hidden, "ports": "2000-2999"}},
    ]
    chain.path.write_text(yaml.safe_dump(document))
    chain.run("reload", chain.path)
    commands.run("ip", "-n", chain.network.client, "address", "add", f"{hidden}/24", "dev", "wire")
    listener = within(chain.network.server, lambda: socket.create_server((lab.SERVER[4], 0)))
    arguments = listener.getsockname(), SLOW, (hidden, 0)
    client = within(chain.network.client, lambda: socket.create_connection(*arguments))
    with listener, client, listener.accept()[0] as server:
        server.settimeout(SLOW)
        yield client, server


@pytest.mark.parametrize("name", ["front", WORKER])
def test_a_stopped_relay_or_guest_is_named_with_what_it_does_to_traffic(chain, name):
    for program, traffic in ((name, "passes"), (f"{name}-guest", "stopped")):
        with frozen(chain.pid(program)):
            status = until(lambda: (now := chain.status())["causes"] and now)
            causes = [(each["reason"], each["subject"]) for each in status["causes"]]
            assert (causes, status["traffic"]) == ([("stopped", program)], traffic)
            passes = traffic == "passes"
            assert crosses(chain, b"plain", SLOW if passes else 1) == passes
    works(chain)


@pytest.mark.parametrize(("name", "other"), [(WORKER, "front"), ("front", WORKER)])
def test_a_killed_guest_is_restarted_and_traffic_resumes(chain, connection, name, other):
    before = guests(chain)
    exchange(connection)
    with ExitStack() as stack:
        translated = stack.enter_context(translated_connection(chain)) if name == "front" else None
        chain.run("block", "192.0.2.9")
        os.kill(before[name], signal.SIGKILL)
        until(lambda: guests(chain)[name] != before[name])
        works(chain)
        assert "192.0.2.9" in [each["address"] for each in chain.json("blocks")]
        chain.run("unblock", "192.0.2.9")
        if translated:
            [flow] = [each for each in chain.json("flows") if each.get("translated")]
            assert (flow["marks"], flow["packets"]) == (["opened"], 0)
            exchange(translated[::-1])
    assert guests(chain)[other] == before[other]
    exchange(connection)
    check_it_is_inspected(chain, connection)
    assert (
        not crosses(chain, b"NEWLY") or "NEWLY" not in chain.path.with_name("0.rules").read_text()
    )


def test_a_connection_outlasts_down_and_up(chain, connection):
    exchange(connection)
    chain.run("down", chain.name)
    chain.run("up", chain.path)
    exchange(connection[::-1])
    check_it_is_inspected(chain, connection)


def test_a_hung_guests_connection_goes_on_with_another(chain, connection):
    if chain.tuned:
        pytest.skip("it has cores and hugepages for one worker only")
    exchange(connection)
    document = yaml.safe_load(chain.path.read_text())
    document["steps"][1]["inspect"]["workers"] = 2
    chain.path.write_text(yaml.safe_dump(document))
    chain.run("reload", chain.path)
    with frozen(guests(chain)[WORKER]):
        exchange(connection)
        check_it_is_inspected(chain, connection)
        step = chain.status()["steps"][1]
        assert (step["flows_moved"] > 0, step["uninspected"]) == (True, 0)
