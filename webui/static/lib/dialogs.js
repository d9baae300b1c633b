// Forms and dialogs. A failure is shown in place, and what was typed is kept.

import { finished } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { button, notice, toast } from "./widgets.js";

/** Has the banner of unapplied changes look again. */
export const changed = () => dispatchEvent(new Event("tandem-change"));

/** `submit` takes the fields by name, a function that waits for a job, and the FormData. */
export function form(content, label, submit, ...others) {
  const [error, progress] = [h("p.error", { role: "alert" }), h("div", { role: "status" })];
  const go = label && h("button.primary", label);
  const show = (job) =>
    fill(
      progress,
      h("p.muted", `${job.stage}…`),
      h("progress", job.total ? { max: job.total, value: job.done } : {}),
    );
  const node = h("form.stack", content, progress, error, h("footer.row", others, go));
  node.onsubmit = async (event) => {
    event.preventDefault();
    const data = new FormData(node);
    go.disabled = true;
    fill(error);
    try {
      await submit(Object.fromEntries(data), async (job) => finished(await job, show), data);
    } catch (failure) {
      fill(error, sentence(failure.message));
    }
    go.disabled = false;
    fill(progress);
    changed();
  };
  return node;
}

/** Resolves to what `submit` returned, or to undefined if it was closed. */
export function dialog(title, content, label, submit) {
  return new Promise((resolve) => {
    let result;
    const node = h("dialog.card", { "aria-label": title });
    const finish = async (...given) => {
      close.disabled = true; // what has begun cannot be called back
      try {
        result = (await submit(...given)) ?? true;
      } catch (error) {
        if (!node.open) toast(error.message, "bad");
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

/** Says that a change is made, with any warnings that came with it. */
export async function report(text, result) {
  const lines = [...(result?.warnings ?? []), ...(result?.notes ?? [])];
  if (lines.length)
    await dialog(
      text,
      lines.map((line) => notice(line)),
    );
  else toast(text);
}
