// A chain's drops by reason.

import { fill, h } from "./dom.js";
import { dropsLink, explanation, isFault } from "./drop-reasons.js";
import { count } from "./format.js";

/**
 * Counts change in place, so that a link keeps the keyboard and a cure can be copied.
 * @param {string} chain
 */
export function dropBars(chain) {
  const node = h("div", h("p.muted", "No packet has been dropped."));
  /** @type {Map<string, {bar: HTMLElement, number: HTMLElement}>} */
  const rows = new Map();

  /** @param {string} reason */
  function row(reason) {
    const [bar, number] = [h(`span.${isFault(reason) ? "" : "harmless"}`), h(".number")];
    rows.set(reason, { bar, number });
    return [dropsLink(reason, chain) ?? h("code", reason), bar, number, explanation(reason)];
  }

  /** @param {Record<string, number>} dropped */
  function show(dropped) {
    const found = Object.entries(dropped)
      .filter(([, n]) => n)
      .sort((a, b) => b[1] - a[1]);
    const reasons = found.map(([reason]) => reason);
    const isNew = reasons.length !== rows.size || reasons.some((each) => !rows.has(each));
    if (
      isNew ||
      (reasons.join() !== [...rows.keys()].join() && !node.matches(":hover, :focus-within"))
    ) {
      rows.clear();
      fill(
        node,
        found.length ? h(".bars", reasons.map(row)) : h("p.muted", "No packet has been dropped."),
      );
    }
    for (const [reason, { bar, number }] of rows) {
      bar.style.width = `${(100 * dropped[reason]) / found[0][1]}%`;
      number.textContent = count(dropped[reason]);
    }
  }
  return { node, show };
}
