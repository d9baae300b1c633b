"""The pages about chains that are up say what is so, and act on just what they showed."""

import re
import socket
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from appliance.bench import lab
from browsing import assert_accessible, assert_fits, log_in, on_phone, press, tab_to
from harness import frozen, write_chain
from wires import PORTS, live, until, within

DENIED, ALLOWED = 9, 10
SOME_BITS = re.compile(r"^[1-9][\d.]* [kM]bit/s$")


@pytest.fixture(scope="module")
def chain(server, tmp_path_factory):
    """It has no inspect step."""
    firewall = {"firewall": {"rules": [f"deny udp to any port {DENIED}"]}}
    path = write_chain(tmp_path_factory.mktemp("chain"), firewall, ports=PORTS, max_flows=1024)
    with live(server.network, path) as running:
        assert server.delivers(b"hello")  # so that the neighbours are known
        yield running


@pytest.fixture
def operator(server, chain, page):
    page.emulate_media(reduced_motion="reduce")  # drawing without a GPU takes much CPU time
    log_in(server, page, "operator")
    return page


@contextmanager
def sending(server, port):
    """Twenty datagrams a second, from the client's side."""
    done = threading.Event()

    def send():
        while not done.wait(0.05):
            sender.sendto(bytes(1000), (lab.SERVER[4], port))

    with within(server.network.client, lambda: socket.socket(type=socket.SOCK_DGRAM)) as sender:
        thread = threading.Thread(target=send)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def figure(page, name):
    return page.get_by_role("group", name=name, exact=True)


def test_a_chain_that_drops_everything_is_not_said_to_carry_traffic(server, chain, operator):
    page = operator
    with sending(server, DENIED):
        expect(figure(page, "Received").locator("strong")).to_have_text(SOME_BITS)
        expect(figure(page, "Delivered").locator("strong")).to_have_text("0 bit/s")
        expect(page.get_by_text("test delivers nothing")).to_be_visible()
        packets = page.get_by_role("img", name="Packets per second, from")
        expect(packets).to_have_accessible_name(re.compile(r"Dropped: last [1-9]"))
    with sending(server, ALLOWED):
        expect(figure(page, "Delivered").locator("strong")).to_have_text(SOME_BITS)
        expect(page.get_by_text("test delivers")).to_have_count(0)

    def agrees_with_status():
        status = chain.status()
        counts = status["packets_in"], status["packets_out"], sum(status["dropped"].values())
        shown = (figure(page, each).inner_text() for each in ("Received", "Delivered", "Dropped"))
        pairs = zip(counts, shown, strict=True)
        return all(f"\n{count:,} packets since the start" in text for count, text in pairs)

    until(agrees_with_status)


def test_figures_that_cannot_be_refreshed_are_taken_away(server, operator):
    page = operator
    expect(figure(page, "Received")).to_be_visible()
    with frozen(server.process.pid):
        expect(page.locator(".state")).to_have_text("unknown")
        expect(figure(page, "Received")).to_be_hidden()
        expect(page.get_by_role("button", name="Stop test")).to_be_hidden()
    expect(figure(page, "Received")).to_be_visible()


def test_a_double_click_lifts_one_block_which_can_be_put_back(server, chain, operator):
    def blocked():
        return {each["address"] for each in server.api("GET", "/chains/test/blocks")["blocks"]}

    page = operator
    for address in ("192.0.2.1", "192.0.2.2"):
        server.api("POST", "/chains/test/blocks", {"address": address})
    press(page, "Blocked addresses (2)")
    second = page.get_by_role("button", name="Unblock 192.0.2.2")
    place = second.bounding_box()
    page.get_by_role("button", name="Unblock 192.0.2.1").dblclick()
    undo = page.get_by_role("button", name="Undo")
    expect(undo).to_be_focused()
    assert (blocked(), second.bounding_box()) == ({"192.0.2.2"}, place)
    assert_accessible(page)
    page.keyboard.press("Enter")
    expect(undo).to_have_count(0)
    assert blocked() == {"192.0.2.1", "192.0.2.2"}


def test_flows_hold_still_under_the_keyboard_and_back_returns_to_them(server, operator):
    page = operator
    with sending(server, 11):
        page.goto("/flows?chain=test&proto=udp&port=11")
        trace = page.get_by_role("row").get_by_role("link", name="Trace")
        tab_to(page, trace)
        rows = page.get_by_role("table").inner_text()
        expect(page.get_by_text("Paused while you are on the rows")).to_be_visible()
        assert page.get_by_role("table").inner_text() == rows
        page.keyboard.press("Enter")
        expect(page.get_by_label("Pattern")).to_have_value(re.compile(r"port 11$"))
        page.go_back()
        expect(page.get_by_label("Port")).to_have_value("11")
        expect(trace).to_be_focused()


def test_an_invalid_filter_leaves_no_flows_and_no_count(server, operator):
    page = operator
    with sending(server, 12):
        page.goto("/flows?port=12")
        expect(page.get_by_text("1 flow", exact=True)).to_be_visible()
    page.get_by_label("Address").fill("10.0.0.999")
    expect(page.get_by_label("Address")).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_role("table")).to_have_count(0)
    expect(page.get_by_text("1 flow")).to_have_count(0)


def test_a_trace_is_of_the_chain_that_was_named_and_outlasts_back(server, operator):
    page = operator
    page.goto("/trace?chain=gone&pattern=tpc&count=1")
    expect(page.get_by_label("Chain", exact=True)).to_have_value("gone")
    page.get_by_label("Chain", exact=True).select_option("test")
    page.get_by_label("Pattern").press("Enter")
    expect(page.get_by_label("Pattern")).to_have_accessible_error_message(re.compile("'tpc' is"))
    page.get_by_label("Pattern").fill("udp to any port 13")
    with sending(server, 13):
        page.get_by_label("Pattern").press("Enter")
        page.get_by_label("Packet 1 at").get_by_role("link").click()
    page.wait_for_url("**/connections/**")
    page.go_back()
    expect(page.get_by_label("Packet 1 at")).to_contain_text(f"{lab.SERVER[4]}:13")
    on_phone(page)
    assert_fits(page)
    assert_accessible(page)


def test_one_user_stops_by_keyboard_another_starts_by_phone_and_the_charts_have_a_gap(
    server, operator, other_page
):
    page, phone = operator, other_page
    on_phone(phone)
    log_in(server, phone, "admin")
    expect(phone.get_by_role("img", name=re.compile(r"^Bits.*Received: last"))).to_be_visible()
    assert_fits(phone)
    phone.goto("/chains")

    stop = page.get_by_role("button", name="Stop test")
    tab_to(page, stop)
    stop.press("Enter")  # this waits, if a slow status has hidden the button meanwhile
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("between inside and outside stops. It does not fail open")
    tab_to(page, dialog.get_by_role("button", name="Stop"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Start test")).to_be_focused()
    expect(page.locator(".state .badge")).to_have_text("stopped")
    assert not server.reaches_server(b"hello", 0.5)

    expect(phone.get_by_role("row", name="test")).to_contain_text("stopped")
    assert_fits(phone)
    press(phone, "Start test")
    phone.get_by_role("dialog").get_by_role("button", name="Start").click()
    expect(page.get_by_role("button", name="Stop test")).to_be_focused()
    expect(page.locator(".gaps")).to_contain_text(re.compile(r"No data .*from [\d:]+ to [\d:]+ \("))
    assert server.delivers(b"hello")
