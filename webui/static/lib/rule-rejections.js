// The rules that an engine will not load, and why.

import { h } from "./dom.js";
import { capitalised, count, plural, sentence } from "./format.js";
import { table } from "./widgets.js";

/** @param {Api.Judge} judge */
export const judgeName = ({ engine, chain, step }) =>
  `${capitalised(engine)} ${chain ? `in step ${step} of ${chain}` : "with its default settings"}`;

/** @param {Api.Rule} rule */
export const whyRejected = ({ state, reason }) =>
  state === "rejected" && h("p.error", sentence(reason));

/** @param {Api.Rejections} found */
export const rejections = ({ rejected }) =>
  rejected.length > 0 &&
  table(
    [
      ["File", (each) => each.file],
      ["Line", (each) => each.line, "number"],
      ["Reason", (each) => each.reason, "text"],
    ],
    rejected,
  );

/** @param {Api.RuleSet} set */
export function leftOut(set) {
  const verdicts = set.judgements.map((each) => {
    const rest = each.unchecked ? `, and has yet to check ${count(each.unchecked)}` : "";
    return h("p.muted", `${judgeName(each)} rejects ${plural(each.rejected, "rule")}${rest}.`);
  });
  if (!set.rejected_count) return set.judgements.some((each) => each.rejected) && verdicts;
  return h(
    "details.card",
    h("summary.bad", `${plural(set.rejected_count, "rule")} left out`),
    verdicts,
    rejections(set),
  );
}
