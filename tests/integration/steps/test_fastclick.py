"""The operator's FastClick as the front end, with the user's own elements."""

import json
import os
import signal
import socket
from collections import Counter

import pytest
import yaml
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.l2 import ARP, Ether

from appliance.bench import lab
from appliance.chain import chainfile
from appliance.core import paths, settings
from appliance.functions import fronts
from appliance.functions.fronts import click_package
from appliance.host.processes import Process
from harness import REPOSITORY, inspect_step, tandem, write_chain
from packets import CLIENT, HOSTS, MACS, SERVER, Flow, frames
from wires import PORTS, Wire, live, spinning, until

pytestmark = pytest.mark.skipif(
    settings.install_prefix("fastclick") is None,
    reason="FastClick is absent: TANDEM_FASTCLICK is not set",
)

EXAMPLE = yaml.safe_load((REPOSITORY / "examples/click.yaml").read_text())
NAT = EXAMPLE["steps"][1]
PUBLIC = ("192.0.2.1", HOSTS[4][SERVER])
ETHER = f"EtherEncap(0x0800, {MACS[0]}, {MACS[1]})"


def click(outbound="Null", inbound="Null", more=""):
    text = f"{more}\ninput[0] -> {outbound} -> [0]output;\ninput[1] -> {inbound} -> [1]output;\n"
    return {"click": {"elements": text}}


def datagrams(count, size=8):
    first = bytes(Flow().ip(CLIENT) / UDP(sport=1, dport=2, chksum=0) / bytes(size))
    return [first[:-4] + number.to_bytes(4) for number in range(count)]


@pytest.fixture
def run(replay):
    return lambda packets, *steps: replay(packets, *steps, front="fastclick", max_flows=4096)


def test_it_does_what_the_builtin_front_end_does(replay, tmp_path):
    packets = Flow().whole(b"secret") + Flow(23).whole() + Flow(81, version=6, vlan=5).whole()
    packets += fragment(Flow(53).udp(CLIENT, bytes(3000)), 1200)[::-1]
    steps = [
        {"firewall": {"rules": ["deny tcp to any port 23"]}},
        inspect_step(tmp_path, 'alert tcp any any -> any any (content:"secret"; sid:1;)'),
    ]
    ours, builtin = (replay(packets, *steps, front=front) for front in ("fastclick", "builtin"))
    assert (sorted(ours.records), ours.sids) == (sorted(builtin.records), builtin.sids)
    for name in ("packets_in", "packets_out", "bytes_in", "dropped", "flows"):
        assert ours.summary[name] == builtin.summary[name]


def test_the_example_filters_and_translates(replay):
    inside, outside = Flow().whole(), Flow(client_port=20000, hosts=PUBLIC).whole()
    outbound = [packet[IP].src == HOSTS[4][CLIENT] for packet in inside]
    sent = [near if out else far for near, far, out in zip(inside, outside, outbound, strict=True)]
    left = [far if out else near for near, far, out in zip(inside, outside, outbound, strict=True)]
    damaged = Flow(81).udp(CLIENT, b"x")
    damaged[IP].chksum = 1
    refused = [Flow(23).tcp(CLIENT, "S"), Flow(82).udp(SERVER, b"x"), Flow(version=6).udp(0, b"x")]
    arp = Ether(src=MACS[0], dst=MACS[1]) / ARP(hwsrc=MACS[0], psrc="10.0.0.1")

    chain = {"home_net": ["10.0.0.0/8", "192.0.2.1/32"], "front": "fastclick"}
    result = replay([*sent, *refused, damaged, arp], *EXAMPLE["steps"], **chain)
    assert result.frames == frames([*left, arp])
    assert result.summary["dropped"] == {"click": 3, "bad_checksum": 1}
    assert result.summary["steps"][1]["retracked"] == len(sent)


def test_steps_on_each_side_of_a_rewrite_see_the_packet_as_it_is_there(run, tmp_path):
    def watch(address, sid):
        return inspect_step(tmp_path, f"alert udp {address} any -> any any (sid:{sid};)")

    firewall = {
        "firewall": {"default": "deny", "rules": ["allow udp from 192.0.2.1 to any port 53"]}
    }
    packets = [Flow(53).udp(CLIENT, b"question"), Flow(54).udp(CLIENT, b"denied")]
    result = run(packets, watch("10.0.0.1", 1), NAT, firewall, watch("192.0.2.1", 2))
    assert sorted(result.sids) == [1, 1, 2]
    assert result.frames == frames([Flow(53, 20000, hosts=PUBLIC).udp(CLIENT, b"question")])


