// Tables, tabs, fields and messages.

import { fill, h, main } from "./dom.js";
import { sentence } from "./format.js";

const TONES = {
  up: "good",
  live: "good",
  alert: "warn",
  allowed: "warn",
  starting: "warn",
  unapplied: "warn",
  unconfirmed: "warn",
  degraded: "bad",
  blocked: "bad",
  drop: "bad",
  reject: "bad",
};

export const badge = (text, tone = TONES[text] ?? "muted") => h(`span.badge.${tone}`, text);
export const notice = (text, tone = "") => h(`p.notice.${tone}`, sentence(text));
export const card = (title, ...children) =>
  h("section.card.stack", title && h("h2", title), children);
export const heading = (title, ...actions) => h(".row", h("h1.grow", title), actions);
export const empty = (title, text, ...actions) =>
  h(".empty", h("h2", title), h("p.muted", text), actions);
export const facts = (pairs) =>
  h(
    "dl",
    pairs.filter(Boolean).map(([k, v]) => [h("dt", k), h("dd", v)]),
  );

export function severity(level) {
  return badge(
    ["High", "Medium", "Low"][level - 1] ?? "Info",
    ["bad", "warn"][level - 1] ?? "muted",
  );
}

export function toast(text, tone = "good") {
  const node = notice(text, tone);
  document.querySelector("#toasts").append(node);
  setTimeout(() => node.remove(), tone === "bad" ? 12000 : 5000);
}

/** An event handler that shows its failure. */
export const guarded = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    toast(error.message, "bad");
  }
};

export function button(text, action, style = "", attributes = {}) {
  return h(`button.${style}`, { type: "button", onclick: guarded(action), ...attributes }, text);
}

/** Each column is [title, a function of the row, classes]. */
export function table(columns, rows) {
  const cell = (tag, style = "", content) => h(`${tag}.${style}`, content);
  return h(
    ".scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map(([title, , style]) => cell("th", style, title)),
        ),
      ),
      h(
        "tbody",
        rows.map((row, index) =>
          h(
            "tr",
            columns.map(([, value, style]) => cell("td", style, value(row, index))),
          ),
        ),
      ),
    ),
  );
}

export function select(choices, attributes) {
  const pairs = choices.map((each) => (Array.isArray(each) ? each : [each, each]));
  const options = pairs.map(([value, text]) => h("option", { value }, text));
  return h("select", { ...attributes, value: attributes.value ?? pairs[0]?.[0] }, options);
}

let fields = 0;

export function field(label, control, help) {
  control.id = `field-${++fields}`;
  return h(".field", h("label", { for: control.id }, label), control, help && h("small", help));
}

export const input = (label, name, attributes = {}, help = "") =>
  field(label, h("input", { name, ...attributes }), help);

export const checkbox = (label, name, attributes = {}) =>
  h("label.check", h("input", { type: "checkbox", name, ...attributes }), label);

/** `panels` maps a title to a function for its content. The address remembers which is open. */
export function tabs(panels) {
  const [bar, panel] = [h(".tabs", { role: "tablist" }), h(".stack", { role: "tabpanel" })];
  let shown = 0;
  async function open(title) {
    const turn = ++shown;
    for (const tab of bar.children) tab.ariaSelected = tab.textContent === title;
    if (title !== Object.keys(panels)[0] || location.hash)
      history.replaceState(null, "", `#${title}`);
    const content = await Promise.resolve()
      .then(panels[title])
      .catch((e) => notice(e.message, "bad"));
    if (turn === shown) fill(panel, content);
  }
  fill(
    bar,
    Object.keys(panels).map((title) => button(title, () => open(title), "", { role: "tab" })),
  );
  const wanted = decodeURIComponent(location.hash.slice(1));
  open(Object.hasOwn(panels, wanted) ? wanted : Object.keys(panels)[0]);
  return h(".stack", bar, panel);
}

/** Builds a page, or says why it cannot. */
export async function page(build) {
  try {
    fill(main, await build());
  } catch (error) {
    const retry = button("Try again", () => location.reload());
    fill(
      main,
      card(
        "",
        h(
          ".empty",
          h("h1", "This page cannot be shown"),
          h("p.muted", sentence(error.message)),
          retry,
        ),
      ),
    );
  }
}

/** Now, and then again and again while the page is in view. */
export async function repeat(seconds, action, first = true) {
  try {
    if (first || !document.hidden) await action();
  } finally {
    setTimeout(() => repeat(seconds, action, false).catch(() => {}), seconds * 1000);
  }
}
