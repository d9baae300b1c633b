"""What every user does in the browser."""

from pathlib import Path

from playwright.sync_api import expect

from served import PASSWORD

AXE = Path(__file__).parents[2] / "build/js/node_modules/axe-core/axe.min.js"
_SERIOUS_FAULTS = """async () => {
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
  return violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
}"""
_CUT_OFF = """() => {
  const { scrollWidth, clientWidth } = document.documentElement;
  const controls = [...document.querySelectorAll("button, a, input, select, textarea")];
  const cut = controls.filter((node) => {
    const { left, right, width } = node.getBoundingClientRect();
    const holder = node.closest(".scroll, dialog")?.getBoundingClientRect().right ?? clientWidth;
    const isOutside = left < -1 || right > Math.min(holder, clientWidth) + 1;
    return width > 0 && node.checkVisibility() && isOutside;
  });
  const wide = scrollWidth > clientWidth ? [`the page is ${scrollWidth} wide`] : [];
  return [...wide, ...cut.map((node) => node.outerHTML.slice(0, 200))];
}"""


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


def on_phone(page):
    page.set_viewport_size({"width": 390, "height": 844})


def tab_to(page, control):
    """Reaches a control with the Tab key alone."""
    expect(control).to_be_visible()
    for _ in range(300):
        if control.evaluate("(node) => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {control}")


def assert_accessible(page):
    """axe-core finds no serious or critical fault in what is shown now."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    assert page.evaluate(_SERIOUS_FAULTS) == [], page.url


def assert_fits(page):
    """The page does not scroll sideways, and no control lies past the edge of what holds it."""
    assert page.evaluate(_CUT_OFF) == [], page.url
