"""Runs the capture fuzzer from seeds that hold tunnels, which it would be slow to find itself."""

import test_fuzzers
import tunnels
from packets import CLIENT, Flow, write_pcap

pytestmark = test_fuzzers.pytestmark


def tunnel_seeds(folder):
    packets = tunnels.conversations(b"hello", spoilt=True)
    gtp = bytes.fromhex("34ff0000000000010000008501100100") + bytes(Flow().tcp(CLIENT, "S"))[14:]
    firsts = packets[:: len(packets) // len(tunnels.WRAPPERS)]
    for packet in [*firsts, Flow(port=2152).udp(CLIENT, gtp)]:
        yield write_pcap(folder / "seed", [packet]).read_bytes()


def test_the_capture_fuzzer_finds_nothing_in_tunnels(tmp_path):
    test_fuzzers.test_a_fuzzer_finds_nothing(tmp_path, "capture", tunnel_seeds, 5_000)
