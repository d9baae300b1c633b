"""Working through alerts in Chromium, with a gateway that inspects on the outside of its NAT.

client namespace              the chain               server namespace
10.0.0.2 ──────────── .254   203.0.113.9 ──────── 203.0.113.1

A test that needs many alerts writes them to the log of a chain of its own name.
"""

import re
import socket

import pytest
from playwright.sync_api import expect

import event_records
from browsing import assert_accessible, assert_fits, log_in, on_phone, press, tab_to
from event_records import alert, ends, query
from harness import write_chain
from lab_programs import run
from wires import PORTS, live, until, within

CLIENT, PUBLIC, SERVER = "10.0.0.2", "203.0.113.9", "203.0.113.1"
RULES = """
alert tcp any any -> any any (msg:"Log4Shell lookup in a URI"; content:"jndi"; sid:7;)
drop tcp any any -> any any (msg:"Bad download"; content:"/evil.exe"; sid:8;)
"""
REQUEST = b"GET /cart?q=${jndi:ldap} HTTP/1.1\r\nHost: shop.example\r\nUser-Agent: sqlmap\r\n\r\n"


@pytest.fixture(scope="module")
def real_alert(server, tmp_path_factory):
    """Its address. The chain that has raised it stays up."""
    lab = server.network
    run(lab.client, "ip", "address", "add", f"{CLIENT}/24", "dev", "wire")
    run(lab.client, "ip", "route", "add", "203.0.113.0/24", "via", "10.0.0.254")
    run(lab.server, "ip", "address", "add", f"{SERVER}/24", "dev", "wire")
    server.api("POST", "/rule-sets", {"name": "mine"})
    server.upload("/rule-sets/mine/uploads", "mine.rules", RULES.encode())
    nat = {"nat": {"to": PUBLIC, "gateway": "10.0.0.254", "bridge": "none", "log": "on"}}
    steps = nat, {"inspect": {"rules": ["mine"], "workers": 1}}
    file = write_chain(
        tmp_path_factory.mktemp("chain"), *steps, name="gw", ports=PORTS, max_flows=4096
    )
    with (
        live(lab, file),
        within(lab.server, lambda: socket.create_server((SERVER, 80))),
        within(lab.client, lambda: socket.create_connection((SERVER, 80), 60)) as near,
    ):
        near.sendall(REQUEST)
        [found, *_] = until(lambda: server.api("GET", f"/alerts?address={CLIENT}")["alerts"])
        yield f"/alerts/{found['id']}"


@pytest.fixture
def own(request, server):
    """Alerts and records that only this test sees."""

    class Own:
        chain = f"chain{request.node.location[1]}"
        page = f"/alerts?chain={chain}"

        def stored(self):
            return server.api("GET", f"{self.page}&limit=500")["alerts"][::-1]

        def add(self, *alerts):
            wanted = len(self.stored()) + len(alerts)
            event_records.write("step1-worker1", *alerts, chain=self.chain)
            until(lambda: len(self.stored()) == wanted)

        def states(self):
            """In the order of storing: N for new, and A for acknowledged."""
            found = sorted(self.stored(), key=lambda each: each["id"])
            return "".join("NA"[each["acknowledged"]] for each in found)

        def acknowledge(self, sid):
            server.api("POST", "/alerts/acknowledge", {"filter": {"chain": self.chain, "sid": sid}})

    return Own()


@pytest.fixture(scope="module")
def cookies():
    """One log-in serves every test, since checking a password is slow on purpose."""
    return []


@pytest.fixture
def operator(server, page, cookies):
    if not cookies:
        log_in(server, page, "operator")
        cookies += page.context.cookies()
    page.context.add_cookies(cookies)
    return page


def rows(page):
    return page.locator("tbody tr")


def undo(page, alerts):
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text(f"Undone for {alerts}")).to_be_visible()


