"""Accounts, settings, the audit log and lists in Chromium, beside a chain that uses a list."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from appliance import accounts
from appliance.alerts import store as alert_store
from browsing import assert_accessible, assert_fits, on_phone, press, tab_to
from collectors import store_alerts
from served import PASSWORD
from wires import until

CHAIN = """
name: edge
ports: {inside: inside, outside: outside}
steps:
  - blocklist: {lists: [scanners]}
"""


@pytest.fixture(scope="module", autouse=True)
def chain(server):
    server.api("POST", "/lists", {"name": "scanners", "entries": ["198.18.0.1", "198.18.0.2"]})
    server.api("PUT", "/chains/edge", {"yaml": CHAIN, "based_on": 0})
    assert server.api("POST", "/chains/edge/apply", {"version": 1})["state"] == "done"


def visit(server, page, path, role="admin"):
    server.token(role)
    page.goto(f"/login?next={quote(path)}#{accounts.issue('link', f'{role}1', 600)}")
    page.wait_for_url(lambda url: "/login" not in url)
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    return page.get_by_role("dialog")


def assert_usable(page):
    assert_fits(page)
    assert_accessible(page)


def roles(server):
    return {each["name"]: each["role"] for each in server.api("GET", "/users")["users"]}


def scanners(server):
    return server.api("GET", "/lists/scanners")


def test_revoking_a_token_names_it_and_a_double_click_takes_one(server, page):
    for label in ("backup", "grafana"):
        server.token("viewer")
        server.users("token", "viewer1", "--label", label)
    dialog = visit(server, page, "/account", "viewer")
    on_phone(page)
    page.get_by_role("button", name="Revoke backup").dblclick()
    expect(dialog).to_contain_text("Revoke the token for backup")
    assert_usable(page)
    press(page, "Revoke")
    expect(page.get_by_role("row", name="backup")).to_have_count(0)
    left = server.api("GET", "/account/tokens", role="viewer")["tokens"]
    assert [each["label"] for each in left] == ["from the console", "grafana"]


def test_a_forgotten_password_is_replaced_after_a_link(server, page):
    server.users("add", "Dana")
    page.goto(server.users("link", "dana"))
    expect(page.get_by_role("main")).to_contain_text("without the old one")
    for label in ("New password", "Type it again"):
        page.get_by_label(label).fill(PASSWORD.upper())
    press(page, "Set password")
    expect(page.get_by_label("Present password")).to_be_visible()
    told = [each["sentence"] for each in server.api("GET", "/audit?user=dana")["entries"]]
    assert told == [
        "Dana replaced their password after a log-in with a one-time link",
        "Dana logged in with a one-time link",
    ]


def test_an_arrow_key_changes_no_role_and_a_stale_save_shows_the_true_one(server, page):
    server.users("add", "eli")
    visit(server, page, "/settings")
    role = page.get_by_label("Role of eli", exact=True)
    tab_to(page, role)
    page.keyboard.press("ArrowDown")
    expect(role).to_have_value("operator")
    assert roles(server)["eli"] == "viewer"
    server.api("PATCH", "/users/eli", {"role": "admin"})
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("has changed the role of eli to admin")).to_be_visible()
    expect(role).to_have_value("admin")
    assert roles(server)["eli"] == "admin"


def retention(page, noun):
    return page.locator("section", has=page.get_by_role("heading", name=f"Retention of {noun}"))


def test_lowering_retention_says_what_it_deletes_and_asks(server, page):
    store_alerts(3, timestamp=(datetime.now(UTC) - timedelta(days=9)).isoformat())
    with alert_store.connect() as db:
        alert_store.comment(db, alert_store.last_id(db), "admin1", "keep this")
    dialog, card = visit(server, page, "/settings"), retention(page, "alerts")
    on_phone(page)
    card.get_by_label("Keep for days").fill("2")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("deletes 3 of 3 alerts, and 1 comment on them")
    assert_usable(page)
    page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)
    assert server.api("GET", "/settings/alerts")["settings"]["keep_days"] == 30
    card.get_by_role("button", name="Save").click()
    expect(dialog).to_be_visible()
    press(page, "Delete and save")
    expect(page.get_by_text("is now 2 days")).to_be_visible()
    assert server.api("GET", "/settings/alerts")["settings"]["keep_days"] == 2


def test_a_stale_tab_does_not_undo_another_admins_retention(server, page, other_page):
    for each in (page, other_page):
        visit(server, each, "/settings")
    theirs, mine = retention(other_page, "records"), retention(page, "records")
    mine.get_by_label("Keep at most").fill("5000")
    theirs.get_by_label("Keep for days").fill("60")
    theirs.get_by_role("button", name="Save").click()
    expect(other_page.get_by_text("is now 60 days")).to_be_visible()
    mine.get_by_role("button", name="Save").click()
    expect(mine.get_by_role("alert")).to_contain_text("changed this retention to 60 days")
    mine.get_by_role("button", name="Save").click()
    expect(page.get_by_text("is now 60 days, at most 5,000 MB")).to_be_visible()


def test_a_targets_errors_are_at_their_fields_and_keep_what_was_typed(server, page):
    server.api("PUT", "/settings/forwarding/siem", {"protocol": "file"})
    dialog = visit(server, page, "/settings")
    press(page, "Change siem")
    dialog.get_by_label("Protocol").select_option("udp")
    host = dialog.get_by_label("Host", exact=True)
    host.fill("udp://127.0.0.1")
    press(page, "Save")
    expect(host).to_have_attribute("aria-invalid", "true")
    expect(host).to_have_value("udp://127.0.0.1")
    host.fill("127.0.0.1")
    server.api("PUT", "/settings/forwarding/siem", {"protocol": "file", "file_mb": 7})
    press(page, "Save")
    expect(dialog).to_contain_text(re.compile("Rotate at7.*Someone else has changed siem"))
    on_phone(page)
    assert_usable(page)
    press(page, "Cancel")
    press(page, "Remove siem")
    expect(dialog).to_contain_text("Nothing more is sent to")
    press(page, "Remove")
    expect(page.get_by_role("region", name="Target siem")).to_have_count(0)


def test_the_audit_log_is_read_and_filtered_with_the_keyboard(server, page):
    until(lambda: server.api("GET", "/audit?kind=chains&outcome=started")["entries"] == [])
    visit(server, page, "/audit")
    rows = page.locator("tbody tr")
    tab_to(page, page.get_by_label("Text"))
    page.keyboard.type("edge applied\n")
    expect(rows).to_have_text([re.compile("admin1 applied version 1 of chain edge.*done")])
    assert "q=edge+applied" in page.url
    page.get_by_label("From (").fill("2020-02-30")
    page.keyboard.press("Enter")
    expect(page.get_by_label("From (")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("From (").fill("2020-02-01")
    page.get_by_label("Until (").fill("2020-02-02 10:00")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No entry fits")).to_be_visible()
    page.go_back()
    on_phone(page)
    expect(rows).to_have_count(1)
    assert_usable(page)


def test_a_lists_action_changes_only_after_its_effect_is_shown(server, page):
    dialog = visit(server, page, "/lists/scanners", "operator")
    action = page.get_by_label("On a match", exact=True)
    tab_to(page, action)
    for key in ("ArrowDown", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(dialog).to_contain_text("edge, step 1, blocklist: drops")
    page.keyboard.press("Escape")
    expect(action).to_have_value("alert")
    assert scanners(server)["action"] == "alert"


def test_an_upload_shows_what_it_replaces_and_is_refused_if_stale(server, page):
    server.upload("/lists/scanners/uploads", "bad.txt", b"198.18.1.1\n198.18.1.2\n")
    dialog = visit(server, page, "/lists/scanners", "operator")
    on_phone(page)
    press(page, "Upload a file")
    file = {"name": "bad.txt", "mimeType": "text/plain", "buffer": b"198.18.1.2\n198.18.1.3\n"}
    dialog.get_by_label("File", exact=True).set_input_files(file)
    press(page, "Compare")
    expect(dialog).to_contain_text(
        re.compile("replaces the source bad.txt.*Removed: 1198.18.1.1Added: 1198.18.1.3.* to edge")
    )
    assert_usable(page)
    server.upload("/lists/scanners/uploads", "bad.txt", b"198.18.1.9\n")
    press(page, "Import")
    expect(dialog.get_by_role("alert")).to_contain_text("has changed since")
    assert server.api("GET", "/lists/scanners/entries?q=198.18.1.")["entries"] == ["198.18.1.9"]


def test_typed_entries_survive_a_reload_and_another_users_edit(server, page, other_page):
    dialog = visit(server, page, "/lists/scanners#Own entries", "operator")
    page.on("dialog", lambda leaving: leaving.accept())
    press(page, "Add entries")
    entries = dialog.get_by_role("textbox", name="Entries")
    entries.fill("198.18.2.1\n\n198.18.2.999")
    page.reload()
    press(page, "Continue")
    expect(entries).to_have_value("198.18.2.1\n\n198.18.2.999")
    press(page, "Add")
    expect(dialog.get_by_role("alert")).to_contain_text("Line 3: '198.18.2.999' is not")
    expect(dialog.locator("mark")).to_have_text("3")

    theirs = visit(server, other_page, "/lists/scanners#Own entries")
    press(other_page, "Add entries")
    theirs.get_by_role("textbox", name="Entries").fill("198.18.2.7")
    press(other_page, "Add")
    expect(theirs).to_have_count(0)
    entries.fill("198.18.2.1")
    press(page, "Add")
    expect(page.get_by_role("tabpanel")).to_contain_text(re.compile("198.18.2.1.*198.18.2.7"))


def test_removing_an_entry_can_be_undone(server, page):
    visit(server, page, "/lists/scanners#Own entries", "operator")
    before = scanners(server)["local"]
    page.get_by_role("button", name="Remove 198.18.0.1").dblclick()
    expect(page.get_by_text("Removed 198.18.0.1 from")).to_contain_text("not applied to edge")
    assert scanners(server)["local"] == before[1:]
    press(page, "Undo")
    expect(page.get_by_role("button", name="Remove 198.18.0.1")).to_be_visible()
    assert scanners(server)["local"] == before


def test_an_invalid_search_says_so_and_shows_no_rows(server, page):
    visit(server, page, "/lists", "viewer")
    row = page.get_by_role("row", name="scanners")
    expect(row.get_by_role("link")).to_have_text(["scanners", "edge"])
    page.goto("/lists/scanners#Search")
    panel, search = page.get_by_role("tabpanel"), page.get_by_role("searchbox")
    for text, said in (("198.18.0.0/33", "is not an address"), ("1" * 2000, "at most 1000")):
        search.fill("198.18.0")
        expect(panel.locator("tbody tr")).to_have_count(2)
        search.fill(text)
        expect(panel).to_contain_text(said)
        expect(panel.get_by_role("row")).to_have_count(0)
