// Forms and dialogs. A failure is shown in place, and what was typed is kept.

import { finished } from "./api.js";
import { fill, h } from "./dom.js";
import { messageOf, sentence } from "./format.js";
import { button, notice, toast } from "./widgets.js";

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
    const data = new FormData(node);
    go.disabled = true;
    fill(error);
    try {
      await submit(textFields(data), async (job) => finished(await job, show), data);
    } catch (failure) {
      fill(error, sentence(messageOf(failure)));
    }
    go.disabled = false;
    fill(progress);
    changed();
  };
  return node;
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
    node.append(form([h("h2", title), content], label, finish, close));
    node.oncancel = (event) => close.disabled && event.preventDefault();
    node.onclose = () => {
      node.remove();
      resolve(result);
    };
    document.body.append(node);
    node.showModal();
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
