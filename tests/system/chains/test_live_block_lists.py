"""The blocklist step of a live chain."""

from scapy.layers.inet import IP

from appliance.bench import lab
from harness import write_chain
from packets import CLIENT, Flow, frames
from wires import Wire, live, until

STEP = {"blocklist": {"files": "bad.txt"}}


def test_a_reload_reads_the_list_again_and_stops_open_flows(tmp_path):
    (tmp_path / "bad.txt").write_text("192.0.2.1\n")
    path = write_chain(tmp_path, STEP, ports={"inside": "inside", "outside": "outside"})
    with lab.network(addressed=False) as network, live(network, path) as chain:
        inside, outside = Wire(network.client), Wire(network.server)
        packet, other = Flow().udp(CLIENT, b"x"), Flow(version=6).udp(CLIENT, b"x")
        inside.send([packet])
        assert outside.receive(1) == frames([packet])
        (tmp_path / "bad.txt").write_text(f"{packet[IP].dst}\n")
        chain.run("reload", path)
        inside.send([packet, other])
        assert outside.receive(1) == frames([other])
        until(lambda: chain.dropped() == {"blocklist": 1})
        assert "blocklist; networks" in chain.run("status").stdout
