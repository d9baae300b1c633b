// What the rules of a chain's firewalls have decided.

import { h } from "./dom.js";
import { count } from "./format.js";
import { table } from "./widgets.js";

const RULES_SHOWN = 20;

/**
 * The rules with most hits, and then those with a comment, in their own order.
 * @param {Api.StepStatus} step
 * @param {number} index
 */
function stepTable({ rule_hits = [], rule_comments = {} }, index) {
  const notable = rule_hits
    .map((hits, at) => ({ number: at + 1, hits, comment: rule_comments[at + 1] ?? "" }))
    .filter((rule) => rule.hits || rule.comment);
  const shown = notable
    .sort((a, b) => b.hits - a.hits)
    .slice(0, RULES_SHOWN)
    .sort((a, b) => a.number - b.number);
  const part = notable.length > shown.length ? `, the ${RULES_SHOWN} busiest` : "";
  return (
    shown.length > 0 && [
      h("h3", `Firewall rules of step ${index + 1}${part}`),
      table(
        [
          ["Rule", (rule) => rule.number],
          ["Comment", (rule) => rule.comment, "text"],
          ["Decisions", (rule) => count(rule.hits), "number"],
        ],
        shown,
      ),
    ]
  );
}

/** @param {Api.StepStatus[]} steps */
export const ruleHits = (steps) => steps.map(stepTable);
