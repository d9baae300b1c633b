"""A trial for an installed Tandem, which has none of the checkout's files."""

from harness import write_chain
from packets import Flow, write_pcap


def write_trial(folder):
    """Writes trial.yaml, and trial.pcap with one request that it blocks."""
    ports = {"inside": "inside", "outside": "outside"}
    write_chain(folder, {"inspect": {"rules": ["starter"]}}, name="trial", ports=ports)
    request = b"GET /tandem-test-block HTTP/1.1\r\nHost: example.org\r\n\r\n"
    write_pcap(folder / "trial.pcap", Flow().whole(request, b"HTTP/1.1 204 No Content\r\n\r\n"))
