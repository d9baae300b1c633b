"""Two operators edit, try and apply a chain that is up."""

import re
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from appliance.bench import lab
from browsing import assert_accessible, assert_fits, confirm, on_phone, press, tab_to
from packets import CLIENT, Flow, write_pcap
from served import PASSWORD
from wires import within

RULE = 'alert tcp any any -> any any (msg:"A probe"; content:"probe"; sid:7;)\n'
TEXT = """\
# The edge of the office.
name: edge
ports: {inside: inside, outside: outside}
steps:
  # the wall
  - firewall:
      rules:
        # never again
        - deny tcp to any port 23
        - "allow tcp"  # all the rest
  # the IPS
  - inspect: {rules: [mine]}
"""


def newest(server):
    return server.api("GET", "/chains/edge")


def save(server, text):
    return server.api("PUT", "/chains/edge", {"yaml": text, "based_on": newest(server)["version"]})


def apply(server):
    job = server.api("POST", "/chains/edge/apply", {"version": newest(server)["version"]})
    assert job["state"] == "done", job


@pytest.fixture(scope="module")
def edge(server):
    server.api("POST", "/rule-sets", {"name": "mine"}, status=200)
    server.upload("/rule-sets/mine/uploads", "mine.rules", RULE.encode())
    server.api("PUT", "/chains/edge", {"yaml": TEXT, "based_on": 0})


@pytest.fixture(scope="module")
def open_as(server, chromium):
    """Opens the chain's page. Each role logs in once, by the API, which spares the time of two
    pages and a password's hash for each test."""
    cookies = {}

    def open_chain(page, role):
        if role not in cookies:
            server.token(role)
            csrf = {"X-CSRFToken": page.request.get("/api/v1/session").json()["csrf"]}
            given = {"name": f"{role}1", "password": PASSWORD}
            assert page.request.post("/api/v1/session", data=given, headers=csrf).ok
            cookies[role] = page.context.cookies()
        page.context.add_cookies(cookies[role])
        page.emulate_media(reduced_motion="reduce")
        page.on("dialog", lambda asked: asked.accept())
        page.goto("/chains/edge")
        expect(rule(page, "port 23")).to_be_visible()

    return open_chain


@pytest.fixture
def version(server, edge, page, open_as):
    """That of TEXT, which is applied, and open in an operator's page."""
    chain = save(server, TEXT)
    if chain["unapplied"] or not chain["live"]:
        apply(server)
    open_as(page, "operator")
    return chain["version"]


def rule(page, text):
    return (
        page.get_by_role("group", name="Rules", exact=True).get_by_role("row").filter(has_text=text)
    )


def add_rule(page, text, position=1):
    press(page, "Add rule")
    page.get_by_label("The rule as text").fill(text)
    page.get_by_label("Position").fill(str(position))
    press(page, "Add")
    expect(page.get_by_role("dialog")).to_have_count(0)


def yaml_of(page):
    page.get_by_role("tab", name="YAML").click()
    return page.get_by_label("The chain as YAML")


def title(page):
    return page.get_by_role("heading", level=1)


def test_a_trial_lists_its_alerts_and_saves_nothing(server, page, version, tmp_path):
    add_rule(page, "deny tcp to any port 25")
    probe = Flow()
    packets = [*probe.open(), *probe.say(CLIENT, b"probe"), Flow(port=25).open()[0]]
    press(page, "Try on a capture")
    capture = write_pcap(tmp_path / "a.pcap", packets)
    page.get_by_label("Capture", exact=True).set_input_files(capture)
    press(page, "Replay")
    result = page.get_by_role("dialog", name="What would change")
    expect(result.get_by_role("row", name="A probe")).to_be_visible()
    expect(result.get_by_role("row", name="firewall")).to_be_visible()
    assert newest(server)["version"] == version


