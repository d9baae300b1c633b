"""Each step's effect on packets, through the real switch and the real engine."""

import pytest
from scapy.layers.inet import ICMP, IP, TCP, fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, fragment6
from scapy.layers.l2 import ARP, Ether

import starter_traffic
from harness import inspect_step
from packets import CLIENT, HOSTS, MACS, SERVER, Flow, frames

DROP = 'drop tcp any any -> any any (flow:established; content:"secret"; sid:1;)\n'


def rule(action, more="", proto="tcp"):
    return f'{action} {proto} any any -> any any (content:"secret"; {more} sid:1;)\n'


def test_every_starter_rule_fires_on_its_case_and_none_on_ordinary_traffic(replay):
    attacks = [packet for case in starter_traffic.ATTACKS.values() for packet in case()]
    result = replay(starter_traffic.benign() + attacks, {"inspect": {"rules": ["starter"]}})
    assert result.summary["steps"][0]["rules"] == {"loaded": len(result.sids), "rejected": []}
    assert sorted(result.sids) == sorted(starter_traffic.ATTACKS)


@pytest.mark.parametrize("version", [4, 6])
def test_a_drop_blocks_the_flow_and_the_front_end_remembers(replay, tmp_path, version):
    flow, other = Flow(version=version), Flow(81, version=version).whole()
    opening = flow.open()
    packets = [*opening, flow.tcp(CLIENT, "PA", b"secret"), 20, *flow.say(SERVER, b"x"), *other]
    result = replay(packets, inspect_step(tmp_path, DROP))
    assert result.frames == frames(opening + other)
    assert result.summary["dropped"] == {"ids_rule": 1, "flow_blocked": 2}
    assert result.summary["steps"][0]["inspected"] == 14
    assert [alert["alert"]["action"] for alert in result.alerts] == ["blocked"]


@pytest.mark.parametrize("version", [4, 6])
def test_a_reject_resets_both_ends(replay, tmp_path, version):
    flow = Flow(version=version, vlan=5)
    packets = [*flow.open(), flow.tcp(CLIENT, "PA", b"secret")]
    result = replay(packets, inspect_step(tmp_path, rule("reject")))
    assert (result.summary["packets_made"], result.summary["dropped"]) == (2, {"ids_rule": 1})
    resets = [Ether(frame) for frame in result.frames[3:]]
    assert [(each.dst, each.vlan, each.dport, each.seq, each[TCP].flags) for each in resets] == [
        (MACS[CLIENT], 5, 40000, 5001, "RA"),
        (MACS[SERVER], 5, 80, 1001, "RA"),
    ]


def test_a_rejected_datagram_gets_an_icmp_error(replay, tmp_path, pairing):
    step = inspect_step(tmp_path, rule("reject", proto="udp"))
    [error] = map(Ether, replay([Flow().udp(CLIENT, b"secret")], step).frames)
    code = {"suricata": 10, "snort": 3}[pairing.engine]  # prohibited, or port unreachable
    assert (error[IP].dst, error[ICMP].type, error[ICMP].code) == (HOSTS[4][CLIENT], 3, code)


@pytest.mark.parametrize("action", ["drop", "reject"])
def test_an_ids_step_changes_nothing_and_never_says_blocked(replay, tmp_path, action):
    packets = Flow().whole(b"secret")
    result = replay(packets, inspect_step(tmp_path, rule(action), mode="ids"))
    assert result.frames == frames(packets)
    assert {alert["alert"]["action"] for alert in result.alerts} == {"allowed"}


@pytest.mark.parametrize("version", [4, 6])
def test_replace_rewrites_the_packet_and_its_checksum(replay, tmp_path, version):
    step = inspect_step(tmp_path, rule("alert", 'replace:"public";'))
    result = replay(Flow(version=version).whole(b"a secret b"), step)
    assert result.frames == frames(Flow(version=version).whole(b"a public b"))
    assert result.summary["steps"][0]["replaced"] == 1


@pytest.mark.parametrize("metadata", [True, False])
def test_flows_that_end_are_released_in_the_engine(replay, tmp_path, metadata):
    packets = [Flow(1000 + port).udp(end, b"x") for port in range(200) for end in (CLIENT, SERVER)]
    packets += [700, Flow().udp(CLIENT, b"later")]
    result = replay(packets, inspect_step(tmp_path, DROP, metadata=metadata))
    engine = result.summary["steps"][0]["workers"][0]["engine"]
    assert result.summary["flows"]["expired"] == 200
    assert (engine["flow_ends"], engine["flows_released"]) == ((200, 200) if metadata else (0, 0))


