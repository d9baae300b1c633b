// A set's policy, overrides, exceptions and filters.

import { get, post, send, withQuery } from "./api.js";
import { dialog, withoutBlanks } from "./dialogs.js";
import { debounced, fill, h, may } from "./dom.js";
import { count, plural } from "./format.js";
import {
  drops,
  exceptionCommentField,
  exceptionOffer,
  hostsOf,
  TRACKS,
} from "./rule-exceptions.js";
import { afterChange } from "./versions.js";
import { badge, button, card, field, firstRows, guarded, input, select } from "./widgets.js";

/** The fields of a policy's line that each take a list. */
const LISTS = [
  { name: "category", label: "Categories", placeholder: "exploit, web_*" },
  { name: "classtype", label: "Classes", placeholder: "trojan-activity" },
  { name: "severity", label: "Severities", placeholder: "1, 2" },
  { name: "metadata", label: "Metadata", placeholder: "deployment perimeter" },
  { name: "sid", label: "SIDs", placeholder: "2000000-2000999" },
];

const TOOLS = { "suricata-update": "suricata-update", pulledpork: "PulledPork" };

/** @param {Api.Imported} line */
const importedFrom = ({ origin, tool }) => [
  origin,
  tool && h("p.muted", `read as ${TOOLS[tool]}'s`),
];

/** @type {Ui.Choice[]} */
const WAKING = [
  ["on", "Stay off"],
  ["shipped", "Turn on, if my tuning turned them off (--wake)"],
  ["all", "Turn on, even if they came commented out (--wake-all)"],
];

/**
 * What a line selects, and whatever it does that its action does not say.
 * @param {Api.PolicyLine} line
 */
function lineEffect(line) {
  const effects = [
    `${plural(line.selected, "rule")} selected`,
    line.stayed_off && `${count(line.stayed_off)} left off`,
    line.woken && `${count(line.woken)} turned on again`,
    line.overruled && `${count(line.overruled)} on all the same, by a later line or an override`,
  ];
  return [
    line.selects,
    h(line.selected ? "p.muted" : "p.warn", effects.filter(Boolean).join(", ")),
    line.unmatched.length > 0 && h("p.warn", `No rule has ${line.unmatched.join(", ")}`),
  ];
}

/** @param {Ui.RuleSetPage} context */
function policyDialog({ address, set }) {
  return dialog(
    "Add to the policy",
    [
      h(
        "p.muted",
        "A rule must fit each field that you fill. With none filled, the line is for every rule.",
      ),
      h(
        ".fields",
        field("Action", select(["alert", "drop", "off"], { name: "action" })),
        LISTS.map(({ name, label, placeholder }) =>
          input(label, name, { placeholder, list: name }),
        ),
        input("Regular expression", "pattern"),
      ),
      h(
        "datalist",
        { id: "category" },
        set.categories.map((each) => h("option", each.category)),
      ),
      field("Selected rules that are off", select(WAKING, { name: "among" })),
    ],
    "Add",
    (given) =>
      post(`${address}/policy`, {
        action: given.action,
        pattern: given.pattern || null,
        among: given.among,
        ...Object.fromEntries(
          LISTS.map(({ name }) => [
            name,
            given[name]
              .split(",")
              .map((w) => w.trim())
              .filter(Boolean),
          ]),
        ),
      }),
  );
}

/** @param {string} text SID or GID:SID. */
function ruleIdentity(text) {
  const [sid, gid = 1] = text.trim().split(":").reverse();
  return { gid, sid };
}

/** @param {Ui.Attributes<HTMLInputElement>} attributes */
const sidInput = (attributes = {}) => input("SID", "sid", { required: true, ...attributes });

const trackField = () => field("At", select(TRACKS, { name: "track" }));

/** @param {Ui.RuleSetPage} context */
const exceptionDialog = ({ address }) =>
  dialog(
    "Let hosts through a rule",
    [
      h("p.muted", "The rule will neither drop nor alert on their packets. Other rules still do."),
      h(
        ".fields",
        sidInput(),
        input("Addresses or networks", "ip", { required: true }),
        trackField(),
      ),
      exceptionCommentField(),
    ],
    "Add",
    (given) => post(`${address}/exceptions`, { ...given, ...ruleIdentity(given.sid) }),
  );

