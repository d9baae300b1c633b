"""What every user does in the browser."""

from playwright.sync_api import expect

from served import PASSWORD


def log_in(server, page, role):
    server.token(role)
    page.goto("/")
    page.get_by_label("Name").fill(f"{role}1")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()


def press(page, name):
    dialog = page.get_by_role("dialog")
    (dialog if dialog.count() else page).get_by_role("button", name=name, exact=True).first.click()


def confirm(page, opener, label):
    press(page, opener)
    expect(page.get_by_role("dialog")).to_be_visible()
    press(page, label)
    expect(page.get_by_role("dialog")).to_have_count(0)