def test_workers_share_the_flows_and_miss_nothing(replay, tmp_path):
    flows = [Flow(hosts=(f"10.0.0.{n}", "203.0.113.1")) for n in range(1, 61)]
    packets = [packet for flow in flows for packet in flow.whole(b"secret")]
    result = replay(packets, inspect_step(tmp_path, rule("alert", "flow:established;"), workers=3))
    assert sorted(alert["src_ip"] for alert in result.alerts) == sorted(f.hosts[0] for f in flows)
    assert result.frames == frames(packets)
    assert all(worker["packets"] >= 100 for worker in result.summary["steps"][0]["workers"])


def test_two_engines_in_series_each_see_whole_conversations(replay, tmp_path, pairing):
    inbound = Flow(81, hosts=HOSTS[4][::-1])
    packets = Flow().whole(b"secret") + inbound.whole(b"secret")
    first = inspect_step(tmp_path, rule("alert", f"flow:established; {pairing.bypass}"))
    second = inspect_step(tmp_path, rule("alert", "flow:established;").replace("sid:1", "sid:2"))
    result = replay(packets, first, second)
    assert sorted(result.sids) == [1, 1, 2, 2]
    assert result.frames == frames(packets)


def test_a_firewall_beside_an_ips_admits_what_is_allowed_in_either_direction(replay, tmp_path):
    inbound = HOSTS[4][::-1]
    allowed = Flow(443).whole() + Flow(22, hosts=inbound).whole() + Flow(443, version=6).whole()
    allowed.append(Ether(src=MACS[0], dst=MACS[1]) / ARP(hwsrc=MACS[0], psrc="10.0.0.1"))
    denied = Flow(22).whole() + Flow(443, hosts=inbound).whole()
    rules = ["allow tcp from home to external port 443", "allow inbound tcp to 10.0.0.1 port 22"]
    firewall = {"firewall": {"default": "deny", "rules": rules}}
    result = replay(denied + allowed, firewall, inspect_step(tmp_path, DROP))
    assert result.frames == frames(allowed)
    assert result.summary["steps"][0]["rule_hits"] == [2, 1]


def test_a_denied_service_passes_nothing_in_either_direction(replay):
    firewall = {"firewall": {"rules": ["deny tcp from any to any port 23"]}}
    result = replay(Flow(23).whole() + Flow(23, version=6).whole(), firewall)
    assert (result.frames, result.summary["dropped"]) == ([], {"firewall": 20})


def test_where_home_net_does_not_decide_the_initiator_is_inside(replay):
    firewall = {"firewall": {"default": "deny", "rules": ["allow outbound ip"]}}
    packets = Flow(hosts=("198.51.100.9", "198.51.100.1")).whole()
    packets += Flow(hosts=("10.0.0.1", "10.0.0.2")).whole()
    assert replay(packets, firewall).frames == frames(packets)


def fragments(port, version):
    packet = Flow(port, version=version).udp(CLIENT, bytes(3000))
    if version == 4:
        packet[IP].id = port
        return fragment(packet, 1200)
    ip = packet[IPv6]
    header = Flow(version=6).ip(CLIENT) / IPv6ExtHdrFragment(id=port)
    return fragment6(header / ip.payload, 1280)


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("order", [1, -1])
def test_fragments_follow_their_head_through_the_firewall(replay, version, order):
    allowed, denied, headless = (fragments(port, version) for port in (53, 69, 70))
    packets = denied[::order] + headless[1:] + allowed[::order]
    result = replay(packets, {"firewall": {"rules": ["deny udp to any port 69"]}})
    assert sorted(result.frames) == sorted(frames(allowed))
    assert result.summary["dropped"] == {"firewall": 3, "fragment_orphan": 2}


def test_a_drop_hides_no_other_alert_on_its_packet(replay, tmp_path):
    other = rule("alert", proto="udp").replace("sid:1", "sid:2")
    step = inspect_step(tmp_path, rule("drop", proto="udp") + other)
    assert sorted(replay([Flow().udp(CLIENT, b"secret")], step).sids) == [1, 2]


def test_a_match_across_segments_blocks_the_rest_of_the_stream(replay, tmp_path, pairing):
    flow = Flow(5555)
    packets = flow.open() + flow.say(CLIENT, bytes(997) + b"sec")
    packets += [each for _ in range(30) for each in flow.say(CLIENT, b"ret" + bytes(997))]
    result = replay(packets, inspect_step(tmp_path, DROP))
    assert [alert["alert"]["action"] for alert in result.alerts] == ["blocked"]
    # Snort joins the segments of a protocol that it does not parse only every paf_max bytes.
    passed = sum(len(frame) > 1000 for frame in result.frames)
    assert passed == {"suricata": 1, "snort": 16}[pairing.engine]
