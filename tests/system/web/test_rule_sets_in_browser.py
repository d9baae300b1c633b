"""Two users tune one rule set in Chromium, while a chain has it applied."""

import pytest
from playwright.sync_api import expect

from browsing import assert_accessible, assert_fits, log_in, on_phone, press, tab_to

SET = "/rule-sets/mine"
CHAIN = """name: edge
ports: {inside: inside, outside: outside}
steps:
  - inspect: {rules: [mine]}
"""
ATTACK = b"GET /attack HTTP/1.1\r\nHost: a\r\n\r\n"


def rule(sid, message, action="alert"):
    return f'{action} tcp any any -> any any (msg:"{message}"; content:"/{message}"; sid:{sid};)\n'


def newest(server):
    return server.api("GET", SET)


def applied(server):
    return newest(server)["running"]


def write_local(server, text):
    server.api("PUT", f"{SET}/local", {"rules": text, "based_on": newest(server)["version"]})


def set_action(server, sid, action):
    return server.api("PUT", f"{SET}/rules/{sid}", {"action": action})["version"]


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


@pytest.fixture(scope="module")
def untuned(server):
    server.api("POST", "/rule-sets", {"name": "mine"})
    server.upload(f"{SET}/uploads", "web.rules", (rule(1, "noisy") + rule(2, "attack")).encode())
    server.upload(f"{SET}/uploads", "scan.rules", rule(3, "probe").encode())
    server.api("PUT", "/chains/edge", {"yaml": CHAIN, "based_on": 0})
    assert server.api("POST", "/chains/edge/apply", {"version": 1})["state"] == "done"
    return newest(server)["version"]


@pytest.fixture(scope="module")
def cookies():
    """Of the one log-in that the tests share."""
    return []


@pytest.fixture(autouse=True)
def start(server, untuned, page, cookies):
    """The newest version is as the sources came, and an operator is logged in."""
    server.api("POST", f"{SET}/rollback", {"version": untuned, "applies": False})
    if not cookies:
        log_in(server, page, "operator")
        cookies += page.context.cookies()
    page.context.add_cookies(cookies)
    page.on("dialog", lambda question: question.accept())  # the browser's own, before a reload


def test_a_rollback_shows_what_the_chain_loses_and_does_only_that(server, page, untuned):
    set_action(server, 1, "off")
    blocking = set_action(server, 2, "drop")
    server.api("POST", f"{SET}/apply")
    set_action(server, 2, None)  # the newest version hides the blocking rule from a comparison
    page.goto("/rules/mine#History")
    expect(page.get_by_role("row", name="applied to edge")).to_contain_text("drop: 1:2")
    page.get_by_role("row", name="imported scan.rules").get_by_text("Roll back").click()
    dialog = page.get_by_role("dialog")
    in_chain = dialog.get_by_role("region", name=f"In edge: from the applied version {blocking}")
    expect(in_chain.locator("section h3")).to_have_text(
        ["No longer blocking: 1", "Newly alerting: 1"]
    )
    in_chain.get_by_text("attack").click()
    expect(in_chain.locator("del, ins")).to_have_text(["drop", "alert"])
    assert_accessible(page)

    theirs = set_action(server, 3, "drop")
    press(page, "Roll back")
    expect(dialog.get_by_role("alert")).to_contain_text("changed since you reviewed it")
    expect(dialog.get_by_role("row", name="drop: 1:3")).to_be_visible()
    assert (newest(server)["version"], applied(server)) == (theirs, [blocking])

    dialog.get_by_label("Apply it to edge now").uncheck()
    press(page, "Roll back")
    expect(page.locator("#toasts")).to_contain_text("is saved, and not applied")
    assert (newest(server)["overrides"], applied(server)) == ({}, [blocking])
    assert not server.reaches_server(ATTACK, 1)


def test_an_arrow_key_changes_no_rule(server, page):
    before = newest(server)["version"]
    page.goto("/rules/mine")
    action = page.get_by_role("combobox", name="Action of 2")
    tab_to(page, action)
    page.keyboard.press("ArrowDown")
    tab_to(page, page.get_by_role("button", name="Save: Action of 2"))
    assert newest(server)["version"] == before
    page.keyboard.press("Enter")
    expect(page.get_by_role("row", name="attack")).to_contain_text("tuned")
    expect(action).to_be_focused()
    assert newest(server)["overrides"] == {"1:2": "drop"}


def test_a_save_never_erases_another_users_local_rule(server, page, other_page):
    page.goto("/rules/mine#Local")
    editor = page.get_by_label("Local rules", exact=True)
    editor.fill(rule(11, "mine"))
    log_in(server, other_page, "admin")
    other_page.goto("/rules/mine#Local")
    other_page.get_by_label("Local rules", exact=True).fill(rule(12, "theirs"))
    press(other_page, "Save and check")
    expect(other_page.locator("#toasts")).to_contain_text("Saved as version")

    page.reload()
    press(page, "Save and check")
    conflict = page.get_by_role("alert", name="Not saved")
    expect(conflict).to_contain_text('+alert tcp any any -> any any (msg:"theirs"')
    expect(conflict).to_contain_text("admin1")
    expect(editor).to_have_value(rule(11, "mine"))
    assert newest(server)["local"] == rule(12, "theirs")
    assert_accessible(page)

    press(page, "Merge theirs with mine")
    expect(editor).to_have_value(rule(12, "theirs") + rule(11, "mine"))
    set_action(server, 1, "off")  # which is no conflict
    press(page, "Save and check")
    expect(page.locator("#toasts")).to_contain_text("Saved as version")
    assert newest(server)["local"] == rule(12, "theirs") + rule(11, "mine")


