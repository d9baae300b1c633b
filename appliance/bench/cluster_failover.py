"""What flows lose when a member of a cluster dies, is drained, or comes back."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from appliance.bench import cluster_lab, lab, probes
from appliance.bench.cluster_lab import Host, Liveness, Site
from appliance.bench.measure import Options, Report, interleave, optional
from appliance.bench.probes import Outcome
from appliance.cluster import etcd

_STEPS: list[dict[str, Any]] = [
    {"firewall": {"default": "deny", "rules": [f"allow outbound udp to any port {probes.PORT}"]}},
    {"inspect": {"rules": ["starter"]}},
]
_NAT = {"nat": {"to": "10.99.0.100"}}
_SUFFIXES: dict[Liveness, str] = {"bfd": "", "lacp": "_lacp"}


@contextmanager
def _cluster(
    options: Options, steps: list[dict[str, Any]], liveness: Liveness, witnesses: int
) -> Iterator[Site]:
    with optional():
        etcd.require()
    options.progress("Starting three hosts", 0, None)
    with cluster_lab.site(liveness=liveness) as site:
        site.form_cluster(witnesses)
        chain = {
            "name": "bench",
            "home_net": [f"{lab.CLIENT[4]}/32"],
            "ports": {"inside": "inside", "outside": "outside"},
            "runtime": "process",
            "steps": steps,
        }
        (path := site.folder / "chain.json").write_text(json.dumps(chain))
        site.hosts[0].tandem("up", path)
        yield site


def _during(site: Site, change: Callable[[], object], count: int) -> Outcome:
    """Until both bridges use so many hosts, and not the same ones as before."""
    with probes.flowing(site.inside.namespace, site.outside.namespace) as outcome:
        before = site.inside.members()
        change()
        site.wait_for(lambda names: names != before and len(names) == count)
    return outcome


def _in_use(site: Site, count: int) -> Host:
    names = site.wait_for(lambda names: len(names) == count)
    return next(each for each in site.hosts if each.name in names)


def _spread_round(site: Site) -> dict[str, Outcome]:
    host = _in_use(site, 3)
    return {
        "killed": _during(site, host.kill, 2),
        "revived": _during(site, host.revive, 3),
        "drained": _during(site, partial(host.tandem, "drain"), 2),
        "undrained": _during(site, partial(host.tandem, "drain", "--undo"), 3),
    }


def _standby_round(site: Site) -> dict[str, Outcome]:
    active = _in_use(site, 1)
    killed = _during(site, active.kill, 1)
    active.revive()
    active = _in_use(site, 1)
    drained = _during(site, partial(active.tandem, "drain"), 1)
    active.tandem("drain", "--undo")
    return {"killed": killed, "drained": drained}


def _add(report: Report, name: str, who: str, rounds: list[dict[str, Outcome]]) -> None:
    for event in rounds[0]:
        outcomes, when = [each[event] for each in rounds], f"when {who} is {event}"
        if event == "killed":
            gaps = (1000 * each.longest_gap for each in outcomes)
            report.add(f"{name}_{event}", f"milliseconds without traffic {when}", gaps)
        else:
            report.add(f"{name}_{event}", f"packets lost {when}", (e.lost for e in outcomes))


def spread(options: Options, report: Report) -> None:
    for liveness, suffix in _SUFFIXES.items():
        with _cluster(options, _STEPS, liveness, witnesses=0) as site:
            found = interleave("failovers", options, {"all": partial(_spread_round, site)})
        who = f"one of three hosts under {liveness.upper()}"
        _add(report, f"cluster{suffix}", who, found["all"])


def standby(options: Options, report: Report) -> None:
    for liveness, suffix in _SUFFIXES.items():
        with _cluster(options, [*_STEPS, _NAT], liveness, witnesses=1) as site:
            found = interleave("a NAT's failovers", options, {"all": partial(_standby_round, site)})
        who = f"a NAT's active member under {liveness.upper()}"
        _add(report, f"cluster_standby{suffix}", who, found["all"])
