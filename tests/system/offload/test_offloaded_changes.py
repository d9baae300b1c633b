"""Blocks, edits and crashes during an offloaded download."""

import os
import signal
import socket

import pytest

from appliance.bench import lab
from harness import inspect_step
from offloading import PATHS, RULES, offloading
from wires import until

ODD_TTL = 7
HOLDING_RULE = f'alert tcp any any -> any any (msg:"late"; ttl:{ODD_TTL}; sid:2;)\n'
HARMLESS_RULE = 'alert tls any any -> any any (msg:"name"; tls.sni; content:"other"; sid:3;)\n'


@pytest.fixture(scope="module", params=PATHS)
def running(tmp_path_factory, request):
    folder = tmp_path_factory.mktemp(request.param)
    (folder / "list.txt").write_text("192.0.2.1\n")
    steps = [{"firewall": {}}, {"blocklist": {"files": "list.txt"}}, inspect_step(folder, RULES)]
    with offloading(folder, request.param, steps) as made:
        made.folder = folder
        yield made


@pytest.fixture
def chain(running):
    """A test that fails leaves the next one the same chain."""
    yield running
    running.run("unblock", lab.SERVER[4], running.name)
    (running.folder / "list.txt").write_text("192.0.2.1\n")
    (running.folder / "0.rules").write_text(RULES)
    path = running.write(*running.steps)
    if running.status()["unapplied"]:
        running.run("reload", path)


def edit(chain, *steps):
    chain.run("reload", chain.write(*steps or chain.steps))


def test_a_block_holds_until_it_is_lifted(chain):
    with chain.download() as download:
        chain.run("block", lab.SERVER[4], chain.name)
        chain.stops(download, "address_blocked")
        chain.run("unblock", lab.SERVER[4], chain.name)
        chain.carries(download.port)
        chain.completes(download)


def test_a_new_firewall_rule_stops_only_the_flow_that_it_denies(chain):
    with chain.download() as denied, chain.download(port=444) as allowed:
        edit(chain, {"firewall": {"rules": ["deny tcp to any port 443"]}}, *chain.steps[1:])
        chain.stops(denied, "firewall")
        chain.carries(allowed.port)
        allowed.arrives_whole()
    chain.adds_up()


def test_an_address_that_joins_a_block_list_is_stopped(chain):
    with chain.download() as download:
        (chain.folder / "list.txt").write_text(f"{lab.SERVER[4]}\n")
        edit(chain)
        chain.stops(download, "blocklist")
    chain.adds_up()


def test_rules_that_cannot_match_leave_the_flow_offloaded(chain):
    with chain.download() as download:
        (chain.folder / "0.rules").write_text(RULES + HARMLESS_RULE)
        edit(chain)
        assert chain.status()["steps"][2]["rules"]["loaded"] == 2
        chain.carries(download.port)
        chain.completes(download)


def test_a_rule_that_can_match_takes_the_flow_back_and_sees_it(chain):
    with chain.download() as download:
        (chain.folder / "0.rules").write_text(RULES + HOLDING_RULE)
        edit(chain)
        chain.carries(download.port, "engine")
        download.client.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, ODD_TTL)
        [alert, *_] = until(lambda: chain.json("alerts"))
        download.client.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, 64)
        assert (alert["alert"]["signature_id"], alert["src_port"]) == (2, download.port)
        chain.completes(download)


def test_a_new_step_gets_the_flow_until_it_is_removed(chain):
    with chain.download() as download:
        edit(chain, *chain.steps, {"limit": {"rate": "1gbit"}})
        chain.carries(download.port, "front")
        assert chain.status()["steps"][3]["passed"] > 0
        edit(chain)
        chain.carries(download.port)
        chain.completes(download)


@pytest.mark.parametrize("name", ["front", "switch"])
def test_the_file_arrives_whole_through_a_crash(chain, name):
    with chain.download() as download:
        pid = chain.pid(name)
        os.kill(pid, signal.SIGKILL)
        until(lambda: chain.pid(name) != pid and chain.status()["state"] == "up")
        download.goes_on()
        # What the dead program left behind must not carry the flow past the new one's block.
        chain.run("block", lab.SERVER[4], chain.name)
        chain.stops(download, "address_blocked")
        chain.run("unblock", lab.SERVER[4], chain.name)
        download.arrives_whole()
    with chain.download() as download:
        chain.completes(download)
    until(lambda: chain.status()["offload"]["flows"] == 0)


def test_down_stops_the_flow_and_up_lets_it_finish(chain):
    with chain.download() as download:
        chain.run("down", chain.name)
        try:
            download.is_cut_off()
        finally:
            chain.run("up", chain.write(*chain.steps))
        download.goes_on()
        download.arrives_whole()
    chain.adds_up()
