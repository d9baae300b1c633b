"""What holds on every page, in Chromium with a real chain."""

import re

import pytest
from playwright.sync_api import expect

from appliance.bench import lab
from browsing import assert_accessible, assert_fits, log_in, on_phone, press, tab_to
from served import PASSWORD
from webui import pages
from wires import until

CHAIN = """\
name: edge
home_net: [10.99.0.1/32]
ports: {inside: inside, outside: outside}
max_flows: 4096
steps:
  - firewall: {rules: [deny tcp from any to any port 23]}
  - inspect: {rules: [mine], lists: [malware], log: [http]}
"""
RULES = "".join(
    f'alert tcp any any -> any any (msg:"Odd request {sid}"; content:"/odd"; sid:{sid};)\n'
    for sid in range(1, 41)
)


@pytest.fixture(scope="module")
def alert(server):
    server.api("POST", "/rule-sets", {"name": "mine"})
    based_on = server.api("GET", "/rule-sets/mine")["version"]
    server.api("PUT", "/rule-sets/mine/local", {"rules": RULES, "based_on": based_on})
    server.api("POST", "/lists", {"name": "malware", "entries": ["bad.example"]})
    server.api("PUT", "/chains/edge", {"yaml": CHAIN, "based_on": 0})
    assert server.api("POST", "/chains/edge/apply", {"version": 1})["state"] == "done"
    assert server.delivers(b"GET /odd HTTP/1.1\r\nHost: a.example\r\n\r\n")
    return until(lambda: server.api("GET", "/alerts")["alerts"])[0]


def settle(page):
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    expect(page.get_by_text("This page cannot be shown")).to_have_count(0)
    expect(page.locator("[role=tabpanel]:empty")).to_have_count(0)


def assert_usable(page):
    """Light on a desk, and dark on a phone."""
    settle(page)
    assert_accessible(page)
    page.evaluate("document.documentElement.dataset.theme = 'dark'")
    on_phone(page)
    assert_accessible(page)
    assert_fits(page)
    page.set_viewport_size({"width": 1280, "height": 860})


def test_each_page_is_accessible_and_fits_a_phone(server, alert, page):
    filled = {
        "/chains/<name>": "/chains/edge",
        "/rules/<name>": "/rules/mine",
        "/lists/<name>": "/lists/malware",
        "/alerts/<int:name>": f"/alerts/{alert['id']}",
        "/connections/<chain>/<int:name>": f"/connections/edge/{alert['flow_id']}",
        "/hosts/<name>": f"/hosts/{lab.CLIENT[4]}",
    }
    page.goto("/login")
    assert_usable(page)
    log_in(server, page, "admin")
    for path, *_ in pages.PAGES:
        page.goto(filled.get(path, path), wait_until="networkidle")
        assert_usable(page)
    page.goto("/no-such-page")
    assert_usable(page)


def test_a_dialog_is_worked_with_the_keyboard_alone(server, alert, page):
    log_in(server, page, "operator")
    page.goto("/rules")
    opener, dialog = page.get_by_role("button", name="New rule set"), page.get_by_role("dialog")
    tab_to(page, opener)
    page.keyboard.press("Enter")
    expect(dialog.get_by_label("Name")).to_be_focused()
    page.keyboard.type("two words")
    page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)
    expect(opener).to_be_focused()

    page.keyboard.press("Enter")
    expect(dialog.get_by_label("Name")).to_have_value("two words")
    page.keyboard.press("Enter")
    expect(dialog.get_by_label("Name")).to_have_attribute("aria-invalid", "true")
    expect(dialog.locator(".field").get_by_role("alert")).to_contain_text("letters")


def test_a_tall_dialog_opens_at_its_top(server, alert, page):
    log_in(server, page, "admin")
    page.set_viewport_size({"width": 390, "height": 400})
    page.goto("/lists")
    press(page, "New list")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("heading")).to_be_in_viewport()
    assert dialog.evaluate("(node) => [node.scrollTop, node.scrollHeight > 400]") == [0, True]


def test_a_log_in_that_ends_is_renewed_in_place(server, alert, page):
    log_in(server, page, "operator")
    page.goto("/rules")
    press(page, "New rule set")
    page.get_by_label("Name").fill("later")
    page.context.clear_cookies()
    page.get_by_role("button", name="Create").dispatch_event("click")
    again = page.get_by_role("dialog", name="Log in again")
    again.get_by_label("Password").fill("not the password")
    again.get_by_role("button", name="Log in").click()
    expect(again.get_by_role("alert")).to_contain_text("name or password")
    again.get_by_label("Password").fill(PASSWORD)
    again.get_by_role("button", name="Log in").click()
    page.wait_for_url("**/rules/later*")


def test_back_returns_to_the_same_place(server, alert, page):
    log_in(server, page, "viewer")
    page.set_viewport_size({"width": 1280, "height": 400})
    page.goto("/alerts")
    link = page.get_by_role("link", name="Odd request").last
    link.focus()
    top = page.evaluate("scrollY")
    assert top > 0
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile(r"/alerts/\d+"))
    page.go_back()
    expect(link).to_be_focused()
    until(lambda: page.evaluate("scrollY") == top)


def test_times_have_their_zone_and_names_their_case(page):
    page.context.new_cdp_session(page).send(
        "Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"}
    )
    page.goto("/login")
    said = page.evaluate(
        """async () => {
          const { exactTime, sentence, time } = await import("/static/lib/format.js");
          return [time(0), exactTime(1.5), sentence("edge is not up"), sentence("it is not up")];
        }"""
    )
    assert said == [
        "1970-01-01 09:00:00 GMT+9",
        "1970-01-01 09:00:01.500 GMT+9",
        "edge is not up",
        "It is not up",
    ]
