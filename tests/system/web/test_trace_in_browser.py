"""The trace's page and its API."""

import re

from playwright.sync_api import expect

from appliance.bench import lab
from harness import inspect_step, write_chain
from served import PASSWORD
from wires import PORTS, live

RULES = 'drop udp any any -> any any (msg:"<b>attack</b>"; content:"attack"; sid:8;)'
CONNECTION = re.compile(r"^/connections/test/\d+$")
DENIAL = "deny tcp to any port 23 comment <i>no telnet</i>"


def test_real_and_described_packets_are_shown_step_by_step(server, page, tmp_path):
    server.token("operator")
    steps = {"firewall": {"rules": [DENIAL]}}, inspect_step(tmp_path, RULES)
    ends = f"from {lab.CLIENT[4]} to {lab.SERVER[4]}"
    with live(server.network, write_chain(tmp_path, *steps, ports=PORTS, max_flows=1024)):
        page.goto(f"/trace?chain=test&pattern=tcp {ends}")
        page.get_by_label("Name").fill("operator1")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_label("Pattern")).to_have_value(f"tcp {ends}")
        status = page.locator("main [role=status]")

        page.get_by_label("Packets", exact=True).fill("250")
        page.get_by_role("button", name="Trace real packets").click()
        expect(status).to_contain_text("running")
        server.api("POST", "/chains/test/traces", {}, status=409)
        assert server.delivers(b"hello")
        first = page.get_by_label("Packet 1 at")
        expect(first.get_by_role("row", name="2 inspect")).to_contain_text("verdict: pass")
        expect(first.get_by_role("link")).to_have_attribute("href", CONNECTION)
        page.get_by_role("button", name="Stop").click()
        expect(status).to_contain_text("stopped")

        describe = page.get_by_role("button", name="Describe a packet")
        describe.click()
        refusal = re.compile("one destination port")
        expect(page.get_by_label("Pattern")).to_have_accessible_error_message(refusal)
        page.get_by_label("Pattern").fill(f"tcp {ends} port 23")
        describe.click()
        shown = page.get_by_label("Described packet", exact=True)
        expect(shown).to_contain_text(f"rule 1: {DENIAL}")
        expect(shown).to_contain_text("If it should have passed")
        page.get_by_label("Pattern").fill(f"udp {ends} port 9")
        page.get_by_label("Payload").fill(r"an\x20attack")
        describe.click()
        expect(shown).to_contain_text("sid 8 (blocked): <b>attack</b>")

        address = "/chains/test/described-packet"
        server.api("POST", address, {"packet": f"icmp {ends}"}, status=403, role="viewer")
        assert server.api("POST", address, {"packet": f"icmp {ends}"})["end"]["port"] == "outside"
        trace = server.api("POST", "/chains/test/traces", {"pattern": "gre"})
        stopped = server.api("DELETE", f"/chains/test/traces/{trace['id']}")
        assert (stopped["state"], stopped["next"]) == ("stopped", None)
