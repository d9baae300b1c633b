// Forms and dialogs. A failure is shown in place, and what was typed is kept.

import { finished } from "./api.js";
import { fill, h } from "./dom.js";
import { clearFieldErrors, showFieldError } from "./field-errors.js";
import { messageOf, sentence } from "./format.js";
import { refocus } from "./place.js";
import { button, notice, prose, toast } from "./widgets.js";

/** Has the banner of unapplied changes look again. */
export const changed = () => dispatchEvent(new Event("tandem-change"));

/** @param {FormData} data */
export function textFields(data) {
  /** @type {Ui.Fields} */
  const fields = {};
  for (const [name, value] of data) if (typeof value === "string") fields[name] = value;
  return fields;
}

/**
 * An upload without the fields that were left empty, which then have the API's defaults.
 * @param {FormData} data
 */
export function withoutBlanks(data) {
  for (const [name, value] of Object.entries(textFields(data))) if (!value) data.delete(name);
  return data;
}

/**
 * Without a `label` it has no button to submit it.
 * @param {Ui.Content} content
 * @param {string | false} label
 * @param {Ui.Submit<unknown>} submit
 * @param {Ui.Content[]} others
 */
export function form(content, label, submit, ...others) {
  const [error, progress] = [h("p.error", { role: "alert" }), h("div", { role: "status" })];
  const go = h("button.primary", label);
  /** @param {Api.Job<unknown>} job */
  const show = (job) =>
    fill(
      progress,
      h("p.muted", `${job.stage}…`),
      h("progress", job.total ? { max: job.total, value: job.done } : {}),
    );
  const node = h("form.stack", content, progress, error, h("footer.row", others, label && go));
  node.onsubmit = async (event) => {
    event.preventDefault();
    if (go.ariaDisabled) return;
    const data = new FormData(node);
    go.ariaDisabled = "true"; // `disabled` would take the focus away
    fill(error);
    clearFieldErrors(node);
    try {
      await submit(textFields(data), async (job) => finished(await job, show), data);
    } catch (failure) {
      if (!showFieldError(node, failure)) {
        fill(error, prose(sentence(messageOf(failure))));
        error.scrollIntoView({ block: "nearest" });
      }
    }
    go.ariaDisabled = null;
    fill(progress);
    changed();
  };
  return node;
}

/**
 * What was typed in the dialogs that Escape has closed, by their text when they opened.
 * @type {Map<string, string[]>}
 */
const escaped = new Map();

/** @param {Element} within */
const typedIn = (within) =>
  /** @type {(HTMLInputElement | HTMLTextAreaElement)[]} */ ([
    ...within.querySelectorAll(
      "textarea, input:not([type=password], [type=file], [type=checkbox], [type=radio])",
    ),
  ]);

/**
 * Escape is easily pressed by mistake, so the same dialog opens again with what was typed.
 * @param {HTMLDialogElement} node
 */
function rememberAfterEscape(node) {
  const controls = typedIn(node);
  const values = () => controls.map((control) => control.value);
  const key = JSON.stringify([node.textContent, values()]);
  escaped.get(key)?.forEach((value, index) => {
    if (controls[index].value === value) return;
    controls[index].value = value;
    controls[index].dispatchEvent(new Event("input", { bubbles: true }));
  });
  escaped.delete(key);
  node.addEventListener("cancel", (event) => {
    // Closing a file picker sends one too.
    if (event.target === node && !event.defaultPrevented) escaped.set(key, values());
  });
}

/**
 * Opens at its top. The focus goes to its first field to type in if that is in view, and never to
 * a button, which one more Enter would press.
 * @param {HTMLDialogElement} node
 * @param {HTMLElement} title
 */
function open(node, title) {
  document.body.append(node);
  node.showModal();
  node.scrollTop = 0;
  const first =
    node.querySelector("[autofocus]") ??
    node.querySelector("input:not([type=checkbox], [type=radio], [readonly]), textarea");
  const bottom = node.getBoundingClientRect().bottom;
  title.focus({ preventScroll: true });
  if (first instanceof HTMLElement && first.getBoundingClientRect().top < bottom - 100)
    first.focus({ preventScroll: true });
}

/**
 * Resolves to what `submit` returned, or to undefined if it was closed.
 * @template {object | true} Result
 * @param {string} title
 * @param {Ui.Content} content
 * @param {string} [label]
 * @param {Ui.Submit<Result>} [submit]
 * @returns {Promise<Result | undefined>}
 */
export function dialog(title, content, label = "", submit) {
  return new Promise((resolve) => {
    /** @type {Result | undefined} */
    let result;
    const node = h("dialog.card", { "aria-label": title });
    /** @type {Ui.Submit<void>} */
    const finish = async (...given) => {
      close.disabled = true; // what has begun cannot be called back
      try {
        result = await submit?.(...given);
      } catch (error) {
        if (!node.open) toast(messageOf(error), "bad");
        throw error;
      } finally {
        close.disabled = false;
      }
      node.close();
    };
    const close = button(label ? "Cancel" : "Close", () => node.close());
    const heading = h("h2", { tabindex: -1 }, title);
    node.append(form([heading, content], label, finish, close));
    node.oncancel = (event) => {
      if (close.disabled) event.preventDefault();
    };
    node.onclose = () => {
      node.remove();
      refocus();
      resolve(result);
    };
    rememberAfterEscape(node);
    open(node, heading);
  });
}

/**
 * What a change has to say. An update's `notes` has the old ones too.
 * @param {Api.Outcome} result
 */
export const toldBy = (result) => [
  ...(result.warnings ?? []),
  ...(result.new_notes ?? result.notes ?? []),
];

/**
 * Says that a change is made, with any warnings that came with it.
 * @param {string} text
 * @param {Api.Outcome} result
 */
export async function report(text, result) {
  const lines = toldBy(result);
  if (lines.length)
    await dialog(
      text,
      lines.map((line) => notice(line)),
    );
  else toast(text);
}
