"""Chains that share ports by VLAN, and one that only listens."""

import json

import pytest

from appliance.bench import lab
from harness import write_chain
from packets import CLIENT, SERVER, Flow, read_pcap
from wires import PORTS, Wire, live, until


@pytest.fixture(scope="module")
def network():
    with lab.network(addressed=False) as found:
        yield found


def test_each_chain_takes_its_own_vlans(network, tmp_path):
    def chain(name, port, vlans):
        step = {"firewall": {"rules": f"deny udp to any port {port}"}}
        ports = PORTS | {"vlans": vlans}
        return write_chain(
            tmp_path, step, name=name, ports=ports, max_flows=1024, front_cores=port + 1
        )

    client, server = Wire(network.client), Wire(network.server)
    sent = {
        (vlan, port): bytes(Flow(port, vlan=vlan).udp(CLIENT, b"x" * 30))
        for vlan in (30, 0, 10, 20)
        for port in (1, 2)
    }
    with live(network, chain("a", 1, [0, 10])) as first, live(network, chain("b", 2, 20)) as second:
        client.send(sent.values())
        assert set(server.receive(3)) == {sent[0, 2], sent[10, 2], sent[20, 1]}
        assert [each.status()["packets_in"] for each in (first, second)] == [4, 2]
        assert "b uses VLAN 20 of" in first.run("up", chain("c", 1, [5, 20]), status=2).stderr
        assert "own `vlans`" in first.run("up", chain("c", 1, []), status=2).stderr


def test_a_one_armed_chain_follows_both_directions_of_a_span_port(network, tmp_path, front):
    steps = [{"monitor": {"module": "changed-retransmissions"}}, {"mirror": {"folder": "."}}]
    steps.append({"monitor": {"module": "flow-log", "folder": "."}})
    path = write_chain(tmp_path, *steps, ports={"span": "inside"}, front=front, max_flows=1024)
    flow = Flow()
    packets = [*flow.open(), flow.tcp(SERVER, "PA", b"one")]
    flow.next[SERVER] -= 3
    packets.append(flow.tcp(SERVER, "PA", b"two"))
    with live(network, path) as chain:
        Wire(network.client).send(packets)
        until(lambda: chain.dropped() == {"consumed": 5})
        status = chain.status()
    assert (status["packets_out"], status["steps"][0]["counters"]) == (0, {"changed": 1})
    [log] = tmp_path.glob("*.jsonl")
    assert json.loads(log.read_text())["flow"]["pkts_toclient"] == 3
    [capture] = tmp_path.glob("*.pcapng")
    assert [each.data for each in read_pcap(capture)] == list(map(bytes, packets))
