// The dialogs that suppress a rule, limit its rate, or let hosts through it.

import { FieldError, get, post, withQuery } from "./api.js";
import { debounced, fill, h } from "./dom.js";
import { sidOf } from "./rule-changes.js";
import { drops, exceptionCommentField, exceptionOffer, TRACKS } from "./rule-exceptions.js";
import { askAndSave } from "./rule-saving.js";
import { field, guarded, input, notice, select } from "./widgets.js";

const IDENTITY = /^\s*(?:(\d{1,10}):)?(\d{1,10})\s*$/;

/** @param {string} text SID or GID:SID. */
function ruleIdentity(text) {
  const found = IDENTITY.exec(text);
  if (!found) throw new FieldError("sid", "Write a SID like 2100498, or 1:2100498 with its GID.");
  return { gid: Number(found[1] ?? 1), sid: Number(found[2]) };
}

/**
 * @param {Api.Rule | undefined} rule
 * @param {Ui.Attributes<HTMLInputElement>} attributes
 */
const sidInput = (rule, attributes = {}) =>
  input("SID", "sid", {
    required: true,
    value: rule ? sidOf(rule) : "",
    readonly: Boolean(rule),
    ...attributes,
  });

const trackField = () => field("At", select(TRACKS, { name: "track" }));

/**
 * @param {Ui.RuleSetPage} context
 * @param {Api.Rule} [rule] Without it, the user types a SID.
 */
export const exceptionDialog = (context, rule) =>
  askAndSave(
    context,
    context.set.version,
    ["Let hosts through a rule", "Add"],
    [
      rule && h("p", rule.message),
      h("p.muted", "The rule will neither drop nor alert on their packets. Other rules still do."),
      h(
        ".fields",
        sidInput(rule),
        input("Addresses or networks", "ip", { required: true }),
        trackField(),
      ),
      exceptionCommentField(),
    ],
    (basedOn, given) =>
      post(withQuery(`${context.address}/exceptions`, basedOn), {
        ...given,
        ...ruleIdentity(given.sid),
      }),
  );

/**
 * @param {Ui.RuleSetPage} context
 * @param {Api.Rule} [rule]
 */
export function suppressionDialog(context, rule) {
  const { address } = context;
  const offer = h(".stack", rule && drops(rule) && exceptionOffer());
  let typed = "";
  const look = debounced(
    guarded(async () => {
      if (!IDENTITY.test(typed)) return fill(offer);
      const { gid, sid } = ruleIdentity(typed);
      /** @type {Api.FoundRules} */
      const { rules } = await get(`${address}/rules`, { q: `${gid}:${sid}`, limit: 1 });
      fill(offer, rules.some((each) => each.sid === sid && drops(each)) && exceptionOffer());
    }),
  );
  const sid = sidInput(rule, {
    oninput: ({ target }) => {
      typed = target.value;
      look();
    },
  });
  const addresses = input("Addresses or networks", "ip", {}, "Empty hides all of its alerts.");
  return askAndSave(
    context,
    context.set.version,
    ["Suppress a rule", "Suppress"],
    [rule && h("p", rule.message), h(".fields", sid, addresses, trackField()), offer],
    (basedOn, { sid, ip, track, except }) => {
      if (except && !ip) throw new FieldError("ip", "Give the addresses to let through.");
      const request = { ...ruleIdentity(sid), ip: ip || null, track };
      const part = except ? "exceptions" : "suppressions";
      return post(withQuery(`${address}/${part}`, basedOn), request);
    },
  );
}

/** @type {Ui.Choice[]} */
const LIMITS = [
  ["limit", "the first N"],
  ["threshold", "every Nth"],
  ["both", "the Nth, once"],
];

/** @type {Ui.Choice[]} */
const ENDS = [
  ["by_src", "source"],
  ["by_dst", "destination"],
];

/**
 * @param {Ui.RuleSetPage} context
 * @param {Api.Rule} [rule]
 */
export function thresholdDialog(context, rule) {
  const present = rule && filtersOf(context.set, rule).find((each) => each.kind === "threshold");
  const number = { type: "number", min: 1, required: true };
  return askAndSave(
    context,
    context.set.version,
    ["Limit a rule's alerts", "Add"],
    [
      rule && h("p", rule.message),
      h(
        ".fields",
        sidInput(rule),
        field("Alert on", select(LIMITS, { name: "type" })),
        input("N", "count", { ...number, value: 1 }),
        input("In seconds", "seconds", { ...number, value: 60 }),
        field("For each", select(ENDS, { name: "track" })),
      ),
      present && notice(`A rule has one threshold, so this replaces \`${present.lines[0]}\`.`),
    ],
    (basedOn, given) =>
      post(withQuery(`${context.address}/thresholds`, basedOn), {
        ...given,
        count: Number(given.count),
        ...ruleIdentity(given.sid),
      }),
  );
}

/**
 * The suppressions and thresholds that name a rule.
 * @param {Api.RuleSet} set
 * @param {Api.Rule} rule
 */
export const filtersOf = ({ filters }, { gid, sid }) =>
  filters.filter((each) => !each.pattern && each.gid === gid && each.sid === sid);
