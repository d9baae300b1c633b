// Shows what is wrong with a chain, at the field that it is about or with its place in words.

import { titled } from "./chain-schema.js";
import { element, fill } from "./dom.js";
import { sentence } from "./format.js";
import { prose } from "./widgets.js";

/**
 * Such as "Step 2 (Firewall), rule 3".
 * @param {Api.Location} location
 */
export function placeOf(location) {
  const [first, step, kind, ...within] = location;
  const isStep = first === "steps" && typeof step === "number";
  const keys = isStep ? within : location;
  const parts = keys.flatMap((part, index) => {
    const isRule = kind === "firewall" && keys[0] === "rules" && keys.length > 1;
    if (typeof part === "number") return `${isRule ? "rule" : "item"} ${part + 1}`;
    return isRule && !index ? [] : `\`${part}\``;
  });
  const head = isStep ? [`Step ${step + 1}${kind ? ` (${titled(String(kind))})` : ""}`] : [];
  return [...head, ...parts].join(", ");
}

/** @param {Api.Problem} problem */
export const described = ({ location, message }) =>
  location.length ? `${placeOf(location)}: ${message}` : message;

let errors = 0;

/**
 * @param {Element} place
 * @param {string[]} texts
 */
function mark(place, texts) {
  const error = element(":scope > .error", place);
  const control = place.querySelector(":scope > :is(input, textarea, select)");
  const isNew = texts.length > 0 && !error.textContent;
  error.id ||= `problem-${++errors}`;
  error.setAttribute("aria-live", "polite");
  const text = texts.join("\n");
  if (error.textContent !== text.replaceAll("`", "")) fill(error, prose(text));
  if (control) {
    control.ariaInvalid = texts.length ? "true" : null;
    if (texts.length) control.setAttribute("aria-errormessage", error.id);
    else control.removeAttribute("aria-errormessage");
  }
  if (!isNew) return;
  for (let fold = place.closest("details"); fold; ) {
    fold.open = true;
    fold = fold.parentElement?.closest("details") ?? null;
  }
}

/**
 * Puts each problem at the nearest field. Returns those that have none.
 * @param {HTMLElement} root
 * @param {Api.Problem[]} problems
 */
export function showProblems(root, problems) {
  const places = [...root.querySelectorAll("[data-location]")];
  /** @type {Map<string | null, string[]>} */
  const texts = new Map(places.map((place) => [place.getAttribute("data-location"), []]));
  const rest = problems.filter(({ location, message }) => {
    const keys = location.map((_, last) => JSON.stringify(location.slice(0, last + 1)));
    const nearest = keys.findLastIndex((key) => texts.has(key));
    if (nearest < 0) return true;
    const within = location.slice(nearest + (location[0] === "steps" && nearest === 1 ? 2 : 1));
    const prefix = within.map((part) => (typeof part === "number" ? `Item ${part + 1}` : part));
    texts.get(keys[nearest])?.push(sentence([...prefix, message].join(": ")));
    return false;
  });
  for (const place of places) mark(place, texts.get(place.getAttribute("data-location")) ?? []);
  return rest;
}
