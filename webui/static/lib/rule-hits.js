// What the rules of a chain's firewalls have decided.

import { h } from "./dom.js";
import { count } from "./format.js";
import { isHeld, table } from "./widgets.js";

const RULES_SHOWN = 20;

/**
 * The numbers of the rules with most hits, and then of those with a comment, in their own order.
 * @param {Api.StepStatus} step
 */
function notable({ rule_hits = [], rule_comments = {} }) {
  return rule_hits
    .map((_, at) => at + 1)
    .filter((number) => rule_hits[number - 1] || rule_comments[number])
    .sort((a, b) => rule_hits[b - 1] - rule_hits[a - 1])
    .slice(0, RULES_SHOWN)
    .sort((a, b) => a - b);
}

/**
 * @param {Api.StepStatus} step
 * @param {number} index
 * @param {number[]} numbers
 */
function stepTable({ rule_hits = [], rule_comments = {} }, index, numbers) {
  const shown = numbers.filter((number) => number <= rule_hits.length);
  const part =
    shown.length < rule_hits.length &&
    ` (${shown.length} of ${count(rule_hits.length)}, by their hits)`;
  return (
    shown.length > 0 && [
      h("h3", `Firewall rules of step ${index + 1}`, part),
      table(
        [
          ["Rule", (number) => number],
          ["Comment", (number) => rule_comments[number], "text"],
          ["Hits", (number) => count(rule_hits[number - 1]), "number"],
        ],
        shown,
      ),
    ]
  );
}

/**
 * The rules that each place shows, for each step.
 * @type {WeakMap<Element, number[][]>}
 */
const listed = new WeakMap();

/**
 * While their `place` is held, the same rules stay in it, and only their counts change.
 * @param {Api.StepStatus[]} steps
 * @param {Element} [place]
 */
export function ruleHits(steps, place) {
  const rules = (place && isHeld(place) && listed.get(place)) || steps.map(notable);
  if (place) listed.set(place, rules);
  return steps.map((step, index) => stepTable(step, index, rules[index] ?? []));
}