def test_a_change_to_all_stays_inside_the_filter_and_is_undone(operator, own):
    own.add(alert(1), alert(1), alert(2))
    own.acknowledge(2)
    operator.goto(f"{own.page}&acknowledged=true")
    press(operator, "Reopen all")
    expect(operator.get_by_role("dialog")).to_contain_text("Reopen 1 acknowledged alert")
    assert_accessible(operator)
    press(operator, "Reopen")
    expect(operator.get_by_text("1 alert reopened")).to_be_visible()
    assert own.states() == "NNN"
    undo(operator, "1 alert")
    assert own.states() == "NNA"


def test_acknowledging_all_spares_later_alerts_and_undo_spares_a_colleagues_work(
    server, operator, other_page, own
):
    own.add(alert(1), alert(1), alert(2))
    operator.goto(f"{own.page}&live=off")
    expect(rows(operator)).to_have_count(3)
    own.add(alert(1, age=60))
    log_in(server, other_page, "admin")
    other_page.goto(f"{own.page}&sid=2")
    rows(other_page).get_by_role("button").click()
    expect(other_page.get_by_text("1 alert acknowledged")).to_be_visible()

    press(operator, "Acknowledge all")
    expect(operator.get_by_role("dialog")).to_contain_text("Acknowledge 2 new alerts")
    press(operator, "Acknowledge")
    expect(operator.get_by_text("2 alerts acknowledged")).to_be_visible()
    assert own.states() == "AAAN"
    undo(operator, "2 alerts")
    assert own.states() == "NNAN"


def test_a_groups_tick_takes_what_it_showed_and_a_double_click_takes_no_more(operator, own):
    own.add(alert(1), alert(1), alert(2))
    operator.goto(f"{own.page}&view=groups")
    tick = operator.get_by_role("button", name="Acknowledge 2 alerts of SID 1")
    tick.hover()
    own.add(alert(1), alert(3))
    tick.dblclick()
    expect(rows(operator)).to_have_text([re.compile("Rule 2")])
    assert own.states() == "AANNN"
    operator.mouse.move(0, 0)
    expect(rows(operator)).to_have_count(3)


def test_an_answer_that_is_on_its_way_does_not_move_rows_under_the_pointer(operator, own):
    own.add(alert(1))
    operator.goto(own.page)
    expect(rows(operator)).to_have_count(1)
    waiting = []
    operator.route("**/api/v1/alerts?*", lambda route: waiting.append(route))
    until(lambda: operator.title() and waiting)  # Playwright hands a route over only within a call
    own.add(alert(2))
    rows(operator).hover()
    with operator.expect_request_finished(lambda sent: "histogram" in sent.url):
        waiting[0].continue_()
    operator.evaluate("new Promise((done) => requestIdleCallback(done))")
    assert rows(operator).count() == 1
    operator.unroute_all()
    operator.mouse.move(0, 0)
    expect(rows(operator)).to_have_count(2)


def test_the_keyboard_goes_from_one_tick_to_the_next(operator, own):
    own.add(alert(1, age=1), alert(2, age=2), alert(3, age=3))
    operator.goto(own.page)
    tab_to(operator, rows(operator).first.get_by_role("button"))
    for left in (2, 1):
        operator.keyboard.press("Enter")
        expect(rows(operator)).to_have_count(left)
        expect(rows(operator).first.get_by_role("button")).to_be_focused()
    tab_to(operator, operator.get_by_role("button", name="Undo"))
    operator.keyboard.press("Enter")
    expect(rows(operator)).to_have_count(2)
    assert own.states() == "ANN"