def test_an_engines_resets_are_translated_too(run, tmp_path):
    step = inspect_step(tmp_path, "reject tcp any any -> any 81 (flags:A; sid:1;)")
    flow = Flow(81)
    step["inspect"]["options"] = {"stream.midstream": True}
    result = run([flow.tcp(CLIENT, "S"), flow.tcp(CLIENT, "A")], step, NAT)
    resets = [each for each in map(Ether, result.frames) if each[TCP].flags.R]
    assert {(each[IP].src, each[IP].dst) for each in resets} == {PUBLIC, HOSTS[4][::-1]}


def test_a_checksum_is_not_vouched_for_once_an_element_has_broken_it(run, tmp_path):
    packets = [Flow().udp(CLIENT, b"sound")]
    result = run(packets, click('StoreData(42, "wrong")'), inspect_step(tmp_path))
    assert result.summary["dropped"] == {"bad_checksum": 1}


def test_a_bypass_does_not_cover_a_packet_that_is_moved_to_another_flow(run, tmp_path):
    rules = (
        'alert udp any any -> any 1 (content:"a"; bypass; sid:1;)\n'
        'drop udp any any -> any 2 (content:"b"; sid:2;)\n'
    )
    move = "pick :: Classifier(42/62, -); pick[0] -> StoreData(36, \\<0002>) -> [0]output;"
    flow = Flow(1).ip(CLIENT) / UDP(sport=9, dport=1, chksum=0)
    packets = [flow / b"a", 20, flow / b"a", flow / b"b"]
    result = run(packets, click("pick[1]", more=move), inspect_step(tmp_path, rules))
    assert result.summary["steps"][1]["bypassed"] == 1
    assert result.summary["dropped"] == {"ids_rule": 1}


@pytest.mark.parametrize(
    "elements",
    [
        "Null",
        "Strip(14) -> Unstrip(14)",
        "Unstrip(400) -> Strip(400)",  # more than the headroom, so Click moves it
        "copy :: Tee; copy[1] -> Discard; copy[0]",
        "Queue(1000) -> Unqueue",
    ],
)
def test_packets_that_come_back_as_they_were_keep_their_flow_and_order(run, elements):
    packets = [packet for _ in range(3) for packet in Flow().whole()]
    firewall = {"firewall": {"default": "deny", "rules": ["allow outbound tcp"]}}
    result = run(packets, click(elements), firewall)
    assert result.frames == frames(packets)
    assert (result.summary["packets_made"], result.summary["flows"]["created"]) == (0, 3)


@pytest.mark.parametrize("elements", ["Null", "Queue -> Unqueue"])
@pytest.mark.parametrize("order", [1, -1])
def test_an_engine_beside_a_click_step_sees_the_captures_order(run, tmp_path, elements, order):
    packets = [packet for port in range(1000, 1100) for packet in Flow(port).whole(b"secret")]
    rule = 'alert tcp any any -> any any (flow:established; content:"secret"; sid:1;)'
    result = run(packets, *[click(elements, elements), inspect_step(tmp_path, rule)][::order])
    assert (result.frames, len(result.alerts)) == (frames(packets), 100)


def test_packets_that_elements_make_are_counted_and_judged(run):
    more = "two :: Tee; two[1] -> StoreData(36, \\<0017>) -> [0]output;"
    packets = datagrams(5)
    result = run(
        packets, click("two[0]", more=more), {"firewall": {"rules": "deny udp to any port 23"}}
    )
    assert result.frames == packets
    assert (result.summary["packets_made"], result.summary["dropped"]) == (5, {"firewall": 5})


def test_a_replay_loses_none_of_many_fragments(run):
    step = click(f"Strip(14) -> CheckIPHeader -> IPFragmenter(576) -> {ETHER}")
    result = run(datagrams(2000, 8000), step)
    assert (len(result.frames), result.summary["dropped"]) == (2000 * 15, {})


def test_fragments_may_be_held_until_the_rest_arrives(run):
    whole = Flow().udp(CLIENT, bytes(3000))
    first, *rest = fragment(whole, 1200)
    step = click(f"Strip(14) -> CheckIPHeader -> IPReassembler -> {ETHER}")
    result = run([first, *datagrams(600), *rest], step)
    assert len(result.frames) == 601
    assert bytes(whole[UDP]) in [frame[34:] for frame in result.frames]


def test_an_element_may_turn_a_packet_round(run, tmp_path):
    text = (
        "input[0] -> CheckIPHeader(OFFSET 14) -> ICMPPingResponder -> EtherMirror -> [1]output;"
        "input[1] -> [0]output;"
    )
    pings = [Flow().ip(CLIENT) / ICMP(id=1, seq=number) for number in range(100)]
    firewall = {"firewall": {"default": "deny", "rules": ["allow outbound icmp"]}}
    result = run(pings, firewall, inspect_step(tmp_path), {"click": {"elements": text}})
    assert [(each[ICMP].type, each[ICMP].seq) for each in map(Ether, result.frames)] == [
        (0, number) for number in range(100)
    ]


