// A set's policy: its lines in their order, and adding one after a look at what it matches.

import { post, withQuery } from "./api.js";
import { dialog, withoutBlanks } from "./dialogs.js";
import { debounced, fill, h, may } from "./dom.js";
import { count, messageOf, plural } from "./format.js";
import { previewed, sidOf } from "./rule-changes.js";
import { afterSave, askAndSave, saveNow } from "./rule-saving.js";
import { badge, button, field, input, notice, pager, select, table } from "./widgets.js";

const PREVIEWED = 10;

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
export const importedFrom = ({ origin, tool }) => [
  origin,
  tool && h("p.muted", `read as ${TOOLS[tool]}'s`),
];

/** @type {Ui.Choice[]} */
const WAKING = [
  ["on", "Stay off"],
  ["shipped", "Turn on, if my tuning turned them off"],
  ["all", "Turn on, even if they came commented out"],
];

/**
 * What a line selects, and whatever it does that its action does not say.
 * @param {Api.PolicyLine} line
 */
export function lineEffect(line) {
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

/** @param {Ui.Fields} given */
const lineOf = (given) => ({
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
});

/**
 * @param {Api.FoundRules<Api.Rule>} first
 * @param {(page: Ui.ChangePage) => Promise<Api.Preview>} load
 */
function matches(first, load) {
  const node = h(".stack");
  /** @type {(found: Api.FoundRules<Api.Rule> | undefined, offset: number) => void} */
  const draw = (found, offset) =>
    fill(
      node,
      table(
        [
          ["SID", sidOf, "mono"],
          ["Rule", (rule) => rule.message, "text"],
          ["Afterwards", (rule) => badge(rule.state)],
        ],
        found?.rules ?? [],
      ),
      first.total > PREVIEWED &&
        pager(offset, PREVIEWED, first.total, async (next) =>
          draw((await load({ offset: next, limit: PREVIEWED })).matched, next),
        ),
    );
  draw(first, 0);
  return h("details", h("summary", "The rules that it matches"), node);
}

/**
 * @param {string} address
 * @param {object} line
 */
async function preview(address, line) {
  /** @type {(page: Ui.ChangePage) => Promise<Api.Preview>} */
  const load = (page) => post(withQuery(`${address}/policy/preview`, page), line);
  const found = await load({ limit: PREVIEWED });
  const changing = found.groups.reduce((sum, group) => sum + group.total, 0);
  const total = found.matched?.total ?? 0;
  return [
    h(
      "h3",
      { role: "status" },
      `It matches ${plural(total, "rule")}, and changes ${count(changing)}`,
    ),
    found.notes.map((note) => notice(note)),
    found.matched && total > 0 && matches(found.matched, load),
    changing > 0 && previewed(found, load),
  ];
}

/** @param {Ui.RuleSetPage} context */
export function policyDialog(context) {
  const { address, set } = context;
  const fields = h(
    ".stack",
    h(
      ".fields",
      field("Action", select(["alert", "drop", "off"], { name: "action" })),
      LISTS.map(({ name, label, placeholder }) => input(label, name, { placeholder, list: name })),
      input("Regular expression", "pattern"),
    ),
    h(
      "datalist",
      { id: "category" },
      set.categories.map((each) => h("option", each.category)),
    ),
    field("Selected rules that are off", select(WAKING, { name: "among" })),
  );
  const shown = h(
    "section.stack.compared.line-preview",
    { "aria-label": "Preview" },
    h("p.muted", "Looking…"),
  );
  const typed = () => {
    const controls = /** @type {NodeListOf<HTMLInputElement>} */ (
      fields.querySelectorAll("[name]")
    );
    return lineOf(Object.fromEntries([...controls].map((each) => [each.name, each.value])));
  };
  let isLooking = false;
  /** One request at a time, since each tunes the whole set. */
  async function look() {
    if (isLooking) return;
    isLooking = true;
    const line = typed();
    const content = await preview(address, line).catch((error) => notice(messageOf(error), "bad"));
    isLooking = false;
    if (JSON.stringify(line) !== JSON.stringify(typed())) return look();
    fill(shown, content);
    shown.ariaBusy = null;
  }
  const lookSoon = debounced(look);
  fields.addEventListener("input", () => {
    shown.ariaBusy = "true";
    lookSoon();
  });
  lookSoon();
  const help =
    "A rule must fit each field that you fill. With none filled, the line is for every rule.";
  return askAndSave(
    context,
    set.version,
    ["Add to the policy", "Add"],
    [h("p.muted", help), fields, shown],
    (basedOn, given) => post(withQuery(`${address}/policy`, basedOn), lineOf(given)),
    look,
  );
}

/**
 * The focus stays on a button as its line moves, so one at the end of the list is not `disabled`.
 * @param {Ui.RuleSetPage} context
 * @returns {Ui.Column<Api.PolicyLine>}
 */
export function orderColumn(context) {
  const { address, set } = context;
  /** @type {(line: Api.PolicyLine, number: number, step: 1 | -1) => Ui.Content} */
  const mover = (line, number, step) => {
    const to = number + step;
    const move = async () => {
      const change = await saveNow(context, set.version, (basedOn) =>
        post(`${address}/policy/move`, { number, to, ...basedOn }),
      );
      await afterSave(context, change, `Line ${number} is now line ${to}.`);
    };
    return button(step < 0 ? "↑" : "↓", move, "quiet.mover", {
      "aria-label": `Move ${step < 0 ? "up" : "down"}: ${line.action} ${line.selects}`,
      "aria-disabled": (to < 1 || to > set.policy.length) && "true",
    });
  };
  return [
    "Line",
    (line, index) => [
      h("span.line-number", index + 1),
      may("operator") &&
        set.policy.length > 1 && [mover(line, index + 1, -1), mover(line, index + 1, 1)],
    ],
  ];
}

/** @param {Ui.RuleSetPage} context */
export const tuningFileDialog = ({ address }) =>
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
