"""Three hosts and a real etcd, between two Open vSwitch bridges, under long connections."""

import json
import os
import signal
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import pytest

from appliance.bench import cluster_lab, lab, long_connections
from appliance.cluster import etcd
from appliance.host import commands
from appliance.host.processes import Process
from harness import tandem, write_chain
from wires import until

pytestmark = pytest.mark.skipif(not etcd.PROGRAM.exists(), reason="etcd is not installed")

FIREWALL = {"firewall": {"default": "deny", "rules": ["allow outbound tcp to any port 80"]}}
HTTP_RULE = (
    'drop http any any -> any any (msg:"by URI"; http.uri; content:"/secret"; sid:1000001;)\n'
)
ENCODED_SECRET = b"/%73ecret"
"""Only an engine that parses the connection as HTTP finds it."""
CUT_OFF = """table inet cut {
    chain in { type filter hook input priority 0; tcp dport 7471 drop; }
    chain out { type filter hook output priority 0; tcp dport 7471 drop; }
}"""


@pytest.fixture(autouse=True)
def commands_in_forks(monkeypatch):
    def run(host, *arguments):
        with mock.patch.dict(os.environ, host.environment):
            return tandem(*arguments, network=SimpleNamespace(middle=host.namespace)).stdout

    monkeypatch.setattr(cluster_lab.Host, "tandem", run)


@contextmanager
def running(tmp_path, liveness, *more_steps, witnesses=0):
    """BFD is slow, since the tests beside this one may keep any process waiting."""
    (rules := tmp_path / "http.rules").write_text(HTTP_RULE)
    path = write_chain(
        tmp_path,
        FIREWALL,
        {"inspect": {"rules": ["starter", str(rules)]}},
        *more_steps,
        home_net=[f"{lab.CLIENT[4]}/32"],
        ports={"inside": "inside", "outside": "outside"},
        max_flows=4096,
    )
    with cluster_lab.site(3, liveness, bfd_ms=1000) as site:
        site.form_cluster(witnesses)
        site.hosts[0].tandem("up", path)
        yield site


def between(site, count):
    ends = site.inside.namespace, site.outside.namespace
    return long_connections.between(*ends, lab.SERVER[4], count)


def status(host):
    [chain] = host.json("status")["chains"]
    return chain


def inspected(host):
    return status(host)["steps"][1]["inspected"]


def goes_on(connections, count):
    """Some that have moved turn bad, and as many new ones open. So later moves take both along."""
    assert connections.round() == long_connections.Round(count, {}, 0)
    connections.mark(6)
    connections.mark(6, ENCODED_SECRET)
    connections.open(12)
    assert connections.round() == long_connections.Round(count, {}, 0)


def others(site, host):
    return [each for each in site.hosts if each != host]


def test_no_connection_is_lost_and_no_marked_request_passes(tmp_path):
    with running(tmp_path, "bfd") as site:
        first, second, third = site.hosts
        site.wait_for_members(site.hosts)
        with between(site, 500) as connections:
            goes_on(connections, 500)
            assert all(inspected(host) > 500 for host in site.hosts)

            first.kill()
            site.wait_for_members([second, third])
            goes_on(connections, 500)
            first.revive()
            site.wait_for_members(site.hosts)

            commands.run(*lab.Lab.within(third.namespace, "nft", CUT_OFF))
            until(lambda: not third.json("cluster", "status")["has_quorum"])
            goes_on(connections, 500)
            assert site.inside.members() == {host.name for host in site.hosts}
            commands.run(*lab.Lab.within(third.namespace, "nft", "delete table inet cut"))
            until(lambda: third.json("cluster", "status")["has_quorum"])

            for host in site.hosts:
                host.tandem("drain")
                site.wait_for_members(others(site, host))
                host.tandem("down")
                assert connections.round() == long_connections.Round(500, {}, 0)
                host.tandem("drain", "--undo")
                site.wait_for_members(site.hosts)
            goes_on(connections, 500)
            assert all(inspected(host) > 0 for host in site.hosts)


def worker_of(host):
    [note] = (host.folder / "run").glob("*/step2-worker1.process")
    return Process.model_validate_json(note.read_bytes())


def is_up(bridge, host):
    [link] = json.loads(bridge.run("ip", "-json", "link", "show", host.name))
    return "LOWER_UP" in link["flags"]


def test_a_nat_pair_keeps_its_connections(tmp_path):
    with running(tmp_path, "lacp", {"nat": {"to": "10.99.0.100"}}, witnesses=1) as site:
        [name] = site.wait_for(lambda names: len(names) == 1)
        one, other = sorted(site.hosts[:2], key=lambda host: host.name != name)
        until(lambda: status(other)["path"]["reason"] == "standby")
        with between(site, 100) as connections:
            goes_on(connections, 100)
            assert "10.99.0.100:" in site.outside.run("ss", "-Htn")
            assert inspected(other) == 0

            worker_of(one).send(signal.SIGSTOP)
            site.wait_for_members([other])
            goes_on(connections, 100)
            worker_of(one).send(signal.SIGCONT)
            until(lambda: status(one)["path"]["reason"] == "standby")

            site.inside.run("ip", "link", "set", other.name, "down")
            until(lambda: not is_up(site.outside, other))
            assert "outside is set down, because inside has no link" in status(other)["problems"]
            site.wait_for_members([one])
            goes_on(connections, 100)
            site.inside.run("ip", "link", "set", other.name, "up")
            until(lambda: status(other)["path"]["reason"] == "standby")
            assert is_up(site.outside, other)

            one.set_link("manage", False)
            until(lambda: status(one)["path"]["reason"] == "replaced")
            site.wait_for_members([other])
            goes_on(connections, 100)
            one.set_link("manage", True)
            until(lambda: status(one)["path"]["reason"] == "standby")

            other.kill()
            site.wait_for_members([one])
            goes_on(connections, 100)

            other.revive()  # the bridges may now send it no LACP for 30 s
            one.tandem("drain")
            assert site.inside.members() == site.outside.members() == {other.name}
            goes_on(connections, 100)
