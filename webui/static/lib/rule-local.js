// A set's local rules: their editor, and what happens when two users have edited them at once.

import { post, send } from "./api.js";
import { dialog, form, toldBy } from "./dialogs.js";
import { lineDifference } from "./differences.js";
import { h, may } from "./dom.js";
import { markLine } from "./editor.js";
import { listed, plural, sentence } from "./format.js";
import { localDraft } from "./rule-drafts.js";
import { isConflict } from "./rule-saving.js";
import { savesBetween, section } from "./set-review.js";
import { badge, button, card, field, notice, prose, table, toast } from "./widgets.js";

/** @typedef {import("./rule-drafts.js").Base} Base */

/**
 * How the last save has ended. It outlasts a redraw of the tab.
 * @type {{saved?: Api.Change & Api.Rejections, refused?: Api.LocalMerge}}
 */
let outcome = {};

/**
 * Resolves to whether it is saved. A newer version with the same local rules is no conflict.
 * @param {Ui.RuleSetPage} context
 * @param {string} rules
 * @param {Base} base
 * @returns {Promise<boolean>}
 */
async function save(context, rules, { original, version }) {
  const { address, name } = context;
  try {
    /** @type {Api.Change & Api.Rejections} */
    const saved = await send("PUT", `${address}/local`, { rules, based_on: version });
    const draft = localDraft(name);
    draft.keep(draft.text() ?? rules, { original: rules, version: saved.version }); // typed meanwhile
    outcome = { saved };
    toast(saved.changed ? `Saved as version ${saved.version}.` : "Nothing has changed.");
    return true;
  } catch (error) {
    if (!isConflict(error)) throw error;
    /** @type {Api.LocalMerge} */
    const found = await post(`${address}/local/merge`, { rules, original });
    if (found.version === version) throw error;
    if (!found.difference.length) return save(context, rules, { original, version: found.version });
    outcome = { refused: found };
    return false;
  }
}

/**
 * @param {Ui.RuleSetPage} context
 * @param {Api.LocalMerge} found
 * @param {HTMLTextAreaElement} area
 * @param {Base} base
 */
async function conflict(context, found, area, base) {
  const draft = localDraft(context.name);
  async function merge() {
    /** @type {Api.LocalMerge} */
    const now = await post(`${context.address}/local/merge`, {
      rules: area.value,
      original: base.original,
    });
    draft.keep(now.merged, { original: now.theirs, version: now.version });
    outcome = {};
    await context.rebuild();
    const clashes = listed(now.clashes.map(String));
    if (!clashes) return toast("The editor now has the changes of both. Look at them, and save.");
    const text = `You have both changed the rule at line ${clashes}. Theirs is first and yours follows: keep one, and save.`;
    await dialog("Merged, with a clash", notice(text));
  }
  async function replace() {
    await save(context, area.value, { original: found.theirs, version: found.version });
    await context.rebuild();
  }
  const node = section(
    "Not saved: someone has changed the local rules",
    h("p", "Your text is still in the editor. This is what they have changed:"),
    lineDifference(found.difference),
    await savesBetween(context, base.version, found.version),
    h(
      ".row",
      button("Merge theirs with mine", merge, "primary"),
      button("Save mine, and drop their changes", replace),
    ),
  );
  node.role = "alert";
  return node;
}

/**
 * @param {HTMLTextAreaElement} area
 * @param {number} line
 */
function goTo(area, line) {
  const start = area.value.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  markLine(area, line);
  area.setSelectionRange(start, start);
  area.focus();
}

/**
 * @param {Api.Rejections["rejected"]} rejected
 * @param {HTMLTextAreaElement} area
 */
const faults = (rejected, area) =>
  rejected.length > 0 && [
    h("h3.bad", `${plural(rejected.length, "saved rule")} left out`),
    table(
      [
        ["", ({ line }) => button(`Line ${line}`, () => goTo(area, line))],
        ["Reason", (each) => prose(sentence(each.reason)), "text"],
      ],
      rejected,
    ),
  ];

/** @param {Ui.RuleSetPage} context */
export async function localTab(context) {
  const { set } = context;
  const draft = localDraft(context.name);
  const drawn = { original: set.local, version: set.version };
  let base = draft.base() ?? drawn;
  const area = h("textarea", {
    name: "rules",
    rows: 16,
    spellcheck: "false",
    "data-lines": true,
    value: draft.text() ?? set.local,
    readonly: !may("operator"),
    oninput() {
      base = draft.base() ?? base;
      draft.keep(area.value, base);
      unsaved.hidden = draft.text() === null;
      markLine(area, null);
    },
    placeholder:
      'alert tcp any any -> $HOME_NET 80 (msg:"Mine"; content:"/secret"; sid:1000001; rev:1;)',
  });
  async function discard() {
    const text = h("p", "The editor goes back to the saved local rules.");
    if (!(await dialog("Discard your changes", text, "Discard", () => true))) return;
    draft.forget();
    outcome = {};
    await context.rebuild();
  }
  const unsaved = h(
    ".row.unsaved-rules",
    badge("not saved", "warn"),
    button("Discard my changes", discard),
  );
  unsaved.hidden = draft.text() === null;
  const help = "They survive updates, and win over a source's rule with the same SID.";
  const editor = field("Local rules", area, help);
  const saved = outcome.saved?.version === set.version ? outcome.saved : undefined;
  const rejected = (saved ?? set).rejected.filter((each) => each.file === "local");
  rejected.sort((one, other) => one.line - other.line);
  if (unsaved.hidden && rejected.length)
    requestAnimationFrame(() => markLine(area, rejected[0].line));
  const submit = async () => {
    const rules = area.value;
    await save(context, rules, draft.base() ?? base);
    if (outcome.saved) base = { original: rules, version: outcome.saved.version };
    await context.rebuild();
    document.querySelector(".compared[role=alert]")?.scrollIntoView({ block: "nearest" });
  };
  return card(
    "",
    outcome.refused && !unsaved.hidden && (await conflict(context, outcome.refused, area, base)),
    form(editor, may("operator") && "Save and check", submit, unsaved),
    saved && toldBy(saved).map((note) => notice(note)),
    faults(rejected, area),
  );
}

/**
 * Asks what to do with unsaved local rules. Resolves to whether to go on to the review.
 * @param {Ui.RuleSetPage} context
 */
export async function settleDraft(context) {
  const draft = localDraft(context.name);
  const [text, base] = [draft.text(), draft.base()];
  if (text === null || !base) return true;
  /** @param {string} value @param {string} label */
  const choice = (value, label) =>
    h(
      "label.check",
      h("input", { type: "radio", name: "draft", value, checked: value === "save" }),
      label,
    );
  const answer = await dialog(
    "Your local rules are not saved",
    [
      h("p", `Only what is saved can be applied, and your changes to ${context.name} are not.`),
      choice("save", "Save them, and review them too"),
      choice("leave", "Leave them out. They stay in the editor"),
    ],
    "Go on",
    async (given) => ({
      isReady:
        given.draft === "leave" ||
        ((await save(context, text, base)) && !outcome.saved?.rejected.length),
    }),
  );
  if (!answer) return false;
  await (answer.isReady ? context.rebuild() : context.open("Local"));
  return answer.isReady;
}
