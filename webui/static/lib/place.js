// Keeps the user's place: the focus when a part of the page is redrawn, and the scroll after Back.

const FOCUSABLE = "a[href], button, input, select, textarea, summary, [tabindex]";
const STORED = "tandem-place";

/** @typedef {{name: string, index: number, among: number, caret?: [number, number]}} Focus */

/**
 * What had the focus, in the page and in each dialog.
 * @type {WeakMap<Element, Focus>}
 */
const focused = new WeakMap();

/** @param {Element} node */
const scopeOf = (node) => node.closest("dialog") ?? document.body;

/**
 * What a control is called, with its row, so that it is never taken for its neighbour.
 * @param {Element} node
 */
function nameOf(node) {
  const own = ["data-key", "aria-label", "name", "href"]
    .map((attribute) => node.getAttribute(attribute))
    .find(Boolean);
  const isBox = node.matches("div, pre, section");
  const row =
    node.parentElement?.closest("[data-key]")?.getAttribute("data-key") ??
    (own ? "" : node.closest("tr")?.firstElementChild?.textContent);
  return [
    node.className && isBox ? node.className : node.tagName,
    own ?? (isBox ? "" : node.textContent),
    row,
  ].join("\n");
}

/**
 * @param {Element} scope
 * @param {string} name
 */
const namesakes = (scope, name) =>
  [...scope.querySelectorAll(FOCUSABLE)].filter(
    (each) => nameOf(each) === name && scopeOf(each) === scope,
  );

/** @param {Element | null} node */
const hasCaret = (node) => node instanceof HTMLInputElement || node instanceof HTMLTextAreaElement;

function noteFocus() {
  const node = document.activeElement;
  if (!node?.matches(FOCUSABLE)) return;
  const name = nameOf(node);
  const all = namesakes(scopeOf(node), name);
  /** @type {Focus} */
  const focus = { name, index: all.indexOf(node), among: all.length };
  if (hasCaret(node) && node.selectionStart !== null)
    focus.caret = [node.selectionStart, node.selectionEnd ?? node.selectionStart];
  focused.set(scopeOf(node), focus);
}

/** If the control with the focus has gone, gives the focus to the one that has replaced it. */
export function refocus() {
  if (document.activeElement !== document.body) return;
  const scope = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body;
  const focus = focused.get(scope);
  const all = focus ? namesakes(scope, focus.name) : [];
  const node = all.length === focus?.among && all[focus.index];
  if (!(node instanceof HTMLElement)) return;
  node.focus({ preventScroll: true });
  if (focus?.caret && hasCaret(node)) node.setSelectionRange(...focus.caret);
}

/**
 * Each <details> by its row and summary, and by how many such come before it.
 * @param {Element} within
 */
function folds(within) {
  /** @type {Map<string, HTMLDetailsElement>} */
  const found = new Map();
  for (const fold of within.querySelectorAll("details")) {
    let name = fold.firstElementChild ? nameOf(fold.firstElementChild) : "";
    while (found.has(name)) name += "+";
    found.set(name, fold);
  }
  return found;
}

/**
 * Keeps the focus, open folds and sideways scroll in `node` while `redraw` replaces its content.
 * @param {Element} node
 * @param {() => void} redraw
 */
export function keepingPlace(node, redraw) {
  if (!node.isConnected) return redraw();
  if (node.contains(document.activeElement)) noteFocus();
  const opened = [...folds(node)].filter(([, fold]) => fold.open);
  const scrolled = [...node.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
  redraw();
  const drawn = opened.length ? folds(node) : null;
  for (const [name] of opened) drawn?.get(name)?.setAttribute("open", "");
  node.querySelectorAll(".scroll").forEach((each, index) => {
    if (scrolled[index]) each.scrollLeft = scrolled[index];
  });
  refocus();
}

/** The browser cannot do this itself, since a page is empty until the API has answered. */
function returnToPlace() {
  const [visit] = /** @type {PerformanceNavigationTiming[]} */ (
    performance.getEntriesByType("navigation")
  );
  const stored = sessionStorage.getItem(`${STORED} ${location.href}`);
  if (!stored || visit?.type === "navigate") return;
  /** @type {{top: number, focus?: Focus}} */
  const { top, focus } = JSON.parse(stored);
  if (focus) focused.set(document.body, focus);
  const growth = new ResizeObserver(() => scrollTo({ top }));
  growth.observe(document.body);
  for (const type of ["wheel", "pointerdown", "keydown"])
    addEventListener(type, () => growth.disconnect(), { once: true, passive: true });
  setTimeout(() => growth.disconnect(), 10000);
}

addEventListener("focusin", noteFocus);
addEventListener("pointerdown", ({ target }) => {
  if (target instanceof Element && !target.closest(FOCUSABLE)) focused.delete(scopeOf(target));
});
addEventListener("pagehide", () => {
  const place = { top: scrollY, focus: focused.get(document.body) };
  sessionStorage.setItem(`${STORED} ${location.href}`, JSON.stringify(place));
});
returnToPlace();
