// What each reason for a drop means, and its cure.

import { get, withQuery } from "./api.js";
import { h } from "./dom.js";
import { prose } from "./widgets.js";

/** @type {Map<string, Api.DropReason>} */
const known = new Map();

/** A page awaits this before it shows a reason. */
export async function loadReasons() {
  if (known.size) return;
  /** @type {{reasons: Api.DropReason[]}} */
  const { reasons } = await get("/drop-reasons");
  for (const each of reasons) known.set(each.reason, each);
}

export const reasonNames = () => [...known.keys()].sort();

/** @param {string} reason */
export const isFault = (reason) => known.get(reason)?.fault ?? true;

/**
 * Its meaning and its cure. A step that is added to Tandem may have a reason without them.
 * @param {string} reason
 */
export function explanation(reason) {
  const found = known.get(reason);
  if (!found) return null;
  const cure = found.fault ? `If it should have passed: ${found.cure}` : found.cure;
  const unknown = !found.has_packets && " The switch only counts these, so no flow is known.";
  return h("p.muted.why", prose(`${found.meaning} ${cure}`), unknown);
}

/**
 * Leads to the flows that were dropped for it, if any can be known.
 * @param {string} reason
 * @param {string} chain
 * @param {Ui.Content} text
 */
export function dropsLink(reason, chain, text = h("code", reason)) {
  const href = withQuery("/events", { event_type: "drop", reason, chain });
  return known.get(reason)?.has_packets === false ? null : h("a", { href }, text);
}

/**
 * @param {string} reason
 * @param {string} [chain] The chain that drops for it. A trial has none.
 */
export const explainedReason = (reason, chain) =>
  h("div", (chain && dropsLink(reason, chain)) || h("code", reason), explanation(reason));
