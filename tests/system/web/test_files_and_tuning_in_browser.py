"""An admin tunes a rule set in Chromium, is told what that does, and keeps it in a file."""

import yaml
from playwright.sync_api import expect

from browsing import confirm, log_in, press

RULES = """
drop udp any any -> any any (msg:"Blocks"; content:"one"; sid:1;)
alert udp any any -> any any (msg:"Noisy"; content:"two"; sid:2;)
alert udp any any -> any any (msg:"Broken"; content:"three"; pcre:"/(/"; sid:3;)
"""


def choose_file(page, name, text):
    file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    page.get_by_role("dialog").get_by_label("File", exact=True).set_input_files(file)


def is_told(page, text):
    expect(page.get_by_role("dialog", name="Saved as version")).to_contain_text(text)
    press(page, "Close")
    expect(page.get_by_role("dialog")).to_have_count(0)


def tune(page):
    page.get_by_role("tab", name="Tuning").click()
    press(page, "Import a tuning file")
    choose_file(page, "quiet.txt", "1:2, 1:99\n")
    page.get_by_label("Kind").select_option("disable")
    page.get_by_label("Written for").select_option("pulledpork")
    press(page, "Import")
    is_told(page, "1:99")
    expect(page.get_by_role("row", name="quiet.txt").first).to_contain_text("read as PulledPork's")

    press(page, "Add a line")
    page.get_by_label("Action").select_option("drop")
    press(page, "Add")
    is_told(page, "stayed off")
    expect(page.get_by_role("tabpanel")).to_contain_text("3 rules selected, 1 left off")

    press(page, "Suppress a rule")
    page.get_by_label("SID", exact=True).fill("1")
    page.get_by_label("Addresses or networks").fill("192.0.2.7")
    page.get_by_label("Make an exception instead").check()
    press(page, "Suppress")
    expect(page.get_by_role("row", name="from or to 192.0.2.7")).to_be_visible()


def test_tuning_says_what_it_does_and_survives_in_a_file(server, page):
    server.api("POST", "/rule-sets", {"name": "mine"})
    server.api("PUT", "/rule-sets/mine/local", {"rules": RULES, "based_on": 1})
    log_in(server, page, "admin")
    page.goto("/rules/mine?state=rejected")
    expect(page.get_by_text("1 rule left out")).to_be_visible()
    expect(page.get_by_role("tabpanel").get_by_role("row", name="Broken")).to_contain_text("pcre")
    tune(page)
    mine = server.api("GET", "/rule-sets/mine")
    assert (mine["filters"], len(mine["exceptions"])) == ([], 1)

    page.get_by_role("tab", name="File").click()
    with page.expect_download() as download:
        press(page, "Download")
    assert download.value.suggested_filename == "mine.yaml"
    text = download.value.path().read_text()
    page.goto("/rules")
    press(page, "Load from YAML")
    page.get_by_label("Name").fill("copy")
    choose_file(page, "mine.yaml", text)
    press(page, "Compare")
    expect(page.get_by_role("dialog", name="Make copy equal")).to_contain_text("192.0.2.7")
    server.api("GET", "/rule-sets/copy", status=404)
    press(page, "Load")
    expect(page.get_by_role("dialog", name="copy is at version 1")).to_contain_text("1:99")
    press(page, "Close")
    page.wait_for_url("**/rules/copy")
    assert server.api("GET", "/rule-sets/copy")["exceptions"] == mine["exceptions"]


def test_lists_are_typed_or_uploaded_and_offered_where_they_fit(server, page):
    log_in(server, page, "operator")
    page.goto("/lists")
    press(page, "New list")
    page.get_by_label("Name", exact=True).fill("scanners")
    choose_file(page, "scanners.csv", "seen,ip\n2026-01-01,192.0.2.9\n2026-01-02,10.0.0.0/8\n")
    press(page, "Create")
    expect(page.get_by_role("main")).to_contain_text("Version 1: 2 addresses")
    page.get_by_label("On a match", exact=True).select_option("drop")
    confirm(page, "Save: On a match", "Confirm")
    expect(page.get_by_role("main")).to_contain_text("Version 2")

    page.goto("/lists")
    press(page, "New list")
    page.get_by_label("Name", exact=True).fill("names")
    page.get_by_label("From").select_option("typed")
    page.get_by_label("Entries").fill("bad.example\n\nWorse.example\n")
    press(page, "Create")
    expect(page.get_by_role("main")).to_contain_text("Version 1: 2 domains")
    page.get_by_role("tab", name="Search").click()
    confirm(page, "Allow bad.example", "Confirm")
    expect(page.get_by_role("main")).to_contain_text("Version 2: 1 domain")

    page.goto("/compose")
    page.get_by_role("button", name="Intrusion prevention").click()
    page.get_by_label("Kind of step").select_option("blocklist")
    press(page, "Add step")
    inspect, blocklist = (page.get_by_role("group", name="Lists").nth(n) for n in (0, 1))
    expect(inspect.locator("label")).to_have_text(["names", "scanners"])
    expect(blocklist.locator("label")).to_have_text(["scanners"])
    blocklist.get_by_label("scanners").check()
    press(page, "Review and apply")
    expect(page.get_by_role("dialog")).to_contain_text("10.0.0.0/8 (home_net)")
    press(page, "Cancel")
    steps = yaml.safe_load(server.api("GET", "/chains/edge")["yaml"])["steps"]
    assert steps[1] == {"blocklist": {"lists": ["scanners"]}}
    page.goto("/lists")
    expect(page.get_by_role("row", name="scanners")).to_contain_text("no chain has it applied yet")
    expect(page.get_by_role("row", name="names")).to_contain_text("no chain uses it")
