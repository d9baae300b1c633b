"""Chromium, against a real chain."""

import re
import socket

import yaml
from playwright.sync_api import expect

from appliance.chain.model import Step
from appliance.core import paths
from appliance.service import chains
from browsing import confirm, press
from harness import frozen, tandem
from packets import CLIENT, Flow, write_pcap
from served import PASSWORD
from wires import until

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
RULE = f'alert tcp any any -> any any (msg:"{MARKUP}"; flow:established; content:"/odd"; sid:7;)'
REQUEST = b"GET /odd?<script>alert(2)</script> HTTP/1.1\r\nHost: a\r\n\r\n"


def titles(page):
    return page.locator(".step h2")


def log_in(server, page):
    link = until(lambda: re.search(r"http\S+/login#\S+", server.log.read_text()))[0]
    page.goto(link)
    expect(page.get_by_text("No chain is up")).to_be_visible()
    page.get_by_role("link", name="Set one").click()
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("Type it again").fill(PASSWORD)
    press(page, "Set password")
    expect(page.get_by_label("Present password")).to_be_visible()
    press(page, "Log out")
    page.wait_for_url("**/login")
    page.goto(link)
    expect(page.get_by_role("alert")).to_contain_text("used or expired")
    page.goto("/rules")
    page.get_by_label("Name").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Log in")


def make_rule_set(page):
    press(page, "New rule set")
    page.get_by_label("Name").fill("mine")
    press(page, "Create")
    page.wait_for_url("**/rules/mine*")
    press(page, "Upload rules")
    upload = {"name": "<i>.rules", "mimeType": "text/plain", "buffer": RULE.encode()}
    page.get_by_label("File").set_input_files(upload)
    press(page, "Import")
    expect(page.get_by_role("cell", name="<i>.rules", exact=True)).to_be_visible()


def compose(page):
    page.goto("/compose")
    page.get_by_role("button", name="Empty").click()
    for kind in Step.model_fields:
        page.get_by_label("Kind of step").select_option(kind)
        press(page, "Add step")
        expect(page.locator(".step .field").first).to_be_visible()
        page.get_by_label("Remove step 1").click()
    for kind in ("Inspect", "Firewall"):
        page.get_by_label("Kind of step").select_option(label=kind)
        press(page, "Add step")
    page.keyboard.press("ArrowUp")
    expect(titles(page)).to_have_text(["1. Firewall", "2. Inspect"])
    page.set_viewport_size({"width": 1280, "height": 2400})
    titles(page).nth(1).drag_to(titles(page).nth(0))
    expect(titles(page)).to_have_text(["1. Inspect", "2. Firewall"])
    press(page, "Edit as text")
    rules = page.get_by_role("dialog").get_by_label("Rules", exact=True)
    rules.fill("allow ip\ndeny tcp to any port telnet!")
    press(page, "Change")
    expect(page.get_by_role("alert").first).to_contain_text("Line 2")
    expect(rules).to_have_attribute("aria-invalid", "true")
    rules.fill("deny tcp to any port 23")
    press(page, "Change")
    page.get_by_label("starter").uncheck()
    page.get_by_label("mine").check()
    page.get_by_text("Records and reactions").click()
    for kind in ("dns", "http"):
        page.get_by_role("group", name="Protocol records").get_by_label(kind).check()
    page.get_by_text("Rolling capture", exact=True).click()
    page.get_by_role("group", name="Capture").get_by_label("Size (MiB)").fill("16")
    page.get_by_role("tab", name="Generated").click()
    expect(page.get_by_text("Step 1, suricata")).to_be_visible()
    page.get_by_role("tab", name="YAML").click()
    expect(page.get_by_label("The chain as YAML")).to_have_value(re.compile("- mine"))
    chain = yaml.safe_load(page.get_by_label("The chain as YAML").input_value())
    assert chain["steps"][0]["inspect"]["log"] == ["dns", "http"]
    assert chain["capture"] == {"size_mb": 16}


def review_a_restart(server, page):
    chain = server.api("GET", "/chains/edge")
    larger = {"yaml": chain["yaml"] + "max_flows: 5000\n", "based_on": chain["version"]}
    server.api("PUT", "/chains/edge", larger)
    press(page, "Review changes")
    review = page.get_by_role("dialog")
    expect(review.get_by_role("listitem").filter(has_text="max_flows")).to_be_visible()
    expect(review).to_contain_text("mine, from version 4 to 5")
    press(page, "Cancel")


def roll_back_and_watch(page):
    press(page, "Roll back")
    expect(dialog := page.get_by_role("dialog")).to_be_visible()
    [worker] = chains.running("edge")[0].processes("step1-worker1")
    with frozen(worker.pid):
        press(page, "Roll back")
        expect(dialog.get_by_role("status")).to_have_text("Loading the rules into step1-worker1…")
        expect(dialog.get_by_role("progressbar")).to_be_visible()
    expect(dialog).to_have_count(0)


