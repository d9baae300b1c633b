"""A TCP frame that arrives offloaded is cut up for the steps, and what passes leaves joined."""

import pytest
from scapy.layers.l2 import Dot1AD, Dot1Q

from appliance.bench import lab
from appliance.host import commands
from harness import frozen, inspect_step, write_chain
from offloaded_frames import (
    DATA,
    STEP,
    announce_offloads,
    damaged,
    packet_socket,
    payloads_until,
    send_offloaded,
    upload,
)
from packets import CLIENT, SERVER, Flow, frames
from wires import PORTS, Wire, live, until

RULES = 'drop tcp any any -> any any (msg:"forbidden"; content:"FORBIDDEN"; sid:1;)'
INSPECTED_PORT = 81
TAGS = {"bare": [], "vlan": [Dot1Q(vlan=5, prio=3)], "qinq": [Dot1AD(vlan=100), Dot1Q(vlan=5)]}


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("joined")
    steps = [
        inspect_step(folder, RULES, match=f"tcp to any port {INSPECTED_PORT}"),
        {"mirror": {"interface": "copies"}},
    ]
    with (
        lab.network(addressed=False) as network,
        live(network, write_chain(folder, *steps, name="joined", ports=PORTS)) as running,
    ):
        for port in (80, INSPECTED_PORT):
            announce_offloads(running, port)
        yield running


@pytest.fixture
def outside(chain):
    """The far end of the outside port, which starts each test with its usual settings."""
    set_outside_port(chain, offloads="on", mtu=1500)
    return Wire(chain.network.server)


def set_outside_port(chain, offloads, mtu):
    middle = chain.network.middle
    commands.run(*chain.network.within(middle, "ethtool", "-K", "outside", "tx", offloads))
    commands.run("ip", "-n", middle, "link", "set", "outside", "mtu", str(mtu))


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("tags", TAGS.values(), ids=TAGS)
def test_it_leaves_whole_and_the_kernel_cuts_it_into_the_same_segments(
    chain, outside, version, tags
):
    whole, segments = upload(Flow(version=version), tags=tags)
    send_offloaded(chain, whole)
    payloads = payloads_until(outside, len(DATA))
    assert b"".join(payloads) == DATA
    assert len(payloads) < len(segments)

    set_outside_port(chain, offloads="off", mtu=1500)
    send_offloaded(chain, whole)
    assert outside.receive(len(segments)) == segments


def test_each_segment_is_counted_and_mirrored_by_itself(chain, outside):
    whole, segments = upload(Flow())
    before = chain.status()
    with packet_socket(chain.network.middle, "copies") as copies:
        send_offloaded(chain, whole)
        assert [copies.recv(1 << 16) for _ in segments] == segments
    payloads_until(outside, len(DATA))
    after = chain.status()
    for key in ("packets_in", "packets_out"):
        assert after[key] - before[key] == len(segments)
    assert after["bytes_in"] - before["bytes_in"] == sum(map(len, segments))


def test_only_the_segments_that_passed_leave(chain, outside):
    flow, inside = Flow(INSPECTED_PORT), Wire(chain.network.client)
    for packet, (near, far) in zip(
        flow.open(), [(inside, outside), (outside, inside), (inside, outside)], strict=True
    ):
        near.send([packet])
        far.receive(1)
    innocent = DATA[: 4 * STEP]
    send_offloaded(chain, upload(flow, innocent + b"FORBIDDEN" + DATA[: 3 * STEP])[0])
    assert b"".join(payloads_until(outside, len(innocent))) == innocent
    until(lambda: sum(chain.dropped().get(each, 0) for each in ("ids_rule", "flow_blocked")) == 4)
    marker = frames([Flow().udp(CLIENT, b"the end")])
    inside.send(marker)
    assert outside.receive(1) == marker


def test_a_bad_checksum_among_good_segments_stays_bad(chain, outside):
    whole, segments = upload(Flow())
    set_outside_port(chain, offloads="off", mtu=1500)
    send_offloaded(chain, whole)  # from now on, this sender's segments may be joined
    outside.receive(len(segments))
    segments[3] = damaged(segments[3])
    with frozen(chain.pid("switch")):  # so that they are in one burst
        Wire(chain.network.client).send(segments)
    assert outside.receive(len(segments)) == segments


def test_segments_that_arrive_one_by_one_are_not_joined(chain, outside):
    flow = Flow()
    flow.next[SERVER] = 123_456  # no offloaded frame has acknowledged this
    _, segments = upload(flow)
    with frozen(chain.pid("switch")):
        Wire(chain.network.client).send(segments)
    assert outside.receive(len(segments)) == segments


def test_a_program_that_reads_a_veth_gets_single_packets(chain, outside):
    whole, segments = upload(Flow(8080))
    send_offloaded(chain, whole)
    assert outside.receive(len(segments)) == segments


def test_segments_over_the_mtu_are_refused_and_counted(chain, outside):
    whole, segments = upload(Flow())
    set_outside_port(chain, offloads="on", mtu=len(segments[0]) - 14 - 1)
    send_offloaded(chain, whole)
    assert outside.receive(1) == segments[-1:]
    assert chain.dropped()["edge_send_failed"] == len(segments) - 1

    set_outside_port(chain, offloads="on", mtu=len(segments[0]) - 14)
    send_offloaded(chain, whole)
    assert len(payloads_until(outside, len(DATA))) < len(segments)
