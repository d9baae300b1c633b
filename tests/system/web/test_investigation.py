"""An investigation in Chromium, with dig, curl, dnsmasq and an HTTP server around a NAT.

client namespace              the chain               server namespace
10.0.0.2, .3 ──────── .254   203.0.113.9 ──────── 203.0.113.1
"""

import json
import re
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from appliance.bench.lab import Lab
from appliance.host import commands
from browsing import log_in
from harness import inspect_step, write_chain
from lab_programs import DNSMASQ, listening, run
from wires import PORTS, live, until, within

PUBLIC, SERVER, NAME = "203.0.113.9", "203.0.113.1", "files.example.test"
CLIENTS = {"inside": "10.0.0.2", "outside": "10.0.0.3"}
"""By the side of the NAT that is inspected."""
RULE = 'drop http any any -> any any (msg:"Bad download"; http.uri; content:"/evil.exe"; sid:7;)'
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


@pytest.fixture(scope="module")
def network(server, tmp_path_factory):
    lab, site = server.network, tmp_path_factory.mktemp("site")
    (site / "index.html").write_text("Welcome")
    for address in CLIENTS.values():
        run(lab.client, "ip", "address", "add", f"{address}/24", "dev", "wire")
    run(lab.client, "ip", "route", "add", "203.0.113.0/24", "via", "10.0.0.254")
    run(lab.server, "ip", "address", "add", f"{SERVER}/24", "dev", "wire")
    web = [sys.executable, "-m", "http.server", "--protocol", "HTTP/1.1", "--directory", site]
    with ExitStack() as stack:
        stack.enter_context(listening(lab.server, 53, *DNSMASQ, f"--host-record={NAME},{SERVER}"))
        stack.enter_context(listening(lab.server, 80, *web, 80))
        yield lab


@pytest.fixture(scope="module")
def chain(request, network, tmp_path_factory):
    """It is named after the side of the NAT that it inspects."""
    side, folder = request.param, tmp_path_factory.mktemp("chain")
    firewall = {"firewall": {"rules": ["deny tcp to any port 23"]}}
    inspect = inspect_step(folder, RULE, log=["dns", "http"])
    nat = {"nat": {"to": PUBLIC, "gateway": "10.0.0.254", "bridge": "none"}}
    steps = [firewall, inspect, nat] if side == "inside" else [firewall, nat, inspect]
    settings = {"name": side, "ports": PORTS, "max_flows": 4096, "capture": {"size_mb": 16}}
    with live(network, write_chain(folder, *steps, **settings)) as running:
        running.client = CLIENTS[side]
        yield running


def click(within, name):
    """The pointer then leaves, since a list holds still under it."""
    link = within.get_by_role("link", name=name).first
    link.click()
    link.page.mouse.move(0, 0)


def rows(page, kind):
    return page.locator(f".timeline [data-kind={kind}]")


def browse(chain):
    """Looks the server up. Then one connection gets a page, and asks for what is blocked."""
    namespace = chain.network.client
    answer = run(namespace, "dig", "+short", "+tries=10", "-b", chain.client, f"@{SERVER}", NAME)
    curl = ["curl", "-s", "--noproxy", "*", "--interface", chain.client, "--user-agent", MARKUP]
    curl += [
        "--resolve",
        f"{NAME}:80:{answer.strip()}",
        f"http://{NAME}/",
        f"http://{NAME}/evil.exe",
    ]
    return subprocess.Popen(Lab.within(namespace, *curl), stdout=subprocess.PIPE, text=True)


def read_with_tshark(path, *fields):
    options = [word for field in fields for word in ("-e", field)]
    lines = commands.run("tshark", "-n", "-r", path, "-T", "fields", *options).splitlines()
    return [line.split("\t") for line in lines]


