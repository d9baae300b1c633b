"""Two members and their alerts, as the first one's API, pages and commands show them."""

import csv
import json
import subprocess

import pytest
from playwright.sync_api import expect

import clusters
import event_records
from appliance.bench import lab
from browsing import assert_accessible, assert_fits, confirm, log_in, on_phone, press
from harness import write_chain
from served import Served
from wires import until


@pytest.fixture(scope="module")
def pair():
    """Only the first has a controller. Their alerts take turns, and two are of one moment."""
    with lab.network() as network, clusters.cluster(2, [network.middle] * 2) as (a, b):
        for host, sids in ((a, (1, 3, 5)), (b, (2, 4, 6))):
            with host.here():
                alerts = [event_records.alert(sid, age=100 - min(sid, 5)) for sid in sids]
                event_records.write("step1-worker1", *alerts, event_records.alert(7, age=50))
        yield network, a, b


@pytest.fixture(scope="module")
def server(pair):
    network, a, _ = pair
    made = Served(network, a.state)
    with a.here():
        made.start()
    try:
        until(lambda: len(made.api("GET", "/alerts")["alerts"]) == 8)
        yield made
    finally:
        made.stop()


def listed(alerts):
    return [f"{each['member']}{each['alert']['signature_id']}" for each in alerts]


NEWEST_FIRST = ["b7", "a7", "b6", "a5", "b4", "a3", "b2", "a1"]


def test_the_api_pages_filters_counts_and_exports_the_alerts_of_both(server):
    found, cursor = [], ""
    while cursor is not None:
        page = server.api("GET", "/alerts?limit=3" + (cursor and f"&before={cursor}"))
        found, cursor = found + page["alerts"], page["next"]
    assert (listed(found), page["silent"]) == (NEWEST_FIRST, {})
    assert listed(server.api("GET", "/alerts?member=b&sid=4")["alerts"]) == ["b4"]
    server.api("GET", "/alerts?member=z", status=404)
    groups = server.api("GET", "/alerts/groups")
    assert (groups["signatures"], groups["groups"][0]["count"]) == (7, 2)
    assert server.api("GET", "/alerts/histogram")["total"] == 8
    exported = server.request("GET", "/api/v1/alerts/export?format=csv").data.decode()
    rows = csv.DictReader(exported.splitlines())
    assert [row["member"] + row["signature_id"] for row in rows] == NEWEST_FIRST
    assert (
        'tandem_cluster_member_up{member="b"} 1' in server.request("GET", "/metrics").data.decode()
    )


def test_the_command_shows_and_follows_the_alerts_of_both(pair):
    network, a, b = pair
    assert sorted(listed(a.json("alerts"))) == sorted(NEWEST_FIRST)
    assert "  b  edge  blocked  7" in a.run("alerts", "edge", "--member", "b", "-n", 1).stdout
    assert "no chain named" in a.run("alerts", "absent", status=2).stderr
    command = network.tandem("alerts", "--follow", "--json", "-n", 1)
    with a.here(), subprocess.Popen(command, stdout=subprocess.PIPE) as following:
        try:
            following.stdout.readline()
            with b.here():
                event_records.write("step1-worker1", event_records.alert(8))
            assert listed([json.loads(following.stdout.readline())]) == ["b8"]
        finally:
            following.terminate()


def test_a_review_says_that_a_change_reaches_the_other_members(pair, server, page, tmp_path):
    _, a, _ = pair
    listening = {"inspect": {"mode": "ids", "rules": ["starter"], "workers": 1}}
    a.run("up", write_chain(tmp_path, listening, name="tap", ports={"span": "vhost-user:span"}))
    try:
        log_in(server, page, "operator")
        page.goto("/cluster")
        expect(page.get_by_label("Member b")).to_contain_text("tap")
        assert_accessible(page)
        on_phone(page)
        assert_fits(page)
        a.run("down", "--here", "tap")
        page.goto("/chains")
        press(page, "Start tap")
        expect(page.get_by_role("dialog")).to_contain_text("This chain is up on b")
    finally:
        a.run("down", "tap")


def test_the_pages_show_both_members_and_say_when_one_is_silent(pair, server, page):
    _, a, b = pair
    log_in(server, page, "operator")
    page.get_by_role("link", name="Cluster").click()
    expect(page.get_by_text("If one more member fails")).to_be_visible()
    confirm(page, "Drain", "Drain")
    expect(page.get_by_label("Member a").get_by_text("drained")).to_be_visible()
    confirm(page, "Bring back", "Bring back")
    expect(page.get_by_text("drained")).to_have_count(0)
    page.get_by_label("Member b").get_by_role("link", name="Alerts").click()
    page.get_by_role("link", name="Rule 4").click()
    expect(page.get_by_text("in the web UI of b")).to_be_visible()
    page.get_by_label("Comment").fill("<b>seen</b>")
    press(page, "Comment")
    expect(page.get_by_text("<b>seen</b>")).to_be_visible()
    press(page, "Acknowledge")
    expect(page.get_by_role("button", name="Reopen")).to_be_visible()
    [done] = server.api("GET", "/alerts?acknowledged=true")["alerts"]
    assert listed([done]) == ["b4"]

    b.kill()
    page.goto("/alerts")
    expect(page.get_by_text("The alerts of b are missing")).to_be_visible()
    expect(page.get_by_role("link", name="Rule 3")).to_be_visible()
    server.api("GET", f"/alerts/{done['id']}", status=503)
    server.api("GET", "/alerts/export", status=503)
    with page.expect_download() as download:
        page.get_by_role("link", name="EVE JSON").click()
    assert len(download.value.path().read_text().splitlines()) == 4
    assert "the alerts of b are missing" in a.run("alerts").stderr
    page.goto("/cluster")
    expect(page.get_by_label("Member b").get_by_text("silent")).to_be_visible()
    expect(page.get_by_text("changes are not possible")).to_be_visible()


def test_the_controller_starts_the_daemon_again(pair, server):
    _, a, _ = pair
    dead = a.daemon()
    dead.send(9)
    until(lambda: a.daemon() not in (None, dead))
    until(lambda: server.api("GET", "/cluster")["members"][0]["state"] != "silent")
