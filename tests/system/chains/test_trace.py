"""`tandem trace` on live chains."""

import json
import signal
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import drop_cases
from appliance.bench import lab
from appliance.core import paths
from appliance.service import watching
from harness import frozen, inspect_step, require, write_chain
from offloading import offloading
from packets import CLIENT, HOSTS, SERVER, Flow
from tracing import describe, named, traced
from wires import PORTS, Wire, live, until

HOST, FAR = HOSTS[4]
PUBLIC = drop_cases.PUBLIC
RULES = """
alert tcp any any -> any any (msg:"<b>odd</b>"; flow:established; content:"/admin"; sid:5;)
drop tcp any any -> any any (msg:"attack"; flow:established; content:"attack"; sid:7;)
"""


@contextmanager
def wired(folder, *steps, **settings):
    """A chain with raw sockets at its `ends`. `write` gives its file other steps."""

    def write(*steps):
        return write_chain(folder, *steps, ports=PORTS, max_flows=1024, hugepages=False, **settings)

    with lab.network(addressed=False) as network, live(network, write(*steps)) as chain:
        chain.write, chain.ends = write, (Wire(network.client), Wire(network.server))
        with closing(chain.ends[CLIENT].socket), closing(chain.ends[SERVER].socket):
            yield chain


def follow(chain, packet):
    """Sends one, and returns its trace."""
    with traced(chain.name) as found:
        chain.ends[CLIENT if drop_cases.is_from_inside(packet) else SERVER].send([packet])
    return found[0]


def expect_named(chain, cases):
    for case in cases:
        with traced(chain.name, count=len(case.packets)) as found:
            for packet in case.packets:
                side = CLIENT if drop_cases.is_from_inside(packet) else SERVER
                chain.ends[side].send([packet])
                while packet is not case.packets[-1] and chain.ends[not side].receive(1) != [
                    bytes(packet)
                ]:
                    pass
        reason, step, rule, line = named(found[-1])
        assert (reason, step, rule) == case.named[:3]
        assert (line or "").startswith(case.line or "")
        assert found[-1].end.meaning


def test_each_drop_of_a_guarding_chain_is_named_and_foreseen(tmp_path, front):
    with wired(tmp_path, *drop_cases.guarding_steps(tmp_path), front=front) as chain:
        expect_named(chain, drop_cases.guarding_cases())
        chain.run("block", "10.0.0.66")
        blocked = follow(chain, Flow(hosts=("10.0.0.66", FAR)).udp(CLIENT, b""))
        assert named(blocked) == ("address_blocked", None, None, None)
        for packet, expected in {
            f"udp from {HOST} to {drop_cases.LISTED} port 80": ("blocklist", 1, 1),
            f"tcp from {HOST} to {FAR} port 25": ("firewall", 2, 2),
            f"icmp from 2001:db8:2::1 to {HOSTS[6][CLIENT]}": ("firewall", 2, "default"),
            f"gre from 10.0.0.66 to {FAR}": ("address_blocked", None, None),
        }.items():
            assert named(describe(chain.name, packet))[:3] == expected
        cut = describe(chain.name, f"tcp from {HOST} port 40000 to {FAR} port 31", flags="A")
        assert named(cut)[:3] == ("flow_blocked", 3, 7)

        with frozen(chain.pid("step3-worker1")):
            lost = follow(chain, Flow(60).udp(CLIENT, b""))
            assert lost.steps[-1].text.endswith("no verdict came")
            assert (lost.end.reason, lost.end.step) in {("ids_lost", 3), ("ids_down", 3)}
            assert named(follow(chain, Flow(61).udp(CLIENT, b"")))[:2] == ("ids_down", 3)
            down = describe(chain.name, f"udp from {HOST} to {FAR} port 62")
            assert down.steps[-1].text == "not inspected: worker 1 is down"


def test_each_drop_of_a_gateway_is_named_and_foreseen(tmp_path):
    with wired(tmp_path, *drop_cases.gateway_steps()) as chain:
        out = f"udp from {HOST} to {FAR} port 53"
        assert "it would first ask for 192.0.2.1 by ARP" in describe(chain.name, out).steps[1].text
        expect_named(chain, drop_cases.gateway_cases())
        for packet, more, reason in [
            (out, {}, "no_neighbour"),
            (out, {"ttl": 1}, "ttl_expired"),
            (f"vlan 9 {out}", {}, "gateway_unknown_vlan"),
            (f"udp from {HOST} to 10.0.2.1 port 53", {}, "gateway_between_vlans"),
            (f"inbound udp from {HOST} to {PUBLIC} port 53", {}, "gateway_forged"),
            (f"tcp from {FAR} to {drop_cases.VIRTUAL} port 80", {}, "balance_no_backend"),
        ]:
            assert describe(chain.name, packet, **more).end.reason == reason


