// Text that is typed and not yet saved. It lasts as long as its tab, or until its user logs out.

import { userName } from "./dom.js";

const PREFIX = `tandem-draft ${userName} `;

/**
 * The drafts that this page has used. They last until it closes even if the tab's storage is full.
 * @type {Map<string, string | null>}
 */
const used = new Map();
let isStored = true;
let staysInTandem = false;

/** @param {string} key */
export function draftOf(key) {
  if (!used.has(key)) used.set(key, sessionStorage.getItem(PREFIX + key));
  return used.get(key) ?? null;
}

/**
 * @param {string} key
 * @param {string | null} text Null forgets the draft.
 */
export function keep(key, text) {
  used.set(key, text);
  sessionStorage.removeItem(PREFIX + key);
  try {
    if (text !== null) sessionStorage.setItem(PREFIX + key, text);
  } catch {
    isStored = false;
  }
}

/**
 * Fills a control with its draft, or else with the saved text, and keeps what is typed in it.
 * @param {string} key
 * @param {HTMLTextAreaElement | HTMLInputElement} control
 * @param {string} saved
 */
export function draft(key, control, saved = "") {
  const isUnsaved = () => control.value !== saved.replaceAll("\r\n", "\n");
  const note = () => keep(key, isUnsaved() ? control.value : null);
  control.value = draftOf(key) ?? saved;
  note();
  control.addEventListener("input", note);
  return {
    isUnsaved,
    forget(nowSaved = control.value) {
      saved = nowSaved;
      keep(key, null);
    },
  };
}

export const hasDrafts = () => Object.keys(sessionStorage).some((key) => key.startsWith(PREFIX));

export function forgetDrafts() {
  used.clear();
  for (const key of Object.keys(sessionStorage))
    if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
}

addEventListener("click", ({ target }) => {
  const link = target instanceof Element && target.closest("a");
  staysInTandem = Boolean(link) && link instanceof HTMLAnchorElement && link.origin === origin;
  setTimeout(() => (staysInTandem = false), 1000);
});

// A page cannot tell a reload from the closing of its tab, so the browser asks about both.
addEventListener("beforeunload", (event) => {
  const isAtRisk = !(staysInTandem && isStored);
  if (isAtRisk && [...used.values()].some((text) => text !== null)) event.preventDefault();
});
