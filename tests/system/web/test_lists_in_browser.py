"""A domain feed is added in Chromium, and a real chain blocks dig and a TLS client by it."""

import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from appliance.bench import lab
from appliance.bench.lab import Lab
from appliance.service import chains
from appliance.sets import versions
from browsing import confirm, log_in, press
from feed_server import SECRET, serving_feeds
from harness import tandem
from lab_programs import DNSMASQ, listening
from live_lists import shakes_hands
from wires import until

PATH = "/hosts.txt"
MARKUP = "<img/src=x/onerror=alert(1)><b>bold</b>"
LISTED, LATER, INNOCENT = "bad.example.test", "worse.example.test", "good.example.test"
OTHERS = [f"other{n}.example.test" for n in range(20)]
BLOCKED_SECONDS, PASSING_SECONDS = 1, 60
"""How long a client waits. That it was blocked, and not only slow, is seen in the alerts."""


def hosts_file(*names):
    lines = ["# A feed", *(f"0.0.0.0 {name}" for name in (*names, *OTHERS)), MARKUP]
    return 200, {}, "\n".join(lines).encode()


@pytest.fixture
def feed(in_lab, monkeypatch):
    with serving_feeds(monkeypatch) as made:
        made.replies[PATH] = hosts_file(LISTED)
        made.url = f"http://me:{SECRET}@127.0.0.1:{made.port}{PATH}"
        yield made


@pytest.fixture
def resolver(server):
    with listening(server.network.server, 53, *DNSMASQ, f"--address=/test/{lab.SERVER[4]}"):
        yield
    tandem("down", network=server.network)


def resolves(server, name, seconds):
    dig = ["dig", "+short", f"+time={seconds}", "+tries=1", f"@{lab.SERVER[4]}", name]
    done = subprocess.run(Lab.within(server.network.client, *dig), capture_output=True, text=True)
    return done.stdout.strip() == lab.SERVER[4]


def assert_passes(server, name):
    assert resolves(server, name, PASSING_SECONDS)
    assert shakes_hands(server, name, PASSING_SECONDS)


def blocked_alerts(server):
    """Their IDs, by protocol and name."""
    found = {}
    for each in server.api("GET", "/alerts?action=blocked")["alerts"]:
        name = each["tls"]["sni"] if "tls" in each else each["dns"]["queries"][0]["rrname"]
        found[each["app_proto"], name] = each["id"]
    return found


def assert_blocked(server, name):
    assert not resolves(server, name, BLOCKED_SECONDS)
    assert not shakes_hands(server, name, BLOCKED_SECONDS)
    until(lambda: {("dns", name), ("tls", name)} <= blocked_alerts(server).keys())


def start_a_chain(page):
    page.goto("/compose")
    page.get_by_role("button", name="Intrusion prevention").click()
    expect(page.get_by_role("group", name="Lists")).to_contain_text("No stored list fits")
    confirm(page, "Review and apply", "Start")


def add_the_feed(page, feed):
    page.get_by_role("navigation").get_by_role("link", name="Lists").click()
    press(page, "New list")
    page.get_by_label("Name", exact=True).fill("threats")
    page.get_by_label("Address", exact=True).fill(feed.url + ".gone")
    page.get_by_label("On a match").select_option("drop")
    press(page, "Create")
    expect(page.get_by_role("alert")).to_contain_text("status 404")
    page.get_by_label("Address", exact=True).fill(feed.url)
    press(page, "Create")
    main = page.get_by_role("main")
    expect(main).to_contain_text("Version 1: 21 domains")
    expect(main).to_contain_text("This list is not in force: no chain uses it")
    page.get_by_text("1 line skipped").click()
    expect(page.get_by_role("tabpanel").get_by_text(MARKUP)).to_be_visible()
    assert page.locator("main img, main b").count() == 0
    assert SECRET not in page.content()


def add_it_to_the_chain(page):
    press(page, "Add to a chain")
    expect(page.get_by_label("Step")).to_have_text("edge, step 1, inspect: drops and alerts")
    press(page, "Save and review")
    expect(page.get_by_role("dialog", name="Apply edge")).to_contain_text("threats")
    press(page, "Cancel")
    expect(page.get_by_role("main")).to_contain_text("not in force: no chain has it applied yet")
    confirm(page, "Review edge", "Apply")
    expect(page.get_by_role("row", name="edge Step")).to_contain_text("version 1 applied")
    expect(page.get_by_role("main")).not_to_contain_text("not in force")


