"""Fills a real `tandem serve` through a chain's events logs, and times its searches over HTTP."""

import json
import random
import time
from base64 import b64encode
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate, combinations
from urllib.parse import urlencode

from appliance.bench.measure import Options, Report, interleave
from appliance.bench.served import CHAIN, Server, serving

DAYS, HOSTS, SERVERS = 6, 20_000, 100_000
CHUNK = 100_000
MIXTURES = 200
"""So many searches have three to eight filters, chosen at random."""

_FIRST_FLOW = 1 << 45
_PUBLIC = "192.0.2.1"
_HEAD = (
    '{"timestamp":"%s","flow_id":%d,"event_type":"%%s","src_ip":"%s","src_port":%d,'
    '"dest_ip":"%s","dest_port":%d,"proto":"%s","community_id":"%s",%%s}\n'
)
_NAT = '"nat":{"src_ip":"%s","src_port":%d,"dest_ip":"%s","dest_port":%d,"community_id":"%s"}'
_DNS = (
    '"dns":{"version":3,"type":"%s","tx_id":0,"id":4242,"flags":"8180","rd":true,"opcode":0,'
    '"rcode":"NOERROR","queries":[{"rrname":"%s","rrtype":"A"}]%s}'
)
_ANSWER = ',"answers":[{"rrname":"%s","rrtype":"A","ttl":300,"rdata":"%s"}]'
_HTTP = (
    '"http":{"hostname":"%s","url":"/assets/%x/app.js","http_user_agent":"Mozilla/5.0 (X11; Linux '
    'x86_64) Firefox/%d.0","http_content_type":"text/javascript","http_method":"GET",'
    '"protocol":"HTTP/1.1","status":200,"length":4096}'
)
_FILE = '%s,"fileinfo":{"filename":"/app.js","state":"CLOSED","sha256":"%064x","size":4096}'
_TLS = '"tls":{"sni":"%s","version":"TLS 1.3","client_alpns":["h2","http/1.1"]}'
_FLOW = (
    '"app_proto":"tls","flow":{"pkts_toserver":12,"pkts_toclient":14,"bytes_toserver":1800,'
    '"bytes_toclient":9000,"age":2,"state":"closed","reason":"timeout","alerted":false}'
)
_DROP = '"drop":{"reason":"%s","packets":3,"bytes":180,"step":%d,"kind":"firewall","rule":4}'

_SERVICES = {53: 40, 443: 30, 80: 10, 23: 20}
"""Each port's share of the connections. Those to the last are dropped."""


def _community_id(number: int) -> str:
    return f"1:{b64encode(pow(3, number + 200, (1 << 160) - 47).to_bytes(20)).decode()}"


def _host(rank: int) -> str:
    return f"10.0.{rank % 128}.{rank // 128}"


def _server(rank: int) -> str:
    if rank % 10 == 9:
        return f"2001:db8:{rank >> 8:x}::{rank & 255:x}"
    return f"198.{18 + rank % 2}.{rank >> 1 & 255}.{rank >> 9}"


def _name(rank: int) -> str:
    return f"www.site{rank}.example.{'org' if rank % 2 else 'com'}"


class _Network:
    """Hosts and servers each follow Zipf's law. A third of the connections are translated."""

    def __init__(self, count: int) -> None:
        self._chance = random.Random(1)
        self._weights = list(accumulate(1 / rank for rank in range(1, SERVERS + 1)))
        self._start, self._pace = time.time() - DAYS * 86400, DAYS * 86400 / count
        self.flows = self.records = 0

    def _ranks(self, count: int) -> Iterator[int]:
        weights = self._weights[:count]
        while True:
            yield from self._chance.choices(range(count), cum_weights=weights, k=1000)

    def _records(self, port: int, server: int) -> list[tuple[str, str]]:
        name, bits = _name(server), self._chance.getrandbits
        if port == 53:
            answer = _DNS % ("response", name, _ANSWER % (name, _server(server)))
            return [("dns", _DNS % ("request", name, "")), ("dns", answer)]
        if port == 443:
            return [("tls", _TLS % name), ("flow", _FLOW)]
        http = _HTTP % (name, bits(32), 100 + bits(5))
        return [("http", http), ("fileinfo", _FILE % (http, bits(256))), ("flow", _FLOW)]

    def more(self, count: int) -> tuple[str, str]:
        """At least so many lines, for the front end's log and a worker's."""
        front: list[str] = []
        worker: list[str] = []
        ports = self._chance.choices(list(_SERVICES), list(_SERVICES.values()), k=count)
        for port, host, server in zip(
            ports, self._ranks(HOSTS), self._ranks(SERVERS), strict=False
        ):
            if (made := len(front) + len(worker)) >= count:
                break
            number, self.flows = self.flows, self.flows + 1
            moment = datetime.fromtimestamp(self._start + (self.records + made) * self._pace, UTC)
            start = moment.isoformat(), _FIRST_FLOW + number
            far = "198.51.100.53" if port == 53 else _server(server), port
            proto = "UDP" if port == 53 else "TCP"
            near = _host(host), 32768 + number * 7919 % 28000
            head = _HEAD % (*start, *near, *far, proto, _community_id(2 * number))
            if port == 23:
                reason = "firewall" if number % 1000 else "rate_limit"
                front.append(head % ("drop", _DROP % (reason, 1 + number % 2)))
                continue
            if number % 3 == 0:
                near, identity = (_PUBLIC, 1024 + number % 30000), _community_id(2 * number + 1)
                front.append(head % ("nat", _NAT % (*near, *far, identity)))
                head = _HEAD % (*start, *near, *far, proto, identity)
            worker += (head % each for each in self._records(port, server))
        self.records += len(front) + len(worker)
        return "".join(front), "".join(worker)