def test_a_review_asks_about_unsaved_local_rules(server, page):
    set_action(server, 1, "off")
    page.goto("/rules/mine#Local")
    editor = page.get_by_label("Local rules", exact=True)
    editor.fill(rule(11, "fresh") + "alert nonsense\n")
    open_tab(page, "Tuning")
    page.locator("#unapplied").get_by_role("button").first.click()
    expect(page.get_by_role("dialog", name="Your local rules are not saved")).to_be_visible()
    press(page, "Go on")
    expect(page.locator(".line-numbers mark")).to_have_text("2")
    expect(page.get_by_role("dialog")).to_have_count(0)

    editor.fill(rule(11, "fresh"))
    press(page, "Review and apply")
    page.get_by_label("Leave them out").check()
    press(page, "Go on")
    expect(page.get_by_role("dialog", name="Apply mine")).to_contain_text("unsaved local rules")
    press(page, "Apply")
    expect(page.get_by_role("dialog", name="of mine is applied")).to_contain_text("local:2")
    press(page, "Close")
    expect(editor).to_have_value(rule(11, "fresh"))
    assert applied(server) == [newest(server)["version"]]


def test_a_stale_page_says_so_and_saves_nothing_unseen(server, page):
    page.goto("/rules/mine#Tuning")
    press(page, "Add a threshold")
    page.get_by_label("SID", exact=True).fill("1")
    theirs = set_action(server, 2, "drop")
    press(page, "Add")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("Newly blocking: 1")
    assert newest(server)["filters"] == []
    press(page, "Add")
    expect(page.get_by_role("row", name="sig_id 1")).to_be_visible()

    set_action(server, 2, None)
    told = f"This page shows version {theirs + 1}. Version {theirs + 2} is saved."
    expect(page.get_by_text(told)).to_be_visible()


def test_categories_are_switched_after_a_preview_on_a_phone(server, page):
    on_phone(page)
    page.goto("/rules/mine#Categories")
    web = page.get_by_role("radiogroup", name="Switch of web")
    tab_to(page, web.get_by_label("default"))
    page.keyboard.press("ArrowLeft")
    page.reload()
    expect(web.get_by_label("drop")).to_be_checked()
    assert_fits(page)
    assert_accessible(page)
    press(page, "Preview and save")
    expect(page.get_by_role("dialog")).to_contain_text("Newly blocking: 2")
    assert_fits(page)
    assert newest(server)["policy"] == []
    press(page, "Save")
    counts = page.get_by_role("row", name="web").locator("td.number")
    expect(counts).to_have_text(["2", "2", "0", "2"])
    assert [(e["action"], e["category"]) for e in newest(server)["policy"]] == [("drop", ["web"])]


def test_a_policy_line_is_previewed_and_moved_by_keyboard(server, page):
    for line in ({"action": "alert", "category": ["web"]}, {"action": "off", "sid": ["3"]}):
        server.api("POST", f"{SET}/policy", line)
    page.goto("/rules/mine#Tuning")
    press(page, "Add a line")
    page.get_by_label("Action").select_option("drop")
    page.get_by_label("Regular expression").fill("attack")
    preview = page.get_by_role("region", name="Preview")
    expect(preview).to_contain_text("It matches 1 rule, and changes 1")
    assert_accessible(page)
    press(page, "Add")
    tab_to(page, up := page.get_by_role("button", name="Move up: drop"))
    for number in (2, 1):
        page.keyboard.press("Enter")
        expect(page.locator("#toasts")).to_contain_text(f"is now line {number}")
        expect(up).to_be_focused()
    assert [each["action"] for each in newest(server)["policy"]] == ["drop", "alert", "off"]
    press(page, "Undo")
    expect(page.locator("tbody .badge")).to_have_text(["alert", "drop", "off"])


def test_a_rules_dialog_shows_its_tuning_and_adds_to_it(server, page):
    set_action(server, 2, "drop")
    page.goto("/rules/mine")
    page.get_by_role("link", name="attack").click()
    expect(page.get_by_role("dialog").locator("del, ins")).to_have_text(["alert", "drop"])
    press(page, "Limit its rate")
    page.get_by_label("N", exact=True).fill("5")
    press(page, "Add")
    expect(page.locator("#toasts")).to_contain_text("Saved as version")
    page.get_by_role("link", name="noisy").click()
    press(page, "Suppress")
    page.get_by_label("Addresses or networks").fill("192.0.2.7")
    press(page, "Suppress")
    expect(page.get_by_role("dialog")).to_have_count(0)
    limit, suppression = newest(server)["filters"]
    assert (limit["sid"], limit["count"]) == (2, 5)
    assert (suppression["sid"], suppression["ip"]) == (1, "192.0.2.7")


def test_sets_name_their_chains_and_none_is_called_starter(page):
    page.goto("/rules")
    expect(page.get_by_role("row", name="mine").get_by_role("link", name="edge")).to_be_visible()
    press(page, "New rule set")
    page.get_by_label("Name").fill("starter")
    press(page, "Create")
    expect(page.get_by_role("dialog")).to_contain_text("starter is the built-in rule set")
    page.goto("/rules/mine")
    expect(page.get_by_text("Used by")).to_contain_text("edge version")