@pytest.mark.parametrize("chain", ["outside", "inside"], indirect=True)
def test_from_a_blocked_request_to_its_host_and_its_whole_connection(server, page, chain, tmp_path):
    log_in(server, page, "operator")
    with browse(chain) as curl:
        try:
            click(page.locator("main"), "Alerts")
            click(page, "Bad download")
        finally:
            curl.terminate()
    expect(page.get_by_text("The packet was dropped")).to_be_visible()
    expect(page.get_by_role("link", name=f"{chain.client}:").first).to_be_visible()
    expect(page.get_by_role("link", name="Download the whole connection")).to_be_visible()

    click(page, "Open the connection")
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"TCP {chain.client}:")
    expect(page.get_by_text(f"translated to {PUBLIC}:").first).to_be_visible()
    expect(rows(page, "alert")).to_contain_text("blocked: Bad download")
    expect(rows(page, "drop").filter(has_text="ids_rule")).to_contain_text("SID 7")
    expect(page.locator(".packet").first).to_contain_text("TCP SYN, from the client")

    click(page.get_by_role("definition"), f"{chain.client}:")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Host {chain.client}")
    expect(rows(page, "dns").filter(has_text=f"answer A {NAME}: {SERVER}").first).to_be_visible()
    expect(rows(page, "drop").first).to_contain_text("across the NAT")
    expect(rows(page, "http")).to_contain_text(f"GET {NAME}/ 200")
    blocked = rows(page, "alert").filter(has_text=f"GET {NAME}/evil.exe")
    expect(blocked).to_contain_text(MARKUP)
    blocked.get_by_text("Record").click()
    expect(blocked.locator("pre")).to_contain_text(MARKUP)
    assert page.locator("main img, main b").count() == 0

    click(blocked, "Connection")
    click(page, "What the client did before")
    expect(rows(page, "dns").filter(has_text=f"query A {NAME}").first).to_be_visible()
    page.go_back()
    with page.expect_download() as download:
        click(page, "Download the whole connection")
    download.value.save_as(saved := tmp_path / "connection.pcapng")
    packets = read_with_tshark(
        saved, "tcp.stream", "tcp.flags", "http.request.uri", "http.response.code"
    )
    assert {stream for stream, *_ in packets} == {"0"}
    assert [int(flags, 16) & 0x3F for _, flags, *_ in packets[:3]] == [0x02, 0x12, 0x10]
    assert "200" in [code for *_, code in packets]
    assert "/evil.exe" in [uri for *_, uri, _ in packets]


@pytest.mark.parametrize("chain", ["inside"], indirect=True)
def test_a_drop_reason_is_explained_and_leads_to_its_flows(server, page, chain):
    log_in(server, page, "viewer")
    with within(chain.network.client, socket.socket) as telnet:
        telnet.setblocking(False)
        telnet.connect_ex((SERVER, 23))
        expect(page.locator(".bars")).to_contain_text("put an allow rule before it")
    page.locator(".bars").get_by_role("link", name="firewall", exact=True).press("Enter")
    expect(rows(page, "drop").first).to_contain_text("rule 1: deny tcp to any port 23")
    expect(rows(page, "drop").first).to_contain_text(f"{SERVER}:23")

    page.get_by_label("Port").fill("telnet")
    expect(page.get_by_role("alert")).to_contain_text("Port: it must be a whole number")
    page.get_by_label("Port").fill("23")
    page.get_by_label("Address").fill("nonsense")
    expect(page.get_by_role("alert")).to_contain_text("Address: write it like 10.1.2.3")
    expect(page.get_by_label("Address")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("Address").fill("192.0.2.0/24")
    expect(page.get_by_text("No record fits")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Address")).to_have_value("192.0.2.0/24")
    expect(page.get_by_label("Drop reason")).to_have_value("firewall")


@pytest.mark.parametrize("chain", ["inside"], indirect=True)
def test_a_live_flow_is_found_by_either_side_of_the_nat(server, page, chain):
    def found(query):
        return server.api("GET", f"/chains/inside/flows?{query}", role="viewer")

    with within(chain.network.client, lambda: socket.socket(type=socket.SOCK_DGRAM)) as near:
        for port in range(2000, 2300):
            near.sendto(b"", (SERVER, port))
    until(lambda: found("proto=udp&limit=299")["more"])
    with within(
        chain.network.client, lambda: socket.create_connection((SERVER, 80), 60)
    ) as open_one:
        port = open_one.getsockname()[1]
        [flow] = found(f"address={PUBLIC}&port={port}&proto=tcp&limit=1")["flows"]
        outside = flow["translated"]["community_id"]
        listed = json.loads(chain.run("flows", "--community-id", outside, "--json").stdout)
        assert [each["flow_id"] for each in listed] == [flow["flow_id"]]
        assert "--proto: write tcp" in chain.run("flows", "--proto", "web", status=2).stderr

        log_in(server, page, "operator")
        click(page, "Flows")
        expect(page.get_by_text("These are the first 200 flows")).to_be_visible()
        page.get_by_label("Community ID").fill(outside)
        expect(page.get_by_text("1 flow", exact=True)).to_be_visible()
        click(page.get_by_role("row"), "Trace")
        pattern = f"tcp from {chain.client} port {port} to {SERVER} port 80"
        expect(page.get_by_label("Pattern")).to_have_value(pattern)
        page.go_back()
        click(page.get_by_role("row"), "Connection")
        expect(page.get_by_role("definition").filter(has_text="established")).to_be_visible()

    page.set_viewport_size({"width": 380, "height": 700})
    for path in (page.url, "/flows", "/events", f"/hosts/{chain.client}"):
        page.goto(path)
        expect(page.get_by_role("heading", level=1)).not_to_have_text(re.compile("cannot be shown"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, path