def _fill(server: Server, options: Options) -> float:
    """Returns the records stored each second. A chunk is made while the last is stored."""
    network, started = _Network(options.records), time.monotonic()
    while network.records < options.records:
        options.progress("Storing records", network.records, options.records)
        front, worker = network.more(min(CHUNK, options.records - network.records))
        server.catch_up("events", but=CHUNK)
        server.log(front, "events", "front")
        server.log(worker, "events", "step2-worker1")
    server.catch_up("events")
    return network.records / (time.monotonic() - started)


def _values() -> dict[str, dict[str, object]]:
    """Of each filter. The rare ones are in the oldest records."""
    return {
        "event_type": {"common": "dns", "several": "tls,flow,drop", "absent": "ssh"},
        "chain": {"common": CHAIN, "absent": "other"},
        "since": {"hour": "1h"},
        "until": {"days_ago": "3d"},
        "flow_id": {"rare": _FIRST_FLOW + 3, "absent": 1},
        "community_id": {"rare": _community_id(6), "absent": _community_id(-1)},
        "address": {"common": _host(0), "public": _PUBLIC, "rare": _host(HOSTS - 1)}
        | {"absent": "10.9.9.9", "8": "10.0.0.0/8", "17": "10.0.0.0/17", "25": "10.0.0.0/25"}
        | {"servers": "198.18.0.0/17", "ipv6": "2001:db8::/33", "any": "0.0.0.0/0"},
        "port": {"common": 443, "dropped": 23, "rare": 32768, "absent": 7},
        "proto": {"common": "tcp", "other": "udp", "absent": "sctp"},
        "reason": {"common": "firewall", "rare": "rate_limit", "absent": "too_long"},
        "step": {"common": 1, "absent": 9},
        "text": {"common": "example.com", "rare": _name(SERVERS - 1), "absent": "com.example"}
        | {"agent": "Mozilla/5.0 (X11; Linux x86_64) Firefox/101.0", "hash": "ab" * 32},
    }


def _combinations() -> Iterator[dict[str, object]]:
    """The API refuses a range that ends before it starts, so one with both ends starts earlier."""
    return (
        each | {"since": "4d"} if {"since", "until"} <= each.keys() else each for each in _mixed()
    )


def _mixed() -> Iterator[dict[str, object]]:
    values = {name: list(each.values()) for name, each in _values().items()}
    for first, second in combinations(values, 2):
        yield from ({first: a, second: b} for a in values[first] for b in values[second])
    chance = random.Random(2)
    for _ in range(MIXTURES):
        names = chance.sample(list(values), chance.randrange(3, 9))
        yield {name: chance.choice(values[name]) for name in names}


def _paths() -> dict[str, str]:
    found = {"all": "/events", "long_page": "/events?limit=500&port=32768"}
    for name, values in _values().items():
        found |= {f"{name}_{k}": f"/events?{urlencode({name: v})}" for k, v in values.items()}
    found["connection"] = f"/connections/{CHAIN}/{_FIRST_FLOW + 3}"
    return found | {"host_common": f"/hosts/{_host(0)}", "host_rare": f"/hosts/{_host(HOSTS - 1)}"}


def run(options: Options, report: Report) -> None:
    with serving() as server:
        server.seconds("/settings/events", "PUT", json.dumps({"keep_mb": 1 << 20}))
        about = f"records stored each second, up to {options.records:,}"
        report.add("events_ingest", about, [_fill(server, options)])
        size = (server.state / "web/events.db").stat().st_size
        report.add("events_size", "bytes for each record", [size / options.records])
        asks = {name: partial(server.seconds, path) for name, path in _paths().items()}
        for name, seconds in interleave("searches", options, asks).items():
            about = f"milliseconds for the search {name}"
            report.add(f"events_{name}", about, (1000 * each for each in seconds))
        queries, took = list(map(urlencode, _combinations())), {}
        for done, query in enumerate(queries):
            options.progress("Measuring combinations", done, len(queries))
            took[query] = 1000 * server.seconds(f"/events?{query}")
    slowest = max(took, key=took.__getitem__)
    about = f"milliseconds for each of {len(took)} combinations; the slowest is {slowest}"
    report.add("events_combinations", about, took.values())