def test_a_block_is_offered_for_the_outside_party_and_warns_of_the_protected_host(
    server, operator, real_alert
):
    operator.goto(real_alert)
    press(operator, "Block the address")
    dialog = operator.get_by_role("dialog")
    choice = dialog.get_by_label("Address")
    expect(choice.get_by_role("option")).to_have_text(
        [f"{SERVER}: the destination, outside", f"{CLIENT}: the source, protected"]
    )
    choice.select_option(CLIENT)
    expect(dialog).to_contain_text(f"{CLIENT} is a host that this chain protects")
    assert_accessible(operator)
    choice.select_option(SERVER)
    expect(dialog).not_to_contain_text("protects")
    press(operator, "Block")
    expect(operator.get_by_text(f"{SERVER} is blocked")).to_be_visible()
    assert [each["address"] for each in server.api("GET", "/chains/gw/blocks")["blocks"]] == [
        SERVER
    ]
    press(operator, "Block the address")
    expect(dialog).to_contain_text("It is blocked already")


def test_tuning_from_an_alert_shows_all_that_it_would_do(server, operator, real_alert):
    server.api("PUT", "/rule-sets/mine/rules/1:8", {"action": "off"})
    operator.goto(real_alert)
    press(operator, "Suppress")
    dialog = operator.get_by_role("dialog")
    expect(dialog).to_contain_text(f"no alert for packets from {PUBLIC}")
    expect(dialog).to_contain_text("this holds for every host behind it")
    expect(dialog).to_contain_text("Bad download")
    expect(dialog).to_contain_text("gw")
    assert_accessible(operator)


@pytest.mark.parametrize("path", ["/alerts?chain=gw", f"/hosts/{CLIENT}?event_type=alert"])
def test_text_finds_words_of_the_signature_and_the_request_in_any_order(operator, real_alert, path):
    operator.goto(path)
    found = operator.get_by_role("link", name="Log4Shell").first
    for text in ("uri log4shell", "sqlmap shop.example/cart"):
        operator.get_by_label("Text").fill(f"{text} absent")
        expect(found).to_be_hidden()
        operator.get_by_label("Text").fill(text)
        expect(found).to_be_visible()


def test_an_invalid_filter_leaves_nothing_stale_to_read_or_act_on(operator, own):
    own.add(alert(1))
    operator.goto(own.page)
    expect(operator.get_by_text("1 alert", exact=True)).to_be_visible()
    address = operator.get_by_label("Address")
    address.fill("nonsense")
    expect(address).to_have_accessible_error_message(re.compile("write it like 10.1.2.3"))
    for stale in (rows(operator), operator.get_by_text("1 alert"), operator.locator("canvas")):
        expect(stale).to_be_hidden()
    expect(operator.get_by_role("button", name="Acknowledge all")).to_be_disabled()
    expect(operator.get_by_role("link", name="CSV")).not_to_have_attribute("href", re.compile(""))
    assert_accessible(operator)
    address.fill("10.0.0.1")
    expect(rows(operator)).to_have_count(1)
    with operator.expect_download() as download:
        operator.get_by_role("link", name="EVE JSON").click()
    assert len(download.value.path().read_text().splitlines()) == 1


def test_a_comment_that_is_being_typed_outlasts_an_acknowledgement_and_a_reload(operator, own):
    own.add(alert(1))
    operator.on("dialog", lambda leaving: leaving.accept())
    operator.goto(f"/alerts/{own.stored()[0]['id']}")
    comment = operator.get_by_label("Comment")
    comment.fill("half a thought")
    press(operator, "Acknowledge")
    expect(operator.get_by_role("button", name="Reopen")).to_be_focused()
    expect(comment).to_have_value("half a thought")
    operator.reload()
    expect(comment).to_have_value("half a thought")
    press(operator, "Comment")
    expect(operator.locator("pre").get_by_text("half a thought")).to_be_visible()
    operator.reload()
    expect(comment).to_have_value("")


