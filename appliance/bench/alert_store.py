"""Fills a real `tandem serve` through a worker's log, and times its API over HTTP."""

import json
import random
import threading
import time
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate

from appliance.bench import traffic
from appliance.bench.measure import Options, Report, Run, interleave, ratio
from appliance.bench.served import Server, serving
from appliance.bench.traffic import Contender

DAYS, SIGNATURES, HOSTS = 29, 2000, 50_000
CHUNK = 250_000
STORM_RATE = 10_000
"""The last fifth of the alerts are stamped so many to the second."""

FILTERS = {
    "all": "",
    "default": "since=24h&acknowledged=false",
    "severity": "severity=1",
    "common_sid": "sid=2000000",
    "rare_sid": "sid=2001999",
    "blocked": "action=blocked&chain=bench&since=7d",
    "text": "text=number%2012",
    "common_address": "address=10.0.0.0",
    "rare_address": "address=10.0.195.79",
    "small_network": "address=10.0.100.0/24",
    "large_network": "address=10.0.0.0/8",
}
VIEWS = {"list": "/alerts", "groups": "/alerts/groups", "histogram": "/alerts/histogram"}

_LINE = (
    '{"timestamp":"%s","event_type":"alert","src_ip":"10.0.%d.%d","src_port":%d,'
    '"dest_ip":"203.0.%d.%d","dest_port":443,"proto":"TCP","alert":{"action":"%s","gid":1,'
    '"signature_id":%d,"rev":1,"signature":"Generated signature number %d","category":"Generated",'
    '"severity":%d},"payload":"' + "QUJD" * 50 + '"}\n'
)


def _lines(times: list[float], chance: random.Random) -> str:
    """Signatures and addresses each follow Zipf's law."""

    def zipf(count: int) -> list[int]:
        weights = list(accumulate(1 / rank for rank in range(1, count + 1)))
        return chance.choices(range(count), cum_weights=weights, k=len(times))

    return "".join(
        _LINE
        % (
            *(datetime.fromtimestamp(moment, UTC).isoformat(), *divmod(src, 256), 1024 + src),
            *(*divmod(dest, 256), "allowed" if rule % 10 else "blocked", 2_000_000 + rule),
            *(rule, 1 + rule % 3),
        )
        for moment, rule, src, dest in zip(
            times, *map(zipf, (SIGNATURES, HOSTS, HOSTS)), strict=True
        )
    )


def _fill(server: Server, options: Options) -> list[float]:
    """Returns the alerts stored each second, for each chunk."""
    chance, now, calm = random.Random(1), time.time(), options.alerts * 4 // 5
    storm = now - (options.alerts - calm) / STORM_RATE
    rates = []
    for first in range(0, options.alerts, CHUNK):
        options.progress("Storing alerts", first, options.alerts)
        times = [
            storm + (n - calm) * (DAYS * 86400 / calm if n < calm else 1 / STORM_RATE)
            for n in range(first, min(first + CHUNK, options.alerts))
        ]
        server.log(_lines(times, chance))
        started = time.monotonic()
        server.catch_up()
        rates.append(len(times) / (time.monotonic() - started))
    return rates


def _during_storm(server: Server, chain: Contender, packets: int) -> Run:
    tenth = _lines([time.time()] * (STORM_RATE // 10), random.Random(2))
    done = threading.Event()

    def storm() -> None:
        while not done.wait(0.1):
            server.log(tenth)

    (thread := threading.Thread(target=storm)).start()
    try:
        return chain.measure(packets, 1000)
    finally:
        done.set()
        thread.join()
        server.catch_up()


def run(options: Options, report: Report) -> None:
    with serving() as server:
        server.seconds("/settings/alerts", "PUT", json.dumps({"keep_mb": 1 << 20}))
        about = f"alerts stored each second, up to {options.alerts:,}"
        report.add("alerts_ingest", about, _fill(server, options))
        asks = {
            f"{view}_{name}": partial(server.seconds, f"{path}?{query}")
            for view, path in VIEWS.items()
            for name, query in FILTERS.items()
        }
        for name, seconds in interleave("queries", options, asks).items():
            about = f"milliseconds for the {name.replace('_', ', ', 1)}"
            report.add(f"alerts_{name}", about, (1000 * each for each in seconds))
        with traffic.udp(on_dpdk=True) as wires, traffic.chain(wires, {}) as chain:
            chain.measure(50_000, 1000, traffic.WARM_UP_TRIES)
            contenders = {
                "calm": partial(chain.measure, options.packets, 1000),
                "storm": partial(_during_storm, server, chain, options.packets),
            }
            runs = interleave("packets beside ingest", options, contenders)
    calm, storm = ([each.per_second for each in runs[name]] for name in contenders)
    about = f"packets a second while {STORM_RATE:,} alerts a second come, beside none"
    report.add("packets_beside_ingest", about, storm, ratio(storm, calm))