def discard_what_waits(server, page):
    page.goto("/chains/edge#History")
    confirm(page, "Discard later versions", "Roll back")
    assert server.api("GET", "/chains/edge")["unapplied"] == ["version 5 of mine"]


def let_the_client_through(server, page):
    page.goto("/alerts/1")
    confirm(page, "Make it drop", "Confirm")
    assert not server.reaches_server(REQUEST, 1)
    confirm(page, "Let a host through", "Confirm")
    assert server.delivers(REQUEST)


def test_from_log_in_to_a_block_and_back(server, page, tmp_path):
    log_in(server, page)
    make_rule_set(page)
    compose(page)
    press(page, "Try on a capture")
    telnet = Flow(port=23).open()[0]
    capture = write_pcap(
        tmp_path / "a.pcap", [*Flow().open(), *Flow().say(CLIENT, REQUEST), telnet]
    )
    page.get_by_label("Capture", exact=True).set_input_files(capture)
    press(page, "Replay")
    expect(page.get_by_role("dialog")).to_contain_text("Alerts that appear")
    denied = page.get_by_role("row", name="firewall")
    expect(denied).to_contain_text("put an allow rule before it")
    denied.get_by_text("The flows that lose most").click()
    expect(denied.get_by_text(":23: 1 packet")).to_be_visible()
    press(page, "Close")
    confirm(page, "Review and apply", "Start")

    page.goto("/alerts")
    assert server.delivers(REQUEST)
    page.get_by_role("link", name=MARKUP).first.click()
    expect(page.get_by_role("tabpanel")).to_contain_text("<script>alert(2)</script>")
    expect(page.get_by_text("This rule did not stop the packet")).to_be_visible()
    page.get_by_label("Comment").fill(MARKUP)
    press(page, "Comment")
    expect(page.locator("pre").get_by_text(MARKUP, exact=True)).to_be_visible()
    assert page.locator("main img, main b, main script").count() == 0
    confirm(page, "Make it drop", "Confirm")
    assert not server.reaches_server(REQUEST)
    page.goto("/alerts?action=blocked&view=groups")
    expect(page.get_by_role("link", name=MARKUP)).to_be_visible()
    page.goto("/")
    expect(page.locator(".bars")).to_contain_text("ids_rule")

    page.goto("/rules/mine#History")
    roll_back_and_watch(page)
    assert server.delivers(REQUEST)

    page.get_by_role("tab", name="Rules").click()
    page.get_by_label("Action of 7", exact=True).select_option("off")
    press(page, "Save: Action of 7")
    expect(page.locator("#unapplied")).to_contain_text("not applied: version 5 of mine")
    review_a_restart(server, page)
    page.set_viewport_size({"width": 380, "height": 700})
    for path in ("/", "/chains", "/chains/edge", "/rules/mine", "/alerts", "/alerts/1", "/audit"):
        page.goto(path)
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, path
    discard_what_waits(server, page)
    let_the_client_through(server, page)


def test_an_operator_puts_vms_behind_a_chain(server, page):
    """One VM is running, and one is off."""
    paths.sockets_dir().mkdir(exist_ok=True)
    with socket.socket(socket.AF_UNIX) as running:
        running.bind(str(paths.sockets_dir() / "db.sock"))
    tandem("down", network=server.network)
    server.token("operator")
    page.goto("/compose")
    page.get_by_label("Name").fill("operator1")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Log in")
    page.get_by_role("button", name="Protect VMs").click()
    inside = page.get_by_role("group", name="Inside")
    expect(inside.get_by_label("inside")).to_be_checked()
    inside.get_by_label("vhost-user:db").check()
    for port in ("vhost-user:/run/other.sock", "web0"):
        inside.get_by_label("Another port").fill(port)
        press(page, "Add port")
    expect(inside).to_contain_text("Item 3: the web UI may not set a socket's path")
    inside.get_by_label("vhost-user:/run/other.sock").uncheck()
    expect(inside).not_to_contain_text("may not")
    page.get_by_label("Name", exact=True).fill("vms")
    press(page, "Review and apply")
    expect(page.get_by_role("dialog")).to_be_visible()
    press(page, "Start")
    expect(page.get_by_role("dialog")).to_contain_text("vms is applied")
    expect(page.get_by_role("dialog")).to_contain_text("no interface web0")
    [chain] = server.api("GET", "/status")["chains"]
    assert list(chain["ports"].values()) == ["inside", "vhost-user:db", "web0", "outside"]
    assert server.delivers(REQUEST)
