// Exceptions, which let chosen hosts through one rule.

import { checkbox, input, notice } from "./widgets.js";

/** @type {Ui.Choice[]} */
export const TRACKS = [
  ["by_either", "either end"],
  ["by_src", "the source"],
  ["by_dst", "the destination"],
];

const DIRECTIONS = { by_src: "from", by_dst: "to", by_either: "from or to" };

/** @param {Api.Rule} rule */
export const drops = ({ state }) => /^(s?drop|s?block|reject(src|dst|both)?)$/.test(state);

/** @param {Api.RuleException} exception */
export const hostsOf = ({ track, ip }) => `${DIRECTIONS[track]} ${ip.join(", ")}`;

export const exceptionCommentField = () =>
  input("Why", "comment", { maxlength: 200 }, "A note for later. It may be empty.");

/** For whoever is about to suppress a rule that drops. */
export const exceptionOffer = () => [
  notice("This rule drops. A suppression hides its alerts, and the packets are still dropped."),
  checkbox("Make an exception instead, which lets them through", "except"),
];