def test_the_review_names_the_connection_that_a_rule_ends(server, page, version):
    listener = within(server.network.server, lambda: socket.create_server((lab.SERVER[4], 0)))
    address = listener.getsockname()
    near = within(server.network.client, lambda: socket.create_connection(address, 60))
    with listener, near, listener.accept()[0] as far:
        add_rule(page, f"deny tcp to any port {address[1]}")
        press(page, "Review and apply")
        review = page.get_by_role("dialog")
        expect(review.get_by_role("row", name=f"→ {address[0]}:{address[1]}")).to_contain_text(
            "rule 1"
        )
        expect(review).not_to_contain_text("Connections are kept")
        assert_accessible(page)
        press(page, "Apply")
        expect(review).to_have_count(0)
        near.sendall(b"late")
        expect(rule(page, f"port {address[1]}").locator("[data-label=Hits]")).to_have_text(
            re.compile("^[1-9]")
        )
        with pytest.raises(BlockingIOError):
            far.recv(4, socket.MSG_DONTWAIT)


def test_an_apply_is_refused_if_a_rule_set_changed_after_the_review(server, page, version):
    save(server, TEXT + "drop_log_rate: 50\n")
    press(page, "Review and apply")
    expect(review := page.get_by_role("dialog")).to_contain_text("Connections are kept")
    server.upload("/rule-sets/mine/uploads", "mine.rules", RULE.replace("sid:7", "sid:8").encode())
    press(page, "Apply")
    expect(review).to_contain_text("has changed since this review")
    assert newest(server)["applied"] == version


def test_two_users_changes_are_both_kept(server, page, other_page, open_as, version):
    add_rule(page, "deny udp to any port 69")
    open_as(other_page, "admin")
    add_rule(other_page, "deny udp to any port 161", 3)
    confirm(other_page, "Review and apply", "Apply")
    expect(page.get_by_role("main")).to_contain_text(f"admin1 has saved version {version + 1}")
    expect(page.get_by_role("main")).to_contain_text(f"Version {version + 1} has been applied")
    press(page, "Save")
    expect(page.get_by_label("Keep both changes")).to_be_checked()
    assert_accessible(page)
    assert "69" not in newest(server)["yaml"]
    press(page, "Continue")
    expect(rule(page, "port 161")).to_be_visible()
    press(page, "Save")
    expect(page.get_by_text(f"Saved as version {version + 2}")).to_be_visible()
    assert re.findall(r"port (\d+)", newest(server)["yaml"]) == ["69", "23", "161"]


def test_a_stale_tab_does_not_call_its_version_applied(server, page, version):
    expect(title(page)).to_have_text(f"edge up version {version} applied")
    save(server, TEXT + "drop_log_rate: 50\n")
    apply(server)
    press(page, "Save")
    expect(page.get_by_text("There are no changes to save")).to_be_visible()
    expect(title(page)).to_have_text(f"edge up version {version} not applied")
    press(page, "Show the newest")
    expect(title(page)).to_have_text(f"edge up version {version + 1} applied")


def test_a_draft_outlasts_a_reload_a_rollback_and_the_banner(server, page, version):
    save(server, TEXT + "drop_log_rate: 50\n")
    add_rule(page, "deny udp to any port 69")
    page.reload()
    expect(rule(page, "port 69")).to_be_visible()
    press(page, "Review changes")
    expect(page.get_by_role("dialog", name="You have unsaved changes")).to_be_visible()
    press(page, "Cancel")
    page.get_by_role("tab", name="History").click()
    confirm(page, "Discard later versions", "Roll back")
    assert newest(server)["yaml"] == TEXT
    expect(yaml_of(page)).to_have_value(re.compile("port 69"))
    press(page, "Save")
    expect(page.get_by_text(f"Saved as version {version + 3}")).to_be_visible()


def test_the_keyboard_moves_a_rule_with_its_hits_and_its_comments(server, page, version):
    assert server.delivers(b"hello")
    hits = rule(page, "allow").locator("[data-label=Hits]")
    expect(hits).to_have_text(re.compile("^[1-9]"))
    tab_to(page, page.get_by_label("Move up rule 2"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("Edit rule 1")).to_be_focused()
    expect(hits).to_have_text(re.compile("^[1-9]"))
    expect(rule(page, "deny").locator("[data-label=Hits]")).to_have_text("0")
    tab_to(page, page.get_by_label("Edit rule 2"))
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_label("Destination port"))
    page.keyboard.type("2323")
    page.keyboard.press("Enter")
    expect(rule(page, "port 2323")).to_contain_text("not applied")
    rest = '        - "allow tcp"  # all the rest\n'
    moved = TEXT.replace(rest, "").replace("rules:\n", f"rules:\n{rest}").replace("23", "2323")
    expect(yaml_of(page)).to_have_value(moved)