@pytest.mark.parametrize(
    ("elements", "out", "dropped"),
    [
        ("Queue(3000) -> DelayShaper(0.05) -> Unqueue", 3000, {}),
        ("Queue(100) -> Idle; Idle", 0, {"click": 2900, "click_ended": 100}),
        ("Queue(3000) -> Idle; Idle", 0, {"click_full": 952, "click_ended": 2048}),
        ("Truncate(5)", 0, {"too_short": 3000}),
        ("Unstrip(9500)", 0, {"too_long": 3000}),
    ],
)
def test_a_replay_ends_and_adds_up_whatever_the_elements_do(run, elements, out, dropped):
    packets = datagrams(3000)
    result = run(packets, click(elements))
    assert (result.frames, result.summary["dropped"]) == (packets[:out], dropped)


def test_a_replay_ends_although_a_source_does_not(run, tmp_path):
    packets = frames([Flow().udp(end, b"x") for end in (CLIENT, SERVER)]) * 5
    source = click(more="InfiniteSource(LENGTH 60) -> [1]output;")
    result = run(packets, inspect_step(tmp_path), click("Null", "Queue(4000) -> Unqueue"), source)
    assert [frame for frame in result.frames if frame in packets] == packets
    assert result.summary["packets_made"] > 0


@pytest.mark.parametrize(
    ("line", "place", "message"),
    [
        ("Idle -> Nonsense -> Discard;", 7, "Nonsense"),
        ("Idle -> Paint(purple) -> Discard;", 7, "while configuring"),
        ("Idle -> -> Discard;", 7, "syntax error"),
        ("Idle -> to_edges;", 7, "to_edges"),
        ("Counter;", 7, "unused"),
        ("input[2] -> [2]output;", 5, "Connect input[0] to [0]output"),
    ],
)
def test_clicks_own_errors_name_the_line_of_the_chain_file(tmp_path, line, place, message):
    path = tmp_path / "chain.yaml"
    path.write_text(
        "name: test\nfront: fastclick\nsteps:\n  - click:\n      elements: |\n"
        f"        input[0] -> [0]output; input[1] -> [1]output;\n        {line}\n"
    )
    error = tandem("check", path, status=2).stderr
    assert f"{path}:{place}: steps[0].click.elements: " in error
    assert message in error


def test_check_starts_no_element_and_up_reports_one_that_does_not_start(tmp_path):
    dump = tmp_path / "dump.pcap"
    (tmp_path / "own.click").write_text(
        f"input[0] -> ToDump({dump}) -> [0]output;\ninput[1] -> ToDump({dump}/no) -> [1]output;"
    )
    path = write_chain(tmp_path, {"click": {"file": "own.click"}}, front="fastclick", ports=PORTS)
    tandem("check", path)
    assert not dump.exists()
    with lab.network(addressed=False) as network:
        error = tandem("up", path, status=2, network=network).stderr
    assert "steps[0].click.file: own.click:2: while initializing" in error


def test_a_failure_that_names_no_line_is_the_users_if_fastclick_loads_without_steps(tmp_path):
    step = {"click": {"elements": "input[0] -> [0]output; input[1] -> [1]output;"}}
    front = fronts.prepare(chainfile.load(write_chain(tmp_path, step, front="fastclick")))
    error = str(front._failure("crashed"))
    assert "steps[0].click.elements: with this chain's click steps, FastClick crashed" in error


def test_the_package_is_compiled_once(tmp_path):
    file = chainfile.load(write_chain(tmp_path, {"firewall": {}}, front="fastclick"))
    assert fronts.prepare(file).describe().startswith("FastClick ")
    before = click_package.build(click_package.find()).stat()
    assert click_package.build(click_package.find()).stat().st_ino == before.st_ino


def read_handler(path, name):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        connection.connect(str(path))
        connection.sendall(f"READ {name}\r\nQUIT\r\n".encode())
        reply = connection.makefile("rb").read().partition(b"DATA ")[2]
    length, _, data = reply.partition(b"\r\n")
    return json.loads(data[: int(length)])


