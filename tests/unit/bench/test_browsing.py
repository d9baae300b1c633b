"""The web workload is well-formed HTTP, and hides its alerts where it says."""

import gzip
import io
from collections import defaultdict
from random import Random

import dpkt

from appliance.bench import browsing


def messages(stream, kind):
    file = io.BytesIO(stream)
    while file.tell() < len(stream):
        first_line = file.readline()
        headers = dpkt.http.parse_headers(file)
        has_body = {"content-length", "transfer-encoding"} & headers.keys()
        assert first_line.startswith(kind)
        yield headers, dpkt.http.parse_body(file, headers) if has_body else b""


def test_a_visit_is_whole_and_repeats():
    frames = list(browsing.frames(Random(1), visits=1))
    assert frames == list(browsing.frames(Random(1), visits=1))
    assert max(map(len, frames)) == 1514
    streams = defaultdict(bytes)
    for segment in (dpkt.ethernet.Ethernet(frame).data.data for frame in frames):
        if isinstance(segment, dpkt.tcp.TCP):
            streams[segment.sport, segment.dport] += segment.data
    requests, responses = [], []
    for (source, destination), stream in streams.items():
        if destination == 80:
            requests += messages(stream, (b"GET /", b"POST /"))
            responses += messages(streams[80, source], b"HTTP/1.1 ")
    assert len(requests) == len(responses) > 2 * len(streams)
    assert [body for _, body in requests if body] == [browsing.LOGIN]

    compressed = [body for headers, body in responses if "content-encoding" in headers]
    text = b"".join(map(gzip.decompress, compressed))
    assert len(text) > 3 * sum(map(len, compressed))
    assert text.count(browsing.OBFUSCATED) == 1
    assert not any(browsing.OBFUSCATED in stream for stream in streams.values())
