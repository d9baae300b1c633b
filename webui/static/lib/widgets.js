// Tables, tabs, fields and messages.

import { element, fill, h, main } from "./dom.js";
import { editor } from "./editor.js";
import { count, messageOf, sentence } from "./format.js";

const ROWS_SHOWN = 500;

/** @type {Record<string, string>} */
const TONES = {
  up: "good",
  applied: "good",
  alert: "warn",
  allowed: "warn",
  starting: "warn",
  "not applied": "warn",
  unconfirmed: "warn",
  degraded: "bad",
  blocked: "bad",
  drop: "bad",
  reject: "bad",
  rejected: "bad",
};

/** @param {string} text */
export const badge = (text, tone = TONES[text] ?? "muted") => h(`span.badge.${tone}`, text);

/** @param {string} text */
export const notice = (text, tone = "") => h(`p.notice.${tone}`, h("span", prose(sentence(text))));

/**
 * One of Tandem's own sentences, in which code is in backquotes.
 * @param {string} text
 */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

/**
 * @param {string} title
 * @param {Ui.Content[]} children
 */
export const card = (title, ...children) =>
  h("section.card.stack", title && h("h2", title), children);

/**
 * @param {Ui.Content} title
 * @param {Ui.Content[]} actions
 */
export const heading = (title, ...actions) => h(".row", h("h1.grow", title), actions);

/**
 * @param {string} title
 * @param {string} text
 * @param {Ui.Content[]} actions
 */
export const empty = (title, text, ...actions) =>
  h(".empty", h("h2", title), h("p.muted", prose(text)), actions);

/** @param {([name: string, value: Ui.Content] | false | "" | null)[]} pairs */
export const facts = (pairs) =>
  h(
    "dl",
    pairs.map((pair) => pair && [h("dt", pair[0]), h("dd", pair[1])]),
  );

/** @param {string[]} lines */
export const bullets = (lines) =>
  lines.length > 0 &&
  h(
    "ul",
    lines.map((line) => h("li", line)),
  );

/** @param {number} level */
export function severity(level) {
  return badge(
    ["High", "Medium", "Low"][level - 1] ?? "Info",
    ["bad", "warn"][level - 1] ?? "muted",
  );
}

/** @param {string} text */
export function toast(text, tone = "good") {
  const node = notice(text, tone);
  element("#toasts").append(node);
  setTimeout(() => node.remove(), tone === "bad" ? 12000 : 5000);
}

/**
 * Says what was done, and offers to take it back until the user closes it or does the next such thing.
 * @param {string} text
 * @param {() => unknown} undo
 */
export function undoable(text, undo) {
  const node = notice(text, "good");
  node.classList.add("undoable");
  const takeBack = async () => {
    await undo();
    node.remove();
  };
  node.append(
    button("Undo", takeBack),
    button("✕", () => node.remove(), "quiet", { "aria-label": "Close this message" }),
  );
  document.querySelector("#toasts .undoable")?.remove();
  element("#toasts").append(node);
}

/**
 * An event handler that shows its failure.
 * @template {unknown[]} Given
 * @param {(...given: Given) => unknown} action
 * @returns {(...given: Given) => Promise<void>}
 */
export const guarded =
  (action) =>
  async (...given) => {
    try {
      await action(...given);
    } catch (error) {
      toast(messageOf(error), "bad");
    }
  };

/**
 * It cannot be pressed again until its action has ended.
 * @param {Ui.Content} text
 * @param {() => unknown} action
 * @param {string} style
 * @param {Ui.Attributes} attributes
 */
export function button(text, action, style = "", attributes = {}) {
  const node = h(`button.${style}`, { type: "button", ...attributes }, text);
  node.onclick ??= async () => {
    if (node.ariaDisabled) return;
    node.ariaDisabled = "true"; // `disabled` would take the focus away
    await guarded(action)();
    node.ariaDisabled = null;
  };
  return node;
}

/**
 * @template Row
 * @param {Ui.Column<Row>[]} columns
 * @param {Row[]} rows
 */
export function table(columns, rows) {
  return h(
    ".scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map(([title, , style = ""]) => h(`th.${style}`, title)),
        ),
      ),
      h(
        "tbody",
        rows.map((row, index) =>
          h(
            "tr",
            columns.map(([title, cell, style = ""]) =>
              h(`td.${style}`, { "data-label": title }, cell(row, index)),
            ),
          ),
        ),
      ),
    ),
  );
}

/**
 * A table that may be empty, or too long to show.
 * @template Row
 * @param {Row[]} rows
 * @param {string} none
 * @param {Ui.Column<Row>[]} columns
 */
export const firstRows = (rows, none, columns) =>
  rows.length
    ? [
        table(columns, rows.slice(0, ROWS_SHOWN)),
        rows.length > ROWS_SHOWN && h("p.muted", `These are the first ${ROWS_SHOWN}.`),
      ]
    : h("p.muted", none);

/**
 * @param {number} offset
 * @param {number} size Of a page.
 * @param {number} total
 * @param {(offset: number) => unknown} show
 */