def test_hits_follow_their_rules_between_firewalls_and_spellings(page):
    page.goto("/api/v1/session")
    applied = [
        {"rules": ["deny tcp to any port 1,2", "allow ip"], "hits": [1, 2], "default_hits": 3},
        {"rules": ["deny udp", "deny udp"], "hits": [4, 5], "default_hits": 6},
    ]
    drafts = [
        {"rules": ["deny udp", "deny gre", "deny udp"], "default": "deny"},
        {"rules": ["allow ip log", "DENY tcp to any port 1, 2 comment old"], "default": "allow"},
    ]
    script = "async (given) => (await import('/static/lib/firewall-rules.js')).hitsOf(...given)"
    assert page.evaluate(script, [drafts, [each | {"default": "allow"} for each in applied]]) == [
        {"rules": [4, None, 5], "default": None},
        {"rules": [2, 1], "default": 3},
    ]


def test_a_removed_step_comes_back_with_its_comments(page, version):
    page.get_by_label("Remove step 1").click()
    expect(page.locator(".step")).to_have_count(1)
    press(page, "Undo")
    expect(page.locator(".step")).to_have_count(2)
    expect(yaml_of(page)).to_have_value(TEXT)


def test_a_fault_stands_at_its_field_and_on_its_line(page, version):
    inspect = page.locator(".step").nth(1)
    expect(inspect.locator(".field:visible")).to_have_count(4)
    inspect.get_by_text("Workers and memory").click()
    (workers := inspect.get_by_label("Workers", exact=True)).fill("900")
    expect(workers).to_have_accessible_error_message(re.compile("64"))
    assert_accessible(page)
    expect(yaml_of(page)).to_have_value(re.compile("workers: 900"))
    expect(page.locator(".line-numbers mark")).to_have_text("12")
    page.get_by_role("tab", name="Steps").click()
    expect(workers).to_be_visible()


def test_a_new_chain_is_told_which_ports_are_busy(server, page, version):
    for command in (
        "link add uplink type veth peer name member",
        "link add lan type bridge",
        "link set member master lan",
        "address add 192.0.2.1/24 dev uplink",
        "link set uplink up",
        "route add default dev uplink",
    ):
        subprocess.run(["ip", "-n", server.network.middle, *command.split()], check=True)
    page.goto("/compose")
    page.get_by_role("button", name="Intrusion prevention").click()
    expect(page.get_by_role("group", name="Inside").locator("label")).to_contain_text(
        ["inside Busy: it is used by the chain edge"]
    )
    outside = page.get_by_label("Outside", exact=True)
    expect(outside).to_contain_text("it carries the default route, has the address 192.0.2.1")
    expect(outside).to_contain_text("member (Busy: it is enslaved to lan)")
    outside.select_option(label="Another port…")
    page.get_by_label("Name of the port: Outside").fill("vhost-user:db")
    expect(yaml_of(page)).to_have_value(re.compile("outside: vhost-user:db"))


def test_every_tab_and_dialog_fits_a_phone(page, version):
    on_phone(page)
    for opener in ("Add rule", "Edit as text", "Review and apply"):
        press(page, opener)
        expect(page.get_by_role("dialog")).to_be_visible()
        assert_fits(page)
        if opener == "Add rule":
            assert_accessible(page)
        page.keyboard.press("Escape")
        expect(page.get_by_role("dialog")).to_have_count(0)
    for tab, shown in (("YAML", "Download"), ("History", "Last applied"), ("Steps", "Add step")):
        page.get_by_role("tab", name=tab).click()
        expect(page.get_by_role("tabpanel")).to_contain_text(shown)
        assert_fits(page)
        if tab != "Steps":
            assert_accessible(page)


def test_a_stopped_chain_is_started_from_its_page(server, page, version):
    confirm(page, "Stop", "Stop")
    expect(title(page)).to_have_text(f"edge stopped version {version}")
    confirm(page, "Start", "Start")
    expect(title(page)).to_contain_text(f"version {version} applied")
    assert server.delivers(b"hello")