def test_a_live_chain_reports_idles_and_drains(tmp_path):
    handlers = paths.run_dir() / "test/handlers"
    own = click("Queue -> DelayShaper(0.3) -> Unqueue", more=f"ControlSocket(UNIX, {handlers});")
    path = write_chain(tmp_path, {"firewall": {}}, own, front="fastclick", ports=PORTS)
    packets = datagrams(10)
    with lab.network(addressed=False) as network, live(network, path) as chain:
        inside, outside = Wire(network.client), Wire(network.server)
        inside.send(packets)
        assert outside.receive(10) == packets
        assert [flow["packets"] for flow in chain.json("flows")] == [10]
        assert "click; packets: 10 entered, 10 passed" in chain.run("status").stdout
        assert "step2 :: TandemClick" in (paths.run_dir() / "test/front.click").read_text()
        for name, value in {
            "from_edges.packets_from_inside": 10,
            "flow_id.bad_checksums": 0,
            "step1.default_hits": 1,
            "step2.passed": 10,
            "to_edges.packets_out": 10,
            "front.in_flight": 0,
        }.items():
            assert read_handler(handlers, name) == value
        assert read_handler(handlers, "idle.sleeps") > 0
        assert read_handler(handlers, "step1.report")["default_hits"] == 1

        front = Process.of("front", chain.pid("front"))
        before = front.cpu_seconds()
        assert spinning([front.pid]) == []
        assert front.cpu_seconds() - before < 0.15

        inside.send(packets)
        until(lambda: read_handler(handlers, "step2.entered") == 20)
        os.kill(front.pid, signal.SIGTERM)
        assert outside.receive(10) == packets
        until(lambda: not front.alive())


def test_an_edited_front_end_restarts_with_the_elements_that_every_release_has(tmp_path):
    handlers, config = (paths.run_dir() / "test" / name for name in ("handlers", "front.click"))
    own = click(more=f"ControlSocket(UNIX, {handlers});")
    path = write_chain(tmp_path, {"firewall": {}}, own, front="fastclick", ports=PORTS)
    with lab.network(addressed=False) as network, live(network, path) as chain:
        assert "step1 :: TandemStep" in config.read_text()
        firewall = {"firewall": {"rules": "allow udp"}}
        chain.run("reload", write_chain(tmp_path, firewall, own, front="fastclick", ports=PORTS))
        assert "step1 :: TandemFirewall" in config.read_text()

        front = Process.of("front", chain.pid("front"))
        handlers.unlink()  # or the next ControlSocket could not bind
        os.kill(front.pid, signal.SIGKILL)
        inside, outside = Wire(network.client), Wire(network.server)
        until(lambda: not front.alive() and chain.status()["state"] == "up")
        inside.send(datagrams(1))
        assert outside.receive(1) == datagrams(1)
        assert read_handler(handlers, "step1.rule_hits") == [1]


def per_shard(*elements, **more):
    return {"click": click(*elements, **more)["click"] | {"per_shard": True}}


def many_flows():
    return [
        bytes(Flow(53, 1000 + n, hosts=(f"10.0.0.{n}", "192.0.2.9")).udp(CLIENT, b"x"))
        for n in range(1, 61)
    ]


def test_a_replay_takes_each_shards_packets_through_its_own_elements(replay):
    packets = many_flows()
    step = per_shard("Queue -> Unqueue -> StoreData(42, $SHARD)")
    result = replay(packets, step, front="fastclick", front_cores=3, max_flows=4096)
    marks = Counter(frame[42:43] for frame in result.frames)
    assert [marks[b"%d" % n] for n in range(3)] == [e["packets"] for e in result.summary["shards"]]
    assert (len(marks), marks.total()) == (3, len(packets))


def test_click_threads_run_the_shards_and_handlers_report_for_the_chain(tmp_path):
    handlers = paths.run_dir() / "test/handlers"
    socket_of_shard = f"ControlSocket(UNIX, {handlers}$SHARD);"
    own = per_shard("seen :: Counter -> Queue -> DelayShaper(0.1) -> Unqueue", more=socket_of_shard)
    settings = {"front": "fastclick", "front_cores": 3, "ports": PORTS, "max_flows": 4096}
    path = write_chain(tmp_path, {"firewall": {}}, own, **settings)
    packets = many_flows()
    with lab.network(addressed=False) as network, live(network, path) as chain:
        inside, outside = Wire(network.client), Wire(network.server)
        inside.send(packets)
        assert sorted(outside.receive(60)) == sorted(packets)
        shares = [shard["packets"] for shard in chain.status()["shards"]]
        assert all(shares)
        for shard, prefix in enumerate(("", "shard1/", "shard2/")):
            count = f"{prefix}step2_elements/seen.count"
            assert read_handler(f"{handlers}0", count) == shares[shard]
            assert read_handler(f"{handlers}{shard}", count) == shares[shard]
            assert read_handler(f"{handlers}0", f"{prefix}step2_elements/seen.home_thread") == shard
        assert read_handler(f"{handlers}0", "step2.passed") == 60
        assert read_handler(f"{handlers}0", "shard2/step2.passed") == shares[2]

        chain.run(
            "reload", write_chain(tmp_path, {"firewall": {"rules": "allow udp"}}, own, **settings)
        )
        inside.send(packets)
        until(lambda: read_handler(f"{handlers}0", "step2.entered") == 120)
        front = Process.of("front", chain.pid("front"))
        os.kill(front.pid, signal.SIGTERM)
        assert sorted(outside.receive(60)) == sorted(packets)
        until(lambda: not front.alive())
