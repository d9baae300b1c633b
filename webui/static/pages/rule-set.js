import { ApiError, get, post } from "../lib/api.js";
import { engineSelect } from "../lib/chain-schema.js";
import { applyChain, tryOnCapture } from "../lib/changes.js";
import { changed, dialog } from "../lib/dialogs.js";
import { storedSet } from "../lib/differences.js";
import { fill, h, may, subject } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { categoriesTab } from "../lib/rule-categories.js";
import { costsTab } from "../lib/rule-costs.js";
import { localDraft, switchesDraft } from "../lib/rule-drafts.js";
import { rulesTab } from "../lib/rule-list.js";
import { localTab, settleDraft } from "../lib/rule-local.js";
import { leftOut, rejections } from "../lib/rule-rejections.js";
import { savedMeanwhile } from "../lib/rule-saving.js";
import { sourcesTab } from "../lib/rule-sources.js";
import { tuningTab } from "../lib/rule-tuning.js";
import { fileTab } from "../lib/set-files.js";
import { standingOf, usingChains } from "../lib/set-review.js";
import { deleteStored, historyTab, reviewAndApply } from "../lib/versions.js";
import { button, field, guarded, heading, notice, page, repeat, tabs } from "../lib/widgets.js";

const stored = storedSet(subject);
const { address } = stored;
const isBuiltIn = subject === "starter";
const [summary, users] = [h(".stack"), h("p")];
const outdated = h(".notice.outdated", { role: "status", hidden: true });

/**
 * The version that the open tab shows.
 * @type {Api.RuleSet}
 */
let set;
let digest = "";
let redrawTab = async () => {};

/** @type {Ui.RuleSetPage} */
const context = {
  ...stored,
  get set() {
    return set;
  },
  async refresh() {
    set = await get(address);
    const silent = set.silent ? `, ${count(set.silent)} of them silent` : "";
    digest = "";
    await follow();
    fill(
      summary,
      h(
        "p.muted",
        `Version ${set.version}: ${count(set.enabled)} enabled, ${count(set.drop)} of them drop; ${count(set.disabled)} off${silent}.`,
      ),
      users,
      set.notes.map((note) => notice(note)),
      leftOut(set),
    );
    changed();
  },
  async rebuild() {
    await context.refresh();
    await redrawTab();
  },
  async open(tab) {
    history.replaceState(history.state, "", `#${tab}`);
    await page(build);
  },
};

/** Keeps up with what others save and apply. The rows stay as they are until the user asks. */
async function follow() {
  const now = await standingOf(stored).catch((error) => {
    if (error instanceof ApiError && error.status === 404) {
      fill(outdated, `Someone has deleted ${subject}.`);
      outdated.hidden = false;
    }
    throw error;
  });
  if (now.digest === digest) return;
  digest = now.digest;
  fill(users, now.chains.length ? ["Used by ", usingChains(now)] : "No chain uses it yet.");
  removal.hidden = !now.version || now.chains.some((each) => each.running.length);
  outdated.hidden = now.version === set.version;
  const catchUp = async () => {
    const theirs = await savedMeanwhile(stored, set.version, now.version);
    await context.rebuild();
    await dialog(`Someone has changed ${subject}`, theirs);
  };
  fill(
    outdated,
    !outdated.hidden && [
      h("span.grow", `This page shows version ${set.version}. Version ${now.version} is saved.`),
      button("Show the newest", catchUp),
    ],
  );
}

/**
 * A tab that opens on the newest version, and is redrawn in place after a change.
 * @param {(context: Ui.RuleSetPage) => Ui.Content | Promise<Ui.Content>} draw
 */
const tab = (draw) => async () => {
  const node = h(".stack");
  const redraw = async () => fill(node, await draw(context));
  redrawTab = redraw;
  await follow();
  if (!outdated.hidden) await context.refresh();
  await redraw();
  return node;
};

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

function forgetDrafts() {
  localDraft(subject).forget();
  switchesDraft(subject).keep(new Map());
}

const removal = button("Delete", () => {
  const loss = isBuiltIn
    ? "All of its versions and tuning go. The built-in rules stay, as they came."
    : "All of its versions and tuning go.";
  return deleteStored(stored, loss, "/rules", forgetDrafts);
});

async function apply() {
  if (!(await settleDraft(context))) return;
  await reviewAndApply(stored);
  await context.rebuild();
}

const tryOut = async () => (await settleDraft(context)) && tryOnCapture(address);

async function build() {
  await context.refresh();
  const actions = may("operator") && [
    removal,
    button("Check", check),
    button("Try on a capture", tryOut),
    button("Review and apply", apply, "primary"),
  ];
  const builtIn = isBuiltIn ? [{ version: 0, note: "as it came" }] : [];
  return [
    heading(subject, actions),
    summary,
    tabs({
      Rules: tab(rulesTab),
      Categories: tab(categoriesTab),
      Sources: tab(sourcesTab),
      Tuning: tab(tuningTab),
      Local: tab(localTab),
      Cost: tab(costsTab),
      File: tab(fileTab),
      History: tab(() => historyTab(context, set, builtIn)),
    }),
    outdated,
  ];
}

let isSettled = false;

/**
 * Goes on with the banner's review, once the user has said what becomes of the draft.
 * @param {string} chain
 */
async function applyFromBanner(chain) {
  if (!(await settleDraft(context))) return;
  isSettled = true;
  const applying = applyChain(chain);
  isSettled = false;
  if (await applying) dispatchEvent(new Event("tandem-applied"));
}

addEventListener("tandem-before-apply", (event) => {
  if (isSettled || localDraft(subject).text() === null) return;
  event.preventDefault();
  guarded(applyFromBanner)(/** @type {CustomEvent<{name: string}>} */ (event).detail.name);
});
addEventListener("tandem-applied", guarded(context.rebuild));
await page(build);
repeat(5, () => set && follow()).catch(console.error);