def let_its_time_come(server):
    """The controller looks for feeds that are due when it starts, and then once a minute."""
    with versions.connect() as db:
        db.execute("UPDATE feeds SET checked = checked - every_hours * 3600")
    server.stop()
    server.start()


def look_up(page, name, answer):
    page.get_by_role("tab", name="Search").click()
    page.get_by_role("searchbox").fill(name)
    expect(page.get_by_role("tabpanel").get_by_role("status")).to_contain_text(answer)


def let_through_from_alerts(server, page):
    page.goto(f"/alerts/{blocked_alerts(server)['tls', LATER]}")
    confirm(page, "Allow this entry", "Confirm")
    expect(page.get_by_text(f"{LATER} is not listed, since {LATER} is allowed")).to_be_visible()
    assert_passes(server, LATER)
    confirm(page, "Exempt this host", "Confirm")
    assert_passes(server, OTHERS[0])
    page.get_by_role("link", name="threats", exact=True).click()
    page.get_by_role("tab", name="Exceptions").click()
    expect(page.get_by_role("tabpanel").get_by_role("row", name="Remove")).to_contain_text(
        [LATER, lab.CLIENT[4]]
    )


def roll_back(server, page):
    page.get_by_role("tab", name="History").click()
    page.get_by_role("button", name="Roll back").last.click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(f"Added: 1{LISTED}"))
    press(page, "Roll back")
    expect(page.get_by_role("row", name="edge Step")).to_contain_text("version 5 applied")
    assert_blocked(server, OTHERS[0])


def see_the_feed_fail(page, feed):
    feed.replies[PATH] = 200, {}, b""
    page.get_by_role("tab", name="Sources").click()
    press(page, "Update now")
    press(page, "Update")
    expect(page.get_by_role("alert")).not_to_be_empty()
    press(page, "Cancel")
    expect(page.get_by_role("tabpanel")).to_contain_text("failing")
    page.goto("/lists")
    expect(page.get_by_role("row", name="threats")).to_contain_text(
        re.compile("applied.*feed failing.*21 domains")
    )


def look_as_a_viewer(server, page):
    alert = blocked_alerts(server)["dns", OTHERS[0]]
    page.context.clear_cookies()
    log_in(server, page, "viewer")
    page.set_viewport_size({"width": 380, "height": 700})
    tabs = [f"/lists/threats?{tab}#{tab}" for tab in ("Sources", "Search", "Exceptions", "History")]
    for path in ("/lists", *tabs, f"/alerts/{alert}"):
        page.goto(path)
        expect(page.locator("[role=tabpanel] > *, h1:text-is('Lists')").first).to_be_visible()
        controls = page.locator("main :is(button, select):not([role=tab])").all_inner_texts()
        assert set(controls) <= {"View", "Previous", "Next"}, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, path


def test_a_domain_feed_blocks_and_is_updated_on_schedule(server, page, feed, resolver):
    log_in(server, page, "admin")
    start_a_chain(page)
    add_the_feed(page, feed)
    assert_passes(server, LISTED)
    add_it_to_the_chain(page)
    [worker] = chains.running("edge")[0].processes("step1-worker1")
    assert Path(f"/proc/{worker.pid}").stat().st_uid != 0
    assert_blocked(server, f"www.{LISTED}")
    assert_passes(server, INNOCENT)
    assert_passes(server, LATER)
    look_up(page, f"WWW.{LISTED}", f"www.{LISTED} is listed, by the entry {LISTED}")

    feed.replies[PATH] = hosts_file(LATER)
    let_its_time_come(server)
    until(lambda: server.api("GET", "/lists/threats")["running"] == [2])
    assert_blocked(server, LATER)
    assert_passes(server, LISTED)

    let_through_from_alerts(server, page)
    roll_back(server, page)
    see_the_feed_fail(page, feed)
    look_as_a_viewer(server, page)
