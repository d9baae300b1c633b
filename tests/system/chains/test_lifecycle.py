"""`up` and `down`: what they refuse, and that they leave the host as they found it."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import requests

from appliance.bench import lab
from appliance.core import files, paths
from appliance.host import commands, facts, native
from harness import REPOSITORY, inspect_step, tandem, write_chain
from packets import CLIENT, Flow
from tandem_ovs import switch
from tandem_ovs.pollers import Pollers
from wires import PORTS, Live, Wire, leftovers, live, until

STARTER = {"inspect": {"rules": ["starter"]}}


@pytest.fixture
def network():
    with lab.network(addressed=False) as made:
        commands.run("ip", "-n", made.middle, "link", "set", "outside", "down")
        yield made


def links(network):
    found = json.loads(commands.run("ip", "-n", network.middle, "-json", "-details", "link"))
    return [(each["ifname"], "UP" in each["flags"], each["promiscuity"]) for each in found]


@pytest.fixture
def untouched(network, private_folders):
    def snapshot():
        folders = ("/run/dpdk", "/run/openvswitch", "/dev/hugepages", paths.alerts_dir())
        found = [path for folder in folders for path in Path(folder).rglob("*")]
        return links(network), found, facts.free_hugepages(), sorted(facts.interfaces())

    before = snapshot()
    yield
    assert leftovers(private_folders) == []
    assert snapshot() == before


@pytest.mark.alone
def test_up_and_down(network, untouched, tmp_path):
    path = write_chain(tmp_path, STARTER, ports=PORTS)
    with live(network, path) as chain:
        assert links(network)[1:] == [("inside", True, 1), ("outside", True, 1)]
        assert chain.status()["state"] == "up"
        assert "already up" in chain.run("up", path, status=1).stderr
        other = write_chain(tmp_path, STARTER, name="other", ports=PORTS)
        assert "ports.inside: test uses inside" in chain.run("up", other, status=2).stderr
        assert chain.status()["state"] == "up"
    assert json.loads(tandem("status", "--json").stdout) == {"chains": []}
    assert "No chain is up" in tandem("down").stdout


def test_alerts_outlive_their_chain(network, tmp_path):
    step = inspect_step(tmp_path, 'alert udp any any -> any any (msg:"[b]\\;"; sid:5;)')
    with live(network, write_chain(tmp_path, step, name="kept", ports=PORTS)) as chain:
        far = Wire(network.server)
        Wire(network.client).send([Flow().udp(CLIENT, b"x")])
        far.receive(1)
    assert [alert["alert"]["signature"] for alert in chain.json("alerts")] == ["[b];"]
    assert "  5  [b];  UDP 10.0.0.1:40000 > 203.0.113.1:80" in tandem("alerts", "kept").stdout


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rules": "alert nonsense\n"}, "none of these rules"),
        ({"options": {"stream.memcap": "plenty"}}, "stream.memcap"),
        ({"options": {"vars.port-groups.HTTP_PORTS": "eighty"}}, "HTTP_PORTS"),
    ],
)
@pytest.mark.alone
def test_a_failed_up_leaves_nothing(network, untouched, tmp_path, settings, message):
    path = write_chain(tmp_path, inspect_step(tmp_path, **settings), ports=PORTS)
    for command in ("check", "up"):
        assert message in Live(network, "test").run(command, path, status=2).stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.alone
def test_an_interrupted_up_leaves_nothing(network, untouched, tmp_path, how):
    command = network.tandem("up", write_chain(tmp_path, STARTER, ports=PORTS))
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as child:
        until((paths.run_dir() / "test/switch.log").exists)
        child.send_signal(how)
    if how == signal.SIGKILL:
        assert "warning" not in Live(network, "test").run("down").stderr
    else:
        assert child.returncode == 1


@pytest.mark.alone
def test_a_chain_that_has_died_says_so_and_can_be_replaced(network, untouched, tmp_path):
    path = write_chain(tmp_path, STARTER, ports=PORTS)
    with live(network, path) as chain:
        pids = [each["pid"] for each in chain.status()["processes"]]
        for name in ("supervisor", "front"):
            pids.remove(pid := chain.pid(name))
            os.kill(pid, signal.SIGKILL)
        until(lambda: any("front has died" in each for each in chain.status()["problems"]))
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        until(lambda: not any(each["alive"] for each in chain.status()["processes"]))
        chain.run("up", path)
        assert chain.status()["state"] == "up"


@pytest.mark.parametrize(
    ("prepare", "port", "message"),
    [
        ([], "lo", "not an Ethernet interface"),
        ([], "ffff:3b:00.0", "there is no PCI device ffff:3b:00.0"),
        ([], "vhost-user:/no/such/folder/a.sock", "there is no folder /no/such/folder"),
        (["address add 10.1.1.1/24 dev inside"], "inside", "the host uses inside, as 10.1.1.1"),
        (["link add br0 type bridge", "link set inside master br0"], "inside", "belongs to br0"),
    ],
)
def test_unfit_ports_are_refused(network, private_folders, tmp_path, prepare, port, message):
    for command in prepare:
        commands.run("ip", "-n", network.middle, *command.split())
    path = write_chain(tmp_path, STARTER, ports={"inside": port, "outside": "outside"})
    error = Live(network, "test").run("up", path, status=2).stderr
    assert "ports.inside: " in error
    assert message in error
    assert leftovers(private_folders) == []


def test_another_switch_on_the_host_is_left_alone(network, tmp_path, private_folders):
    """The other one has the same bridge name, and its tap devices are where our ports are."""
    other = switch.Switch(private_folders / "other", files.write)
    children = []

    def start(command):
        environment = os.environ | other.environment | {"RUNTIME_DIRECTORY": str(other.folder)}
        children.append(subprocess.Popen(network.within(network.middle, *command), env=environment))

    try:
        start(other.prepare_database())
        until(other.database_is_ready)
        dpdk = ["--no-huge", "--no-shconf", "--legacy-mem", "--no-pci", "--no-telemetry"]
        start(
            other.prepare_daemon(
                dpdk, Pollers([min(os.sched_getaffinity(0))]), native.path("tandem-edge.so")
            )
        )
        until(other.is_ready)
        before = links(network)
        assert "ovs-netdev" in [name for name, _, _ in before]
        with live(network, write_chain(tmp_path, STARTER, ports=PORTS)) as chain:
            assert chain.status()["state"] == "up"
        assert links(network) == before
        assert [child.poll() for child in children] == [None, None]
        assert other.ports({"absent": 1}, 60) == {}
    finally:
        for child in children:
            child.kill()
            child.wait()


@pytest.mark.alone
def test_the_demo():
    demo = REPOSITORY / "examples/demo.py"
    namespaces = commands.run("ip", "netns")
    shown = commands.run(sys.executable, str(demo), "--minutes", "5")
    try:
        for text in ("Arrived identical", "blocked  9000001", "1 ids_rule"):
            assert text in shown
        address, _, link = shown.split()[-1].partition("/login#")
        with requests.Session() as browser:
            browser.trust_env = False
            session = f"{address}/api/v1/session"
            headers = {"X-CSRFToken": browser.get(session).json()["csrf"]}
            assert browser.post(session, json={"link": link}, headers=headers).ok

            def rate():
                [chain] = browser.get(f"{address}/api/v1/status").json()["chains"]
                return chain.get("rates", {}).get("packets_in")

            until(rate)
            until(lambda: browser.get(f"{address}/api/v1/alerts").json()["alerts"])
    finally:
        commands.run(sys.executable, str(demo), "--stop")
    assert commands.run("ip", "netns") == namespaces


def test_a_ports_arguments_fit_what_dpdk_takes(network, tmp_path, private_folders):
    """Debian 13's DPDK refuses 128 bytes or more, which two whole paths soon come to."""
    name = "a-chain-with-a-long-name"
    with live(network, write_chain(tmp_path, STARTER, name=name, ports=PORTS)):
        database = f"--db=unix:{private_folders}/run/{name}/switch/db.sock"
        for port in PORTS:
            option = ("Interface", port, "options:dpdk-devargs")
            assert len(json.loads(commands.run("ovs-vsctl", database, "get", *option))) < 128


def time_slice_ns(thread):
    found = re.search(r"^se\.slice\s*:\s*(\d+)", (thread / "sched").read_text(), re.M)
    return found and int(found[1])


def test_the_pollers_ask_for_the_shortest_time_slice(network, tmp_path):
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if kernel < (6, 12) or not time_slice_ns(Path("/proc/self")):
        pytest.skip("this kernel gives a thread no time slice of its own, or does not show it")
    with live(network, write_chain(tmp_path, STARTER, ports=PORTS)) as chain:
        threads = Path(f"/proc/{chain.pid('switch')}/task").iterdir()
        [poller] = [each for each in threads if (each / "comm").read_text().startswith("pmd-")]
        assert time_slice_ns(poller) == 100_000
        assert time_slice_ns(Path(f"/proc/{chain.pid('front')}")) == 100_000


@pytest.mark.parametrize("flows", [1024, 65_536, 262_144])
def test_the_planned_memory_holds_any_flow_table(network, tmp_path, flows):
    with live(network, write_chain(tmp_path, STARTER, ports=PORTS, max_flows=flows)) as chain:
        assert chain.status()["flows"]["max"] == flows
