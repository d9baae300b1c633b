"""The front end skips the checksums that the switch has made, and no sender can use that."""

import pytest
from scapy.layers.inet import IP
from scapy.layers.l2 import Ether

from appliance.bench import lab
from harness import inspect_step, write_chain
from offloaded_frames import DATA, STEP, damaged, payloads_until, send_offloaded, upload
from offloading import RULES, Offloading
from packets import Flow
from vhost_hosts import vhost_hosts
from wires import PORTS, Wire, live

FIREWALL = {"firewall": {"default": "allow", "rules": []}}
KEYS = ("checksums_skipped", "bad_checksums", "bytes_in")


@pytest.mark.parametrize("front_cores", [1, 2])
def test_only_what_the_switch_has_cut_goes_unverified(tmp_path, front, front_cores):
    settings = {"front": front, "front_cores": front_cores, "max_flows": 1024}
    path = write_chain(tmp_path, FIREWALL, ports=PORTS, **settings)
    whole, segments = upload(Flow())
    size = sum(map(len, segments))
    with lab.network(addressed=False) as network, live(network, path) as chain:
        inside, outside = Wire(network.client), Wire(network.server)
        send_offloaded(chain, whole)
        assert b"".join(payloads_until(outside, len(DATA))) == DATA
        assert [chain.status()[key] for key in KEYS] == [len(DATA) // STEP, 0, size]

        guess = damaged(segments[0]) + bytes(16)
        inside.send([guess])
        assert outside.receive(1) == [guess]
        assert [chain.status()[key] for key in KEYS] == [len(DATA) // STEP, 1, size + len(guess)]


def test_a_vm_never_sees_the_secret(tmp_path):
    """On the switch path, segments go from the kernel port straight to the VM."""
    with lab.network() as network, vhost_hosts(network, ["inside"]) as ports:
        path = write_chain(tmp_path, inspect_step(tmp_path, RULES), ports=ports, max_flows=1024)
        chain = Offloading(network, "test", "switch")
        with live(network, path), chain.download():
            received = [Ether(frame) for frame in Wire(network.client).receive(200)]
            assert chain.status()["checksums_skipped"] > 0
    segments = [each for each in received if IP in each and each[IP].len > 1000]
    assert len(segments) > 100
    assert {len(each) - each[IP].len for each in segments} == {14}
