"""The DAQ module without Snort: loaded by the real libdaq, on the real switch."""

import json
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from scapy.layers.inet import UDP

import harness
from appliance.bench import lab
from appliance.chain import chainfile
from appliance.functions import engines
from appliance.functions.engines.report import RuleReport
from appliance.functions.invocation import Invocation
from appliance.host import native
from appliance.runtime import dpdk
from appliance.service import replay
from harness import REPOSITORY, write_chain
from packets import CLIENT, SERVER, Flow, frames, read_pcap, write_pcap
from wires import Wire

HOST = REPOSITORY / "build/native/snort/daq-host"

pytestmark = pytest.mark.skipif(
    not Path("/usr/include/daq_api.h").exists(), reason="libdaq 2 is absent, as on Debian 13"
)


def host_command(mode, *variables):
    return [str(HOST), str(native.path("daq")), mode, *variables]


class DaqHost:
    """An engine that is dataplane/snort/host.c."""

    def __init__(self, step, *_):
        self.mode = "inline" if step.mode == "ips" else "passive"

    def describe(self):
        return "daq-host"

    def features(self):
        return []

    def write_config(self, folder, path_map):
        folder.mkdir()

    def worker(self, folder, config, alerts, replay, path_map, events):
        return Invocation(host_command(self.mode, f"worker={config}", "hold=60", "replay"))

    def read_log(self, log):
        return RuleReport(loaded=1)


def say(port, text, end=CLIENT):
    packet = Flow(port).udp(end, text)
    packet[UDP].chksum = 0  # so that a changed byte needs no other change
    return packet


@pytest.fixture(params=["vhost-user", pytest.param("ring", marks=pytest.mark.alone)])
def through_chain(request, tmp_path, monkeypatch):
    def run(packets, mode):
        chain = write_chain(
            tmp_path, {"inspect": {"rules": [], "mode": mode, "link": request.param}}
        )
        capture = write_pcap(tmp_path / "in.pcap", packets)
        summary = replay.run(chainfile.load(chain), capture, tmp_path, False, lambda *_: None)
        forwarded = read_pcap(tmp_path / "forwarded.pcap")
        return summary.model_dump(), [record.data for record in forwarded]

    monkeypatch.setitem(engines.ENGINES, "suricata", DaqHost)
    with harness.hugepages(request.param == "ring"):
        yield run


VERDICTS = ["Pass", "Block", "Replace", "Whitelist", "Blacklist", "Ignore", "Retry", "Inject"]
ASKING = [say(port, f"={name}".encode()) for port, name in enumerate(VERDICTS)]


def test_each_verdict_crosses_a_chain(through_chain):
    answers = [say(port, b"=Block" if port in (3, 5) else b"later", SERVER) for port in range(8)]
    summary, out = through_chain([*ASKING, 20, *answers], "ips")
    first = [ASKING[0], say(2, b"=Replac!"), ASKING[3], ASKING[5]]
    injected = [say(7, b"=Injec>"), say(7, b"=Injec<"), ASKING[7]]
    assert out == frames(first + injected + answers[:4] + answers[5:])
    assert summary["dropped"] == {"ids_other": 2, "ids_rule": 1, "flow_blocked": 1}
    step = summary["steps"][0]
    assert (step["inspected"], step["bypassed"], step["replaced"]) == (13, 2, 1)
    assert summary["packets_made"] == 2


def test_a_bypass_ends_with_its_hold(through_chain):
    packets = [say(1, b"=Whitelist"), say(1, b"answer", SERVER), 59, say(1, b"=Block")]
    summary, out = through_chain([*packets, 62, say(1, b"=Block")], "ips")
    assert (out, summary["dropped"]) == (frames(packets), {"ids_other": 1})


def test_a_passive_module_changes_nothing(through_chain):
    summary, out = through_chain(ASKING, "ids")
    assert out == frames(ASKING)
    assert (summary["steps"][0]["inspected"], summary["bad_messages"]) == (8, 0)


@contextmanager
def between_ports(tmp_path, mode, ports):
    """Yields the two far ends, and a dictionary that gets the module's statistics."""
    devices = [f"--vdev net_af_packet_{side},iface={side}" for side in ("inside", "outside")]
    arguments = " ".join(dpdk.function_arguments(dpdk.Memory(0), 128, {}) + devices)
    statistics = {}
    with lab.network(addressed=False) as network:
        command = network.within(network.middle, *host_command(mode, f"dpdk={arguments}", ports))
        with subprocess.Popen(
            ["env", f"RUNTIME_DIRECTORY={tmp_path}", *command], stdout=subprocess.PIPE, text=True
        ) as child:
            try:
                assert child.stdout.readline() == "started\n"
                yield Wire(network.client), Wire(network.server), statistics
            finally:
                child.send_signal(signal.SIGTERM)
            statistics |= re.findall(r"(\w[\w ]*): +(\d+)", child.stdout.read())
    assert child.returncode == 0


def test_each_verdict_between_two_ports(tmp_path):
    ports = "ports=net_af_packet_inside,net_af_packet_outside"
    with between_ports(tmp_path, "inline", ports) as (inside, outside, statistics):
        for near, far in ((inside, outside), (outside, inside)):
            near.send(ASKING)
            passed = [ASKING[0], say(2, b"=Replac!"), ASKING[3], ASKING[5]]
            assert far.receive(6) == frames([*passed, say(7, b"=Injec>"), ASKING[7]])
            assert near.receive(1) == frames([say(7, b"=Injec<")])
    assert (statistics["Packets Received"], statistics["Packets Injected"]) == ("16", "4")


def test_one_passive_port_answers_where_it_listens(tmp_path):
    with between_ports(tmp_path, "passive", "ports=net_af_packet_inside") as (
        inside,
        _,
        statistics,
    ):
        inside.send(ASKING)
        assert inside.receive(2) == frames([say(7, b"=Injec>"), say(7, b"=Injec<")])
    assert statistics["Packets Received"] == "8"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ([], "give it dpdk=ARGUMENTS and ports=A,B, or else worker=FILE"),
        (["worker=a", "ports=b"], "give it dpdk"),
        (["wroker=a"], "the variable wroker is unknown"),
        (["worker=a", "hold=long"], "the variable hold"),
        (["worker=/no/such/file"], "/no/such/file"),
        (["dpdk=--no-pci", "ports=a"], "inline use needs two ports"),
    ],
)
def test_bad_variables_are_named(variables, message):
    result = subprocess.run(host_command("inline", *variables), capture_output=True, text=True)
    assert result.returncode == 1
    assert message in result.stderr


def test_rings_without_hugepages_are_refused(tmp_path):
    step = {"inspect": {"rules": "starter", "link": "ring"}}
    error = harness.tandem("check", write_chain(tmp_path, step, hugepages=False), status=2).stderr
    assert "steps[0].inspect.link: `link: ring` needs hugepages" in error
    chain = write_chain(tmp_path, step, max_flows=16_000_000)
    checks = json.loads(harness.tandem("doctor", chain, "--json", status=1).stdout)["checks"]
    assert [each["check"] for each in checks if each["status"] == "failed"] == ["hugepages"]
    capture = write_pcap(tmp_path / "in.pcap", ASKING)
    error = harness.tandem("replay", chain, capture, "--out", tmp_path, status=1).stderr
    assert "`link: ring` needs hugepages" in error
