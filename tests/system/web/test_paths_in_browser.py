"""An offloaded download, as the Overview, the API and /metrics show it."""

import re

from playwright.sync_api import expect

from harness import inspect_step, write_chain
from offloading import RULES, Offloading
from served import PASSWORD
from wires import PORTS, live, until


def test_the_overview_shows_each_paths_share_and_each_flows_path(server, page, tmp_path):
    server.token("viewer")
    page.goto("/")
    page.get_by_label("Name").fill("viewer1")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    path = write_chain(tmp_path, inspect_step(tmp_path, RULES), ports=PORTS, max_flows=1024)
    chain = Offloading(server.network, "test", "kernel")
    with live(server.network, path), chain.download() as download:
        most = re.compile(r"Switch 0%, Kernel (over )?(9\d|100)")
        for label in ("Now", "Since the start"):
            bar = page.get_by_role("img", name=f"{label}: Engine")
            expect(bar).to_have_attribute("aria-label", most)
        expect(page.locator(".paths")).to_contain_text("Offloaded flows: 1 of")
        page.locator("main").get_by_role("link", name="Flows").click()
        expect(page.get_by_role("row", name=f":{download.port}")).to_contain_text("Kernel")

        flows = server.api("GET", "/chains/test/flows", role="viewer")["flows"]
        assert [each["path"] for each in flows if each["proto"] == 6] == ["kernel"]
        [status] = server.api("GET", "/status", role="viewer")["chains"]
        assert status["offload"]["flows"] == 1
        series = rb'tandem_path_bytes_total{chain="test",path="kernel"} [1-9]'
        until(lambda: re.search(series, server.request("GET", "/metrics", role="viewer").data))
        chain.completes(download)