/** @param {Ui.RuleSetPage} context */
function suppressionDialog({ address }) {
  const offer = h(".stack");
  let typed = "";
  const look = debounced(
    guarded(async () => {
      const { gid, sid } = ruleIdentity(typed);
      /** @type {{rules: Api.Rule[]}} */
      const { rules } = await get(`${address}/rules`, { q: `${gid}:${sid}`, limit: 1 });
      fill(
        offer,
        rules.some((rule) => rule.sid === Number(sid) && drops(rule)) && exceptionOffer(),
      );
    }),
  );
  const sid = sidInput({
    oninput: ({ target }) => {
      typed = target.value;
      look();
    },
  });
  return dialog(
    "Suppress a rule",
    [
      h(".fields", sid, input("Addresses or networks", "ip", {}, "Empty for all."), trackField()),
      offer,
    ],
    "Suppress",
    ({ sid, ip, track, except }) => {
      if (except && !ip) throw new Error("Give the addresses to let through.");
      const request = { ...ruleIdentity(sid), ip: ip || null, track };
      return post(`${address}/${except ? "exceptions" : "suppressions"}`, request);
    },
  );
}

/** @param {Ui.RuleSetPage} context */
const thresholdDialog = ({ address }) =>
  dialog(
    "Add a threshold",
    h(
      ".fields",
      sidInput(),
      field(
        "Alert on",
        select(
          [
            ["limit", "the first N"],
            ["threshold", "every Nth"],
            ["both", "the Nth, once"],
          ],
          { name: "type" },
        ),
      ),
      input("N", "count", { type: "number", min: 1, value: 1 }),
      input("In seconds", "seconds", { type: "number", min: 1, value: 60 }),
      field(
        "For each",
        select(
          [
            ["by_src", "source"],
            ["by_dst", "destination"],
          ],
          { name: "track" },
        ),
      ),
    ),
    "Add",
    (given) => post(`${address}/thresholds`, { ...given, ...ruleIdentity(given.sid) }),
  );

/** @param {Ui.RuleSetPage} context */
const tuningFileDialog = ({ address }) =>
  dialog(
    "Import a tuning file",
    [
      input(
        "File",
        "file",
        { type: "file", required: true },
        "An enable, disable, drop or modify file of PulledPork or suricata-update, or threshold.conf.",
      ),
      h(
        ".fields",
        field(
          "Kind",
          select([["", "Tell from its name"], "enable", "disable", "drop", "modify", "threshold"], {
            name: "kind",
          }),
        ),
        field(
          "Written for",
          select([["", "Tell from the file"], ...Object.entries(TOOLS)], { name: "tool" }),
        ),
        input(
          "PulledPork's state_order",
          "state_order",
          { placeholder: "enable,drop,disable" },
          "If pulledpork.conf sets one.",
        ),
      ),
    ],
    "Import",
    (_, wait, data) => wait(post(`${address}/lists`, withoutBlanks(data))),
  );

/** @param {Ui.RuleSetPage} context */
export function tuningTab(context) {
  const { address, set } = context;
  /**
   * @param {string} text
   * @param {(context: Ui.RuleSetPage) => Promise<Api.Change | undefined>} ask
   * @param {string} [style]
   */
  const act = (text, ask, style) =>
    may("operator") &&
    button(text, async () => afterChange(context.rebuild, await ask(context)), style);
  /** @type {(part: "policy" | "edits" | "filters" | "exceptions") => Ui.Column<unknown>} */
  const forget = (part) => [
    "",
    (_, index) =>
      act(
        "Remove",
        () =>
          send(
            "DELETE",
            withQuery(`${address}/tuning`, { part, number: index + 1, based_on: set.version }),
          ),
        "quiet",
      ),
  ];
  /** @param {[string, string]} entry */
  const rule = ([identity]) =>
    h("a", { href: withQuery(location.pathname, { q: identity }) }, identity);
  const silent = Object.entries(set.silent_rules);
  return [
    card(
      "Policy",
      firstRows(set.policy, "Every rule is as it came. Later lines win over earlier ones.", [
        ["Action", (line) => badge(line.action)],
        ["Rules", lineEffect, "text"],
        ["From", importedFrom],
        forget("policy"),
      ]),
      set.policy.some((line) => line.among === "usual" && line.woken > 0) &&
        h(
          ".notice",
          h(
            "span.grow",
            "A line from an earlier release turns on rules that were turned off before it.",
          ),
          act("Keep them off", () => post(`${address}/keep-off`)),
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
              act(
                "Remove",
                () => send("PUT", `${address}/rules/${identity}`, { action: null }),
                "quiet",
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
