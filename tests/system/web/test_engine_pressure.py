"""A live Suricata that is short of memory says so everywhere, and its chain keeps running."""

import socket
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from appliance.bench import lab
from harness import tandem
from wires import PORTS, until, within

LIMIT = 1 << 20


def status(server):
    return next(iter(server.api("GET", "/status")["chains"]), {"state": "down"})


def apply(server, mode):
    step = {"rules": ["starter"], "mode": mode, "options": {"stream.reassembly.memcap": "1mb"}}
    document = {"name": "edge", "ports": PORTS, "steps": [{"inspect": step}]}
    saved = server.api("GET", "/chains")["chains"]
    body = {"document": document, "based_on": saved[0]["version"] if saved else 0}
    version = server.api("PUT", "/chains/edge", body)["version"]
    assert server.api("POST", "/chains/edge/apply", {"version": version})["state"] == "done"
    until(lambda: (now := status(server))["state"] == "up" and now["steps"][0]["mode"] == mode)


def fill_memory(server, stack):
    """With requests whose headers never end, so that the engine must keep them."""
    network = server.network
    listener = within(network.server, lambda: socket.create_server((lab.SERVER[4], 0), backlog=64))
    address = stack.enter_context(listener).getsockname()
    clients = [
        stack.enter_context(within(network.client, lambda: socket.create_connection(address, 30)))
        for _ in range(64)
    ]
    for client in clients:
        client.setblocking(False)
        client.send(b"GET / HTTP/1.1\r\n" + b"Name: value\r\n" * 3000)


def metrics(server, name, label):
    text = server.request("GET", "/metrics", role="viewer").data.decode()
    samples = (each for family in text_string_to_metric_families(text) for each in family.samples)
    return {each.labels[label]: each.value for each in samples if each.name == name}


@pytest.mark.parametrize("mode", ["ids", "ips"])
def test_an_engine_short_of_memory_degrades_its_chain(server, page, mode):
    apply(server, mode)
    processes = status(server)["processes"]
    with ExitStack() as stack:
        fill_memory(server, stack)
        until(lambda: status(server)["steps"][0]["workers"][0]["engine"]["skipped"]["memory"])

    now = status(server)
    assert now["state"] == "degraded"
    worker = now["steps"][0]["workers"][0]["name"]
    [problem] = [each for each in now["problems"] if f"{worker} ran out of memory" in each]
    assert "stream.reassembly.memcap" in problem
    printed = tandem("status", network=server.network).stdout
    assert "times out of memory" in printed
    assert "% of 1,024 kB" in printed

    assert metrics(server, "tandem_chain_up", "chain") == {"edge": 0}
    assert metrics(server, "tandem_engine_skipped_total", "reason")["memory"] > 0
    assert metrics(server, "tandem_engine_memory_limit_bytes", "pool")["reassembly"] == LIMIT
    assert metrics(server, "tandem_engine_memory_used_bytes", "pool")["flows"] > 0

    page.goto(server.users("link").split()[-1])
    expect(page.locator(".notice.bad").first).to_contain_text("ran out of memory")
    expect(page.locator(".engines")).to_contain_text("Out of memory: ")
    assert status(server)["processes"] == processes
