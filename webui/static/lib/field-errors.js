// Shows an error beside the field that it is about.

import { FieldError } from "./api.js";
import { h } from "./dom.js";
import { messageOf, sentence } from "./format.js";
import { prose } from "./widgets.js";

/** @param {Element} within */
export function clearFieldErrors(within) {
  for (const note of within.querySelectorAll("[data-field-error]")) {
    const control = within.querySelector(`[aria-errormessage="${note.id}"]`);
    control?.removeAttribute("aria-errormessage");
    control?.removeAttribute("aria-invalid");
    note.remove();
  }
}

let notes = 0;

/**
 * Returns false if no control in `within` is at fault.
 * @param {Element} within
 * @param {unknown} error
 */
export function showFieldError(within, error) {
  const message = messageOf(error);
  const [, named = "", rest = ""] = message.match(/^(\w+)(?:\.[\w.]+)?: (.*)$/s) ?? [];
  const name = (error instanceof FieldError && error.field) || named;
  const control = name && within.querySelector(`[name="${CSS.escape(name)}"]:not([type=hidden])`);
  if (!(control instanceof HTMLElement) || control.closest("[hidden]")) return false;
  const id = `field-error-${++notes}`;
  const text = prose(sentence(named === name ? rest : message));
  const note = h("p.error", { id, role: "alert", "data-field-error": true }, text);
  (control.closest(".editor, .check") ?? control).after(note);
  control.ariaInvalid = "true";
  control.setAttribute("aria-errormessage", id);
  control.closest("details")?.setAttribute("open", "");
  control.focus();
  return true;
}
