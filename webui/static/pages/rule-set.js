import { get, post, send } from "../lib/api.js";
import { engineSelect } from "../lib/chain-schema.js";
import { tryOnCapture } from "../lib/changes.js";
import { changed, dialog, form } from "../lib/dialogs.js";
import { storedSet } from "../lib/differences.js";
import { fill, h, may, subject } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { costsTab } from "../lib/rule-costs.js";
import { rulesTab } from "../lib/rule-list.js";
import { leftOut, rejections } from "../lib/rule-rejections.js";
import { sourcesTab } from "../lib/rule-sources.js";
import { tuningTab } from "../lib/rule-tuning.js";
import { fileTab } from "../lib/set-files.js";
import { deleteStored, historyTab, reviewAndApply } from "../lib/versions.js";
import { button, card, field, heading, notice, page, tabs, toast } from "../lib/widgets.js";

const stored = storedSet(subject);
const { address } = stored;
const summary = h(".stack");

/** @type {Api.RuleSet} */
let set;

/**
 * Unsaved local rules, and those that they began from.
 * @type {{text: string, base: string} | null}
 */
let draft = null;

/** @type {Ui.RuleSetPage} */
const context = {
  ...stored,
  get set() {
    return set;
  },
  async refresh() {
    set = await get(address);
    const silent = set.silent ? `, ${count(set.silent)} of them silent` : "";
    fill(
      summary,
      h(
        "p.muted",
        `Version ${set.version}: ${count(set.enabled)} enabled, ${count(set.drop)} of them drop; ${count(set.disabled)} off${silent}. `,
        set.running.length
          ? `Version ${set.running.join(" and ")} is live.`
          : "No live chain uses it.",
      ),
      set.notes.map((note) => notice(note)),
      leftOut(set),
    );
    changed();
  },
  rebuild: () => page(build),
};

function localTab() {
  const { local } = set;
  const results = h(".stack");
  /** @type {HTMLTextAreaElement} */
  const text = h("textarea", {
    name: "rules",
    rows: 16,
    spellcheck: "false",
    value: draft?.text ?? local,
    readonly: !may("operator"),
    oninput: () => {
      draft = { base: draft?.base ?? set.local, text: text.value };
    },
    placeholder:
      'alert tcp any any -> $HOME_NET 80 (msg:"Mine"; content:"/secret"; sid:1000001; rev:1;)',
  });
  const help = "They survive updates, and win over a source's rule with the same SID.";
  return card(
    "",
    form(
      field("Local rules", text, help),
      may("operator") && "Save and check",
      async ({ rules }) => {
        /** @type {Api.RuleSet} */
        const now = await get(address);
        if (draft && now.local !== draft.base) {
          draft.base = now.local;
          fill(results, h("h3", "Theirs"), h("pre", now.local));
          throw new Error(
            "Someone else has changed the local rules. Take what you need of theirs, and save again.",
          );
        }
        /** @type {Api.Change & Api.Rejections} */
        const result = await send("PUT", `${address}/local`, {
          rules,
          based_on: draft ? now.version : set.version,
        });
        draft = null;
        fill(
          results,
          result.notes?.map((note) => notice(note)),
          rejections(result),
        );
        toast(`Saved as version ${result.version}`);
        await context.refresh();
      },
    ),
    results,
  );
}

async function check() {
  const engine = field("Engine", await engineSelect(set.engine));
  /** @type {Api.RuleSetCheck | undefined} */
  const found = await dialog("Check with an engine", engine, "Check", (fields, wait) =>
    wait(post(`${address}/check`, fields)),
  );
  if (!found) return;
  await context.rebuild(); // the set now knows what is rejected
  await dialog(`${plural(found.enabled, "rule")} load, and ${count(found.rejected_count)} do not`, [
    found.warnings.map((line) => notice(line)),
    rejections(found),
  ]);
}

const remove = () => deleteStored(stored, "All of its versions and tuning go.", "/rules");

async function build() {
  await context.refresh();
  const actions = may("operator") && [
    set.version > 0 && !set.running.length && button("Delete", remove),
    button("Check", check),
    button("Try on a capture", () => tryOnCapture(address)),
    button(
      "Review and apply",
      async () => (await reviewAndApply(stored)) && context.rebuild(),
      "primary",
    ),
  ];
  return [
    heading(subject, actions),
    summary,
    tabs({
      Rules: () => rulesTab(context),
      Sources: () => sourcesTab(context),
      Tuning: () => tuningTab(context),
      Local: localTab,
      Cost: () => costsTab(context),
      File: () => fileTab(context),
      History: () =>
        historyTab(context, set, subject === "starter" ? [{ version: 0, note: "as it came" }] : []),
    }),
  ];
}

addEventListener("beforeunload", (event) => draft && event.preventDefault());
addEventListener("tandem-applied", () => context.refresh());
page(build);