export const pager = (offset, size, total, show) =>
  h(
    ".row",
    h(
      "span.muted.grow",
      `${count(offset + 1)} to ${count(Math.min(offset + size, total))} of ${count(total)}`,
    ),
    button("Previous", () => show(offset - size), "", { disabled: !offset, "data-repeats": true }),
    button("Next", () => show(offset + size), "", {
      disabled: offset + size >= total,
      "data-repeats": true,
    }),
  );

/**
 * @param {Ui.Choice[]} choices
 * @param {Ui.Attributes<HTMLSelectElement>} attributes
 */
export function select(choices, attributes) {
  const pairs = choices.map((each) => (Array.isArray(each) ? each : [each, each]));
  const options = pairs.map(([value, text]) => h("option", { value }, text));
  return h("select", { ...attributes, value: attributes.value ?? pairs[0]?.[0] }, options);
}

/**
 * A select for a stored value. An arrow key moves through its choices, so only its button saves.
 * It shows the old value again if `save` throws or resolves to false.
 * @param {string} label
 * @param {Ui.Choice[]} choices
 * @param {string} value
 * @param {(value: string) => unknown} save
 */
export function savedChoice(label, choices, value, save) {
  const offer = () => {
    actions.hidden = control.value === value;
  };
  const settle = () => {
    control.value = value;
    if (actions.contains(document.activeElement)) control.focus();
    offer();
  };
  const control = select(choices, { "aria-label": label, value, onchange: offer });
  const commit = async () => {
    const chosen = control.value;
    try {
      if ((await save(chosen)) !== false) value = chosen;
    } finally {
      settle();
    }
  };
  const actions = h(
    "span",
    { hidden: true },
    button("Save", commit, "primary", { "aria-label": `Save: ${label}` }),
    button("Cancel", settle, "quiet", { "aria-label": `Cancel: ${label}` }),
  );
  return h("span.saved-choice", control, actions);
}

let fields = 0;

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [help]
 */
export function field(label, control, help) {
  control.id = `field-${++fields}`;
  if (help) control.setAttribute("aria-describedby", `${control.id}-help`);
  const hasLines = control instanceof HTMLTextAreaElement && control.hasAttribute("data-lines");
  return h(
    ".field",
    h("label", { for: control.id }, label),
    hasLines ? editor(control) : control,
    help && h("small", { id: `${control.id}-help` }, prose(help)),
  );
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Ui.Attributes<HTMLInputElement>} attributes
 */
export const input = (label, name, attributes = {}, help = "") =>
  field(label, h("input", { name, ...attributes }), help);

/**
 * @param {string} label
 * @param {string} name
 * @param {Ui.Attributes<HTMLInputElement>} attributes
 */
export const checkbox = (label, name, attributes = {}) =>
  h("label.check", h("input", { type: "checkbox", name, ...attributes }), label);

/**
 * `panels` maps a title to a function for its content. The address remembers which is open.
 * @param {Record<string, () => Ui.Content | Promise<Ui.Content>>} panels
 */
export function tabs(panels) {
  const [bar, panel] = [h(".tabs", { role: "tablist" }), h(".stack", { role: "tabpanel" })];
  let shown = 0;
  /** @param {string} title */
  async function open(title) {
    const turn = ++shown;
    for (const tab of bar.children) tab.ariaSelected = String(tab.textContent === title);
    panel.ariaLabel = title;
    if (title !== Object.keys(panels)[0] || location.hash)
      history.replaceState(null, "", `#${title}`);
    const content = await Promise.resolve()
      .then(panels[title])
      .catch((error) => notice(messageOf(error), "bad"));
    if (turn === shown) fill(panel, content);
  }
  fill(
    bar,
    Object.keys(panels).map((title) => button(title, () => void open(title), "", { role: "tab" })),
  );
  bar.onkeydown = ({ key, target }) => {
    if (!(target instanceof Element)) return;
    const next = {
      ArrowLeft: target.previousElementSibling ?? bar.lastElementChild,
      ArrowRight: target.nextElementSibling ?? bar.firstElementChild,
    }[key];
    if (next instanceof HTMLElement) next.focus();
  };
  const wanted = decodeURIComponent(location.hash.slice(1));
  open(Object.hasOwn(panels, wanted) ? wanted : Object.keys(panels)[0]);
  return h(".stack", bar, panel);
}

/**
 * Builds a page, or says why it cannot.
 * @param {() => Promise<Ui.Content>} build
 */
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
          h("p.muted", sentence(messageOf(error))),
          retry,
        ),
      ),
    );
  }
}

/**
 * Whether rows must hold still, since they are under the pointer or the keyboard, or are opened.
 * @param {Element} within
 */
export const isHeld = (within) =>
  Boolean(within.querySelector(":is(table, ol):is(:hover, :has(:focus-visible, details[open]))"));

/**
 * Now, and then again and again while the page is in view.
 * @param {number} seconds
 * @param {() => unknown} action
 */
export async function repeat(seconds, action, first = true) {
  try {
    if (first || !document.hidden) await action();
  } finally {
    setTimeout(() => repeat(seconds, action, false).catch(console.error), seconds * 1000);
  }
}
