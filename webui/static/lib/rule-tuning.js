// A set's policy, overrides, exceptions and filters.

import { post, send, withQuery } from "./api.js";
import { h, may } from "./dom.js";
import { hostsOf } from "./rule-exceptions.js";
import { exceptionDialog, suppressionDialog, thresholdDialog } from "./rule-filters.js";
import {
  importedFrom,
  lineEffect,
  orderColumn,
  policyDialog,
  tuningFileDialog,
} from "./rule-policy.js";
import { afterSave, saveNow } from "./rule-saving.js";
import { badge, button, card, firstRows } from "./widgets.js";

const NOUNS = { policy: "Line", edits: "Edit", filters: "Filter", exceptions: "Exception" };

/** @param {Ui.RuleSetPage} context */
export function tuningTab(context) {
  const { address, set } = context;
  /**
   * @param {string} text
   * @param {(context: Ui.RuleSetPage) => Promise<Api.Change | undefined>} ask
   */
  const act = (text, ask) =>
    may("operator") && button(text, async () => afterSave(context, await ask(context)));
  /**
   * @param {string} what
   * @param {unknown} row It tells this button from the one that takes its place.
   * @param {(basedOn: {based_on: number}) => Promise<Api.Change>} save
   */
  const remove = (what, row, save) =>
    may("operator") &&
    button(
      "Remove",
      async () =>
        afterSave(context, await saveNow(context, set.version, save), `${what} is removed.`),
      "quiet",
      { "data-key": JSON.stringify(row) },
    );
  /** @type {(part: keyof typeof NOUNS) => Ui.Column<unknown>} */
  const forget = (part) => [
    "",
    (row, index) =>
      remove(`${NOUNS[part]} ${index + 1}`, row, (basedOn) =>
        send("DELETE", withQuery(`${address}/tuning`, { part, number: index + 1, ...basedOn })),
      ),
  ];
  /** @param {[string, string]} entry */
  const rule = ([identity]) =>
    h("a", { href: withQuery(location.pathname, { q: identity }) }, identity);
  const keepOff = () =>
    saveNow(context, set.version, (basedOn) => post(withQuery(`${address}/keep-off`, basedOn)));
  const silent = Object.entries(set.silent_rules);
  return [
    card(
      "Policy",
      set.policy.length > 1 && h("p.muted", "Later lines win over earlier ones."),
      firstRows(
        set.policy,
        "No lines yet. A line turns many rules off, or has them alert or drop.",
        [
          orderColumn(context),
          ["Action", (line) => badge(line.action)],
          ["Rules", lineEffect, "text"],
          ["From", importedFrom],
          forget("policy"),
        ],
      ),
      set.policy.some((line) => line.among === "usual" && line.woken > 0) &&
        h(
          ".notice",
          h(
            "span.grow",
            "A line from an earlier release turns on rules that were turned off before it.",
          ),
          act("Keep them off", keepOff),
        ),
      h(".row", act("Add a line", policyDialog), act("Import a tuning file", tuningFileDialog)),
    ),
    set.edits.length > 0 &&
      card(
        "Edits",
        firstRows(set.edits, "", [
          ["Rules", (edit) => edit.selects, "text"],
          ["Find", (edit) => edit.find, "mono"],
          ["Replace", (edit) => edit.replace, "mono"],
          ["From", importedFrom],
          forget("edits"),
        ]),
      ),
    card(
      "Overrides",
      firstRows(
        Object.entries(set.overrides),
        "None. Set one rule's action under Rules, and it wins over the policy.",
        [
          ["Action", ([, action]) => badge(action)],
          ["Rule", rule, "text"],
          [
            "",
            ([identity]) =>
              remove(`The override of ${identity}`, identity, (basedOn) =>
                send("PUT", withQuery(`${address}/rules/${identity}`, basedOn), { action: null }),
              ),
          ],
        ],
      ),
    ),
    card(
      "Exceptions",
      firstRows(
        set.exceptions,
        "None. An exception lets a host through one rule. A suppression only hides the alert.",
        [
          ["Rule", ({ gid, sid }) => rule([`${gid}:${sid}`, ""])],
          ["Leaves alone", (each) => [hostsOf(each), h("p.muted", each.comment)], "text"],
          forget("exceptions"),
        ],
      ),
      h(".row", act("Let hosts through", exceptionDialog)),
    ),
    card(
      "Suppressions and thresholds",
      firstRows(set.filters, "None.", [
        ["Filter", (filter) => filter.lines.map((line) => h(".mono", line)), "text"],
        forget("filters"),
      ]),
      h(".row", act("Suppress a rule", suppressionDialog), act("Add a threshold", thresholdDialog)),
    ),
    silent.length > 0 &&
      card(
        "Silent, for their flowbits",
        firstRows(silent, "", [
          ["Rule", rule],
          ["Why", ([, why]) => why, "text"],
        ]),
      ),
  ];
}
