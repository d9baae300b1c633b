"""A segment that tandem-capture wrote, with a connection for each way of being incomplete."""

import gzip
import io

import dpkt
import pytest

from appliance.capture import folders, segment
from appliance.capture.connection import Connection
from appliance.core.errors import NotFoundError, TandemError
from stored import versions


@pytest.fixture(params=versions("capture"))
def path(request, own_state):
    made = folders.make("edge") / "000000000001.segment"
    made.write_bytes(gzip.decompress(request.param.read_bytes()))
    return made


def connection(flow_id):
    return Connection(folders.find("edge", flow_id), folders.open_segment)


def test_the_newest_version_has_a_fixture():
    assert len(versions("capture")) == segment.VERSION


@pytest.mark.parametrize(
    ("flow_id", "numbers", "omissions"),
    [
        (1, [0, 1, 2], {}),
        (2, [5, 6, 7], {"rolled_out": 5}),
        (3, [0, 2, 4], {"missed": 2}),
        (4, [2, 3, 4], {"missed": 2}),
        (5, [9, 10, 11], {"rolled_out": 8, "missed": 1}),
        (6, [0, 1, 2], {"missed": 4, "limit": None}),
    ],
)
def test_a_connection_and_what_it_lacks(path, flow_id, numbers, omissions):
    """Each frame is filled with its number, which is also its second."""
    summary = connection(flow_id).summary()
    assert {each.reason: each.packets for each in summary.omissions} == omissions
    assert (summary.whole, summary.packets, summary.bytes) == (not omissions, 3, 180)
    file = b"".join(connection(flow_id).pcapng())
    expected = [(1_700_000_000 + number, bytes([number]) * 60) for number in numbers]
    assert list(dpkt.pcapng.Reader(io.BytesIO(file))) == expected
    assert all(each.text.encode() in file for each in summary.omissions)


@pytest.mark.parametrize(("flow_id", "why"), [(7, "missed 2 packets"), (8, "has no packet")])
def test_a_connection_without_packets_has_no_file(path, flow_id, why):
    assert connection(flow_id).summary().packets == 0
    with pytest.raises(NotFoundError, match=why):
        connection(flow_id).pcapng()


def test_a_segment_that_rolls_out_fails_its_download(path):
    pieces = connection(1).pcapng()
    path.unlink()
    with pytest.raises(NotFoundError, match="deleted to make room"):
        list(pieces)


@pytest.mark.parametrize("lost", [b"", bytes(1000)])
def test_packets_that_never_reached_the_disk(path, lost):
    path.write_bytes(path.read_bytes()[:-1000] + lost)
    with pytest.raises(TandemError, match="damaged"):
        connection(1).summary()


def test_a_segment_from_a_later_release_is_refused(path):
    data = path.read_bytes()
    path.write_bytes(data[:8] + b"\x63" + data[9:])
    with pytest.raises(TandemError, match="later release"):
        connection(1)
