"""An operator finds a costly rule, and turns it off."""

from playwright.sync_api import expect

from packets import CLIENT, Flow, write_pcap
from served import PASSWORD

MARKUP = "<b>bold</b>"
RULE = f'alert udp any any -> any any (msg:"{MARKUP}"; content:"<i>common"; content:"x"; sid:7;)'


def test_a_costly_rule_is_found_and_turned_off(server, page, tmp_path):
    server.api("POST", "/rule-sets", {"name": "mine"}, role="operator")
    server.upload("/rule-sets/mine/uploads", "a.rules", RULE.encode())
    capture = write_pcap(tmp_path / "a.pcap", [Flow().udp(CLIENT, b"<i>common")] * 12)
    page.goto("/rules/mine")
    page.get_by_label("Name").fill("operator1")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("tab", name="Cost").click()

    page.get_by_label("Capture", exact=True).set_input_files(__file__)
    page.get_by_role("button", name="Measure").click()
    expect(page.get_by_role("alert")).to_contain_text("The upload: ")

    page.get_by_label("Capture", exact=True).set_input_files(capture)
    page.get_by_role("button", name="Measure").click()
    row = page.get_by_role("row", name=MARKUP)
    expect(row).to_contain_text('Fast pattern "<i>common" in payload')
    expect(row.get_by_role("cell", name="12", exact=True)).to_be_visible()
    assert page.locator("main b, main i").count() == 0

    row.get_by_role("button", name="Turn off").click()
    expect(row.get_by_role("cell", name="off", exact=True)).to_be_visible()
    assert server.api("GET", "/rule-sets/mine")["overrides"] == {"1:7": "off"}
    result = server.upload("/rule-sets/mine/cost", "a.pcap", capture.read_bytes())["result"]
    assert (result["packets"], result["rules"]) == (12, [])
