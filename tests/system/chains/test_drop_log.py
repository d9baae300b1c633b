"""The drop log of live chains."""

from collections import Counter
from contextlib import closing

import drop_cases
from appliance.alerts import event_logs
from appliance.bench import lab
from appliance.core import paths
from appliance.host import commands
from harness import write_chain
from packets import CLIENT, Flow
from wires import PORTS, Wire, live, until


def logged(chain):
    return list(event_logs.every(paths.events_dir() / chain.name, ["drop"]))


def totals(chain):
    found = Counter()
    for record in logged(chain):
        found[record["drop"]["reason"]] += record["drop"]["packets"]
    return found


def send_cases(chain, cases):
    """Each packet once the one before it has left the chain, or is waiting there."""
    inside, outside = Wire(chain.network.client), Wire(chain.network.server)
    with closing(inside.socket), closing(outside.socket):
        for case in cases:
            for packet in case.packets:
                sides = (
                    (inside, outside) if drop_cases.is_from_inside(packet) else (outside, inside)
                )
                sides[0].send([packet])
                while packet is not case.packets[-1] and sides[1].receive(1) != [bytes(packet)]:
                    pass
            if case.reason == "ids_rule":
                until(lambda case=case: case.named in map(drop_cases.named, logged(chain)))
    wanted = Counter(case.named for case in cases)
    until(lambda: len(logged(chain)) >= len(cases))
    assert Counter(map(drop_cases.named, logged(chain))) == wanted


def send(chain, packets):
    with closing((wire := Wire(chain.network.client)).socket):
        wire.send(packets)


def test_each_drop_is_named_a_flood_is_counted_and_nothing_is_lost(tmp_path, own_state):
    def write(**settings):
        return write_chain(tmp_path, *steps, ports=PORTS, max_flows=4096, **settings)

    steps = drop_cases.guarding_steps(tmp_path)
    with lab.network(addressed=False) as network, live(network, write()) as chain:
        send_cases(chain, list(drop_cases.guarding_cases()))

        assert "restart" not in chain.run("reload", write(drop_log_rate=5)).stdout
        send(chain, [bytes(Flow(23, port).tcp(CLIENT, "S")) for port in range(1000, 1200)])
        until(lambda: totals(chain)["firewall"] == 203)
        left_out = sum(
            each["drop"]["packets"] for each in logged(chain) if "left_out" in each["drop"]
        )
        assert chain.status()["event_log"]["drops_left_out"] == left_out > 100
        assert f"{left_out} drops past the rate were only counted" in chain.run("status").stdout

        chain.run("block", "10.0.0.66")
        commands.run("ip", "-n", network.middle, "link", "set", "outside", "mtu", "600")
        send(chain, [Flow(53).udp(CLIENT, bytes(1000))])
        until(lambda: chain.dropped().get("edge_send_failed"))
        send(chain, [Flow(hosts=("10.0.0.66", "203.0.113.1")).udp(CLIENT, b"")])
        dropped = until(lambda: (found := chain.dropped()).get("address_blocked") and found)
    assert totals(chain) == dropped
    last = {drop_cases.named(each): each for each in logged(chain)}
    assert last["address_blocked", None, None, None]["src_ip"] == "10.0.0.66"
    assert "src_ip" not in last["edge_send_failed", None, None, None]


def test_a_gateways_drops_are_named_until_the_log_is_turned_off(tmp_path, own_state, front):
    def write(**settings):
        steps = drop_cases.gateway_steps()
        return write_chain(tmp_path, *steps, ports=PORTS, max_flows=4096, front=front, **settings)

    cases = list(drop_cases.gateway_cases())
    with lab.network(addressed=False) as network, live(network, write()) as chain:
        send_cases(chain, cases)
        chain.run("reload", write(drop_log=False))
        send(chain, [Flow(version=6).udp(CLIENT, b"")])
        until(lambda: chain.dropped()["gateway_ipv6"] == 2)
        assert "drop log  off" in chain.run("status").stdout
    assert len(logged(chain)) == len(cases)