@pytest.mark.parametrize("path", ["/alerts", "/events", "/hosts/10.7.7.7"])
def test_a_time_range_is_typed(operator, own, path):
    if not own.stored():
        made = [{"age": hours * 3600, "side": ends("10.7.7.7")} for hours in (1, 3, 5)]
        event_records.write("step1-worker1", *(query("a.test", **e) for e in made), chain=own.chain)
        own.add(*(alert(1, **each) for each in made))
    each_time = 2 if "hosts" in path else 1
    found = operator.locator("tbody tr, .timeline > li")
    operator.goto(f"{path}?chain={own.chain}")
    expect(found).to_have_count(3 * each_time)
    operator.get_by_label("Time", exact=True).select_option("typed")
    start, end = (operator.get_by_label(re.compile(rf"^{name} \(.+\)$")) for name in ("From", "To"))
    start.fill(f"{event_records.stamp(4 * 3600)[:16].replace('T', ' ')} UTC")
    end.fill("yesterday")
    end.press("Enter")
    expect(end).to_have_accessible_error_message(re.compile("write it like 2027-01-31 14:00"))
    expect(found).to_have_count(0)
    end.fill(f"{event_records.stamp(0)[:16]} +02:00")
    end.press("Enter")
    expect(found).to_have_count(each_time)
    operator.reload()
    expect(found).to_have_count(each_time)


def test_typed_times_follow_the_browsers_zone(operator):
    operator.context.new_cdp_session(operator).send(
        "Emulation.setTimezoneOverride", {"timezoneId": "America/New_York"}
    )
    operator.goto("/events")
    cases = {"2026-07-01": "2026-07-01T04:00", "2026-01-31 9:05": "2026-01-31T14:05"}
    cases |= {
        "2026-11-01 01:30 EDT": "2026-11-01T05:30",
        "2026-11-01 01:30 est": "2026-11-01T06:30",
    }
    cases |= {"2026-07-01 12:00:00.250 GMT+5:30": "2026-07-01T06:30"}
    cases |= dict.fromkeys(["2026-02-30", "2026-07-01 25:00", "2026-07-01 12:00 CET", "", "12:00"])
    read = """async (texts) => {
      const { typedTime } = await import("/static/lib/typed-time.js");
      return texts.map((text) => typedTime(text)?.toISOString().slice(0, 16) ?? null);
    }"""
    assert dict(zip(cases, operator.evaluate(read, [*cases]), strict=True)) == cases


def test_back_returns_to_the_same_filter_page_and_view(operator, own):
    own.add(*(alert(sid, age=sid) for sid in range(1, 106)))
    operator.goto(own.page)
    operator.get_by_label("Show").select_option("any")
    for first in (51, 101):
        press(operator, "Older")
        expect(rows(operator).first).to_contain_text(f"Rule {first}")
    operator.get_by_role("link", name="Rule 103").click()
    expect(operator.get_by_role("heading", name="Rule 103")).to_be_visible()
    operator.go_back()
    expect(rows(operator)).to_have_count(5)
    press(operator, "Newer")
    expect(rows(operator).first).to_contain_text("Rule 51")
    operator.get_by_label("View").select_option("groups")
    expect(operator.get_by_text("top 100 of 105 signatures")).to_be_visible()
    operator.go_back()
    expect(rows(operator).first).to_contain_text("Rule 51")
    expect(operator.get_by_label("Show")).to_have_value("any")


def test_on_a_phone_the_first_alert_is_on_the_first_screen_and_nothing_is_cut_off(
    operator, real_alert
):
    on_phone(operator)
    for path in ("/alerts?view=groups", "/events", f"/hosts/{CLIENT}", "/alerts?chain=gw"):
        operator.goto(path)
        expect(operator.locator("tbody tr, .timeline > li").first).to_be_in_viewport(ratio=1)
        operator.locator(".filter-fold > summary").click()
        expect(operator.get_by_label("Text")).to_be_visible()
        assert_fits(operator)
    assert_accessible(operator)
    operator.goto(real_alert)
    press(operator, "Block the address")
    expect(operator.get_by_role("dialog")).to_be_visible()
    assert_fits(operator)