def test_a_click_step_is_followed_but_cannot_be_foreseen(tmp_path):
    require("fastclick")
    text = "input -> c :: Classifier(23/11, -); c[0] -> Discard; c[1] -> output;"
    text += "input[1] -> [1]output;"
    limit = {"limit": {"rate": "80kbit", "queue_ms": 2000}}
    with wired(tmp_path, {"click": {"elements": text}}, limit, front="fastclick") as chain:
        assert named(follow(chain, Flow().udp(CLIENT, b"")))[:2] == ("click", 1)
        with traced(chain.name, count=2) as found:
            chain.ends[CLIENT].send([Flow().tcp(CLIENT, "S", bytes(1400))] * 2)
        assert [each.end.port for each in found] == ["outside"] * 2
        assert found[1].steps[1].text.startswith("over 80kbit, so it waits")
        foreseen = describe(chain.name, f"udp from {HOST} to {FAR} port 53")
        assert foreseen.end.text == "leaves by outside, unless step 1 drops it"


@pytest.fixture(scope="module")
def edge(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edge")
    steps = [
        {
            "firewall": {
                "default": "deny",
                "rules": ["reject tcp to any port 25", "allow outbound ip"],
            }
        },
        {"mark": {"name": "dns", "match": "udp to any port 53"}},
        inspect_step(folder, RULES),
        {"nat": {"to": PUBLIC, "log": True}},
    ]
    with wired(folder, *steps, name="edge") as chain:
        chain.steps = steps
        yield chain


@contextmanager
def command(chain, *arguments):
    """Once it is tracing."""
    words = chain.network.tandem("trace", *arguments)
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            assert child.stderr.readline().startswith("Tracing edge")
            yield child
        finally:
            child.kill()


def exchange(chain, port, request):
    """A handshake through the NAT, and a request."""
    near, far = Flow(client_port=port), Flow(client_port=port, hosts=(PUBLIC, FAR))
    far.next = near.next
    for flow, side, flags in ((near, CLIENT, "S"), (far, SERVER, "SA"), (near, CLIENT, "A")):
        chain.ends[side].send([flow.tcp(side, flags)])
        chain.ends[not side].receive(1)
    chain.ends[CLIENT].send([near.tcp(CLIENT, "PA", request)])


def test_a_request_is_followed_through_nat_to_the_rule_that_drops_it(edge):
    with command(edge, "edge", "tcp", "from", HOST, "-n", "4", "--json") as child:
        exchange(edge, 41000, b"GET /admin attack")
        syn, answer, _, request = map(json.loads, child.stdout)
        assert child.wait() == 0
    [flow] = [each for each in edge.json("flows") if each["src_port"] == 41000]
    assert {each["flow_id"] for each in (syn, answer, request)} == {flow["flow_id"]}
    assert syn["community_id"] == flow["community_id"]
    assert answer["community_id"] == flow["translated"]["community_id"]
    assert [(each["result"], each["text"]) for each in syn["steps"]] == [
        ("passed", "rule 2: allow outbound ip"),
        ("skipped", "the packet does not fit this step's `match`"),
        ("passed", "Suricata worker 1 gets it; verdict: pass"),
        ("passed", f"source {HOST}:41000 becomes {PUBLIC}:41000"),
    ]
    assert (syn["path"], syn["end"]["port"], answer["end"]["port"]) == (
        "engine",
        "outside",
        "inside",
    )
    assert [each["step"] for each in answer["steps"]] == [4, 3, 2, 1]
    assert sorted(request["steps"][2]["notes"]["sids"]) == [5, 7]
    assert [request["end"][key] for key in ("reason", "step", "rule")] == ["ids_rule", 3, 7]


def traces_left(chain):
    """All that a packet could leave behind."""
    status = watching.status(chain.name)[0].model_dump()
    counts = {key: status[key] for key in ("packets_in", "packets_made", "dropped", "flows")}
    steps = [{key: step[key] for key in step if key != "workers"} for step in status["steps"]]
    folders = paths.alerts_dir() / chain.name, paths.events_dir() / chain.name
    logs = {path: path.stat().st_size for each in folders for path in each.rglob("*")}
    return counts, steps, logs, [each.packets for each in watching.flows(chain.name)]


def test_a_described_packet_goes_by_the_live_state_and_leaves_nothing(edge):
    query = Flow(53, 42000).udp(CLIENT, b"hello")
    answer = f"udp from {FAR} port 53 to {PUBLIC} port 42000"
    assert describe("edge", answer).end.reason == "nat_no_binding"
    assert follow(edge, query).steps[1].marks == ["dns"]
    edge.ends[SERVER].receive(1)
    until(lambda: "42000" in (paths.events_dir() / "edge" / "front.jsonl").read_text())
    before = traces_left(edge)

    shown = edge.run("trace", "--describe", *answer.split()).stdout
    assert f"destination {PUBLIC}:42000 becomes {HOST}:42000" in shown
    assert "its flow has been allowed already" in shown
    assert "leaves by inside, unless step 3 drops it" in shown
    assert describe("edge", f"tcp from {HOST} to {FAR} port 25").end.rule == 1
    request = f"tcp from {HOST} to {FAR} port 80", "--payload", r"GET /admin\x20attack\r\n"
    judged = edge.json("trace", "--describe", *request)
    assert [judged["end"][key] for key in ("reason", "step", "rule")] == ["ids_rule", 3, 7]
    assert {each["sid"] for each in judged["steps"][-1]["alerts"]} == {5, 7}

    assert traces_left(edge) == before
    follow(edge, query)
    assert b"hello" in edge.ends[SERVER].receive(1)[0]
    follow(edge, Flow(53, 42000, hosts=(PUBLIC, FAR)).udp(SERVER, b"welcome"))
    assert b"welcome" in edge.ends[CLIENT].receive(1)[0]


def test_one_trace_at_a_time_ends_on_ctrl_c_in_time_or_at_an_edit(edge):
    with command(edge, "edge", "udp") as child:
        assert "being traced already" in edge.run("trace", "edge", status=2).stderr
        edge.ends[SERVER].send([Flow(53, 9, hosts=(PUBLIC, FAR)).udp(SERVER, b"")])
        assert child.stdout.readline().startswith("Packet 1 at ")
        child.send_signal(signal.SIGINT)
        assert "by step 4 (nat): nat_no_binding" in child.stdout.read()
        assert child.stderr.read() == "The trace was stopped. Packets traced: 1.\n"
        assert child.wait() == 0
    assert "time is up" in edge.run("trace", "edge", "gre", "--timeout", "1").stderr
    with command(edge, "edge", "gre") as child:
        Path(edge.steps[2]["inspect"]["rules"][0]).write_text(RULES.replace("sid:5", "sid:6"))
        edge.run("reload", edge.write(*edge.steps))
        assert "being traced already" in edge.run("trace", "edge", status=2).stderr
        edge.run("reload", edge.write({"firewall": {}}, *edge.steps[1:]))
        assert "steps were changed" in child.stderr.read()
    edge.run("reload", edge.write(*edge.steps))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("edgy tcp", "no chain named edgy"),
        ("edge from 10.0.0.1", "'from' is not a protocol"),
        ("edge tcp --ttl 3", "Add --describe"),
        ("edge -d tcp from home to 192.0.2.1 port 80", "one source address"),
        ("edge tcp to any port " + ",".join(map(str, range(1, 500, 2))), "too many addresses"),
    ],
    ids=range(5),
)
def test_bad_input_is_refused_with_its_cause(edge, words, complaint):
    assert complaint in edge.run("trace", *words.split(), status=2).stderr


def test_an_offloaded_flow_is_taken_back_for_a_trace_and_goes_again(tmp_path):
    steps = [{"firewall": {}}]
    with offloading(tmp_path, "kernel", steps) as chain, chain.download() as download:
        ends = f"tcp from {lab.CLIENT[4]} port {download.port}"
        with traced(chain.name, ends, count=5) as found:
            pass
        assert {(each.flow.offloaded, each.path) for each in found} == {("kernel", "front")}
        chain.carries(download.port)
        chain.completes(download)
