// A rule set's unsaved local rules and category switches, which this tab keeps.

import { draftOf, keep } from "./drafts.js";
import { notice } from "./widgets.js";

/**
 * The local rules that a draft began from, and the version that they were read from.
 * @typedef {{original: string, version: number}} Base
 */

/** @param {string} name The set's. */
export function localDraft(name) {
  const [textKey, baseKey] = [`rules/${name}/local`, `rules/${name}/local-base`];
  return {
    text: () => draftOf(textKey),
    /** @returns {Base | null} */
    base: () => JSON.parse(draftOf(baseKey) ?? "null"),
    /**
     * @param {string} text
     * @param {Base} base
     */
    keep(text, base) {
      const differs = text !== base.original;
      keep(baseKey, differs ? JSON.stringify(base) : null);
      keep(textKey, differs ? text : null);
    },
    forget() {
      keep(textKey, null);
      keep(baseKey, null);
    },
  };
}

/** @param {string} name The set's. */
export function switchesDraft(name) {
  const key = `rules/${name}/categories`;
  return {
    /** @returns {Map<string, string>} The position of each switch that was moved. */
    read: () => new Map(JSON.parse(draftOf(key) ?? "[]")),
    /** @param {Map<string, string>} switches */
    keep: (switches) => keep(key, switches.size ? JSON.stringify([...switches]) : null),
  };
}

/**
 * For a review, which has only what is saved.
 * @param {string} name
 */
export function leftUnsaved(name) {
  const drafts = [
    localDraft(name).text() !== null && "local rules",
    switchesDraft(name).read().size > 0 && "category switches",
  ].filter(Boolean);
  return (
    drafts.length > 0 &&
    notice(
      `You have unsaved ${drafts.join(" and ")} in ${name}. They are not part of this, and stay in this tab until you save them.`,
    )
  );
}
