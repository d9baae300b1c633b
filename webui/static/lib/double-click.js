// One press does one thing. By the second click of a double click, another row or a dialog's
// button may be under the pointer, and a key that is held down repeats.

const ACTING = "button, a[href], summary, input[type=checkbox], input[type=radio]";

/** @type {Element | null | undefined} */
let first;

/** @param {EventTarget | null} target */
const actor = (target) =>
  target instanceof Element ? (target.closest(ACTING) ?? target.closest("label")?.control) : null;

/** @param {Event} event */
function swallow(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

addEventListener(
  "click",
  (event) => {
    const control = actor(event.target);
    if (event.detail <= 1) first = control;
    else if (control && !control.hasAttribute("data-repeats")) {
      if (control !== first || control.matches("button")) swallow(event);
    }
  },
  { capture: true },
);

addEventListener(
  "keydown",
  (event) => {
    const isTyping = event.target instanceof HTMLTextAreaElement;
    if (event.repeat && event.key === "Enter" && !isTyping) swallow(event);
  },
  { capture: true },
);
