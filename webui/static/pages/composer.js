import { ApiError, get, path, post, send } from "../lib/api.js";
import { settleConflict } from "../lib/chain-conflict.js";
import { ChainDraft } from "../lib/chain-draft.js";
import { chainHistory, versionsOf } from "../lib/chain-history.js";
import { stepBox, templateCards, yamlEditor } from "../lib/chain-views.js";
import { chainWarnings, reviewChain, tryOnCapture } from "../lib/changes.js";
import { diagram } from "../lib/diagram.js";
import { changed, dialog } from "../lib/dialogs.js";
import { debounced, fill, h, main, may, subject } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { described, showProblems } from "../lib/problems.js";
import { stopChain } from "../lib/start-stop.js";
import { stepEditor } from "../lib/step-editor.js";
import {
  badge,
  button,
  card,
  empty,
  guarded,
  heading,
  notice,
  page,
  repeat,
  tabs,
  toast,
  undoable,
} from "../lib/widgets.js";

const NEW = { version: 0, yaml: "" };

/** @type {Api.Composer} */
let parts;
/** @type {ChainDraft} */
let draft;
/**
 * The chain as the API last had it. There is none while it is new, or once it is deleted.
 * @type {Api.ChainSummary | undefined}
 */
let chain;
let state = "stopped";
/** Who has saved the newest version, and what else has been done outside this tab. */
const elsewhere = { author: "", action: "" };
/** @type {Api.FirewallHits[] | undefined} */
let hits;
/** @type {ReturnType<typeof stepEditor> | undefined} */
let forms;
/** @type {ReturnType<typeof yamlEditor> | undefined} */
let source;

const [head, picture, remarks, versions] = [h(".stack"), h("div"), h(".stack"), card("")];
const address = (name = draft.name) => path`/chains/${name}`;
const isBehind = () =>
  Boolean(chain && elsewhere.author) && chain?.version !== draft.origin.version;
const isDeleted = () => !chain && draft.origin.version > 0;

function news() {
  /**
   * @param {string} text
   * @param {Ui.Content[]} actions
   */
  const line = (text, ...actions) =>
    h(".notice", { role: "status" }, h("span.grow", text), actions);
  const saved = `${elsewhere.author} has saved version ${chain?.version}.`;
  const own = draft.origin.version;
  return [
    isDeleted() && line(`${draft.name} has been deleted. Save it to create it again.`),
    isBehind() &&
      (draft.isUnsaved
        ? line(`${saved} Your changes to version ${own} are kept.`, button("Compare", compare))
        : line(`${saved} This is version ${own}.`, button("Show the newest", showNewest))),
    elsewhere.action && line(elsewhere.action),
    chain?.file &&
      notice(
        `It is applied from ${chain.file}. ${chain.administered ? "Change or remove that file to apply one from here." : "Once you apply it here, that file is no longer used."}`,
      ),
  ];
}

/**
 * The message that offers an undo. It goes with the next edit or save, which it would undo too.
 * @type {{node: Element | null, edits: number, origin: object} | undefined}
 */
let undo;
let headShown = "";

function paintHead() {
  const { name, origin, isUnsaved, edits } = draft;
  if (undo && (undo.edits !== edits || undo.origin !== origin)) undo.node?.remove();
  const shown = JSON.stringify([name, origin.version, isUnsaved, chain, state, elsewhere]);
  if (shown === headShown) return;
  headShown = shown;
  const isApplied = chain?.live && chain.applied === origin.version;
  const badges = [
    chain && badge(state),
    chain && badge(`version ${origin.version}`),
    chain?.live && !isUnsaved && badge(isApplied ? "applied" : "not applied"),
    isUnsaved && badge("unsaved", "warn"),
  ];
  const actions = may("operator") && [
    isUnsaved && button("Discard changes", discard),
    chain &&
      (chain.live ? button("Stop", stop) : [button("Delete", remove), button("Start", start)]),
    button("Try on a capture", tryDraft),
    button("Save", saveAndSay),
    button("Review and apply", saveAndReview, "primary"),
  ];
  const title = [name || "New chain", badges.map((each) => each && [" ", each])];
  fill(head, heading(title, actions), news());
}

function paint() {
  const { problems } = draft.checked;
  const shown = draft.content.document ?? draft.checked.document;
  const boxes = shown?.steps.map((step, index) => stepBox(step, index, problems));
  if (shown && boxes) fill(picture, diagram(shown.ports, boxes));
  const rest = source?.node.isConnected ? source.show(problems) : showProblems(main, problems);
  fill(
    remarks,
    rest.map((each) => notice(described(each), "bad")),
    chainWarnings(draft.checked),
  );
  forms?.showHits(hits);
  paintHead();
}

async function check(isReshaped = false) {
  const found = await draft.check(isReshaped);
  paint();
  return found;
}

const checkSoon = debounced(guarded(() => check()));

/** The draft's text, if it has no fault. */
async function faultless() {
  const { problems, document, yaml } = await check();
  if (document && !problems.length) return { yaml, name: draft.name || document.name };
  main.querySelector(".error:not(:empty), .notice.bad")?.scrollIntoView({ block: "center" });
  throw new Error(`The chain has ${plural(problems.length, "problem")}. Correct what is marked.`);
}

let looks = 0;

/** Reads the chain's state again, and never touches what is typed. */
async function look(isOwnDoing = false) {
  const [turn, { name, origin }] = [++looks, draft];
  if (!name) return;
  /** @type {[Api.ChainList, Api.Status]} */
  const [{ chains }, status] = await Promise.all([get("/chains"), get("/status")]);
  const now = chains.find((each) => each.name === name);
  const isNewer = now && now.version !== origin.version;
  const isKnown = elsewhere.author && now?.version === chain?.version;
  const author = isNewer && !isKnown && (await versionsOf(name))[0].author;
  /** @type {{firewalls: Api.FirewallHits[]} | undefined} */
  const counted = now?.live && forms?.hasRules() ? await get(`${address()}/hits`) : undefined;
  if (isOwnDoing) elsewhere.action = "";
  if ((turn !== looks && !isOwnDoing) || origin !== draft.origin) return;
  const differs = JSON.stringify(now) !== JSON.stringify(chain);
  if (!isOwnDoing && chain && now && (now.live !== chain.live || now.applied !== chain.applied))
    elsewhere.action = now.live
      ? now.applied
        ? `Version ${now.applied} has been applied meanwhile.`
        : ""
      : `${name} has been stopped meanwhile.`;
  if (author || !isNewer) elsewhere.author = author || "";
  chain = now;
  hits = counted?.firewalls.length ? counted.firewalls : undefined;
  state =
    status.chains.find((each) => each.name === name)?.state ?? (now?.live ? "starting" : "stopped");
  forms?.showHits(hits);
  paintHead();
  if (differs && versions.isConnected) await historyTab();
}

/** After the draft has been replaced. */
async function redraw() {
  await draft.check();
  await look(true);
  fill(main, layout());
}

/** @param {string} text What is said, beside a button that brings the draft back. */
function offerUndo(text, before = draft.snapshot) {
  const { edits, origin } = draft;
  undoable(text, () => {
    draft.restore(before);
    return redraw();
  });
  undo = { node: document.querySelector("#toasts .undoable"), edits, origin };
}

async function showNewest() {
  draft.reset(chain ? await get(address()) : NEW);
  await redraw();
}

async function discard() {
  const before = draft.snapshot;
  await showNewest();
  offerUndo("Your changes are discarded.", before);
}

async function compare() {
  const found = await settleConflict(draft.name, (await check()).yaml, draft.origin.version);
  if (!found) return;
  const before = draft.snapshot;
  draft.rebase(found.newest);
  draft.edit({ yaml: found.yaml });
  await redraw();
  if (!draft.isUnsaved) offerUndo("Your changes are discarded.", before);
}

/** Whether the draft has all that the newest version has, so that a save loses nobody's work. */
async function catchUp() {
  await look();
  if (!chain) return true;
  /** @type {Api.Chain} */
  const newest = await get(address());
  if (newest.yaml === draft.origin.yaml) draft.rebase(newest);
  return newest.yaml === draft.origin.yaml;
}

/** Resolves to whether the draft is now the newest version. */
async function save() {
  const { yaml, name } = await faultless();
  if (!(await catchUp())) return compare().then(() => false);
  const wasNew = !draft.name;
  try {
    const basedOn = chain ? draft.origin.version : 0;
    draft.rebase(await send("PUT", address(name), { yaml, based_on: basedOn }), name);
  } catch (error) {
    if (!(error instanceof ApiError) || error.status !== 409 || !draft.name) throw error;
    return compare().then(() => false);
  }
  history.replaceState(null, "", address() + location.hash);
  changed();
  await (wasNew ? redraw() : look(true));
  return true;
}

async function saveAndSay() {
  await check();
  if (draft.isUnsaved || isDeleted())
    return (await save()) && toast(`Saved as version ${draft.origin.version}`);
  await look();
  toast("There are no changes to save.", "");
}

async function review() {
  if (await reviewChain(draft.name)) await look(true);
}

async function saveAndReview() {
  await check();
  if (draft.isUnsaved || isDeleted()) return (await save()) && review();
  if (!(await catchUp())) await showNewest();
  await review();
}

/** For the ways to apply that would pass a draft by. */
async function start() {
  if (!draft.isUnsaved) return review();
  const without = h("input", { type: "checkbox" });
  const goesOn = await dialog(
    "You have unsaved changes",
    [
      h("p", `Your changes to ${draft.name} are saved first, so that the review includes them.`),
      h("label.check", without, "Review the saved version instead, and leave my changes unsaved"),
    ],
    "Continue",
    () => true,
  );
  if (goesOn) await (without.checked ? review() : saveAndReview());
}

async function tryDraft() {
  const { yaml, name } = await faultless();
  await tryOnCapture(address(name), { yaml });
}

async function stop() {
  await stopChain(draft.name);
  await look(true);
}

async function remove() {
  const lost = draft.isUnsaved ? "Its history and your unsaved changes go" : "Its history goes";
  const text = h("p", `${lost} too. Its alerts stay.`);
  if (!(await dialog(`Delete ${draft.name}`, text, "Delete", () => send("DELETE", address()))))
    return;
  draft.reset(NEW);
  location.assign("/chains");
}

async function stepsTab() {
  const document = await draft.document();
  setTimeout(paint);
  if (!document)
    return card("", empty("The YAML has a fault", "Correct it there, and the forms come back."));
  forms = stepEditor(document, parts, draft.name, {
    onChange() {
      draft.edit();
      paintHead();
      checkSoon();
    },
    onReshape(removed) {
      const before = draft.snapshot;
      draft.edit();
      if (removed) offerUndo(`${removed} is removed from the draft.`, before);
      paintHead();
      guarded(check)(true);
    },
    onDraw: paint,
  });
  look().catch(console.error);
  return forms.node;
}

async function yamlTab() {
  const text = draft.content.yaml ?? (await draft.check()).yaml;
  source = yamlEditor(text, draft.name, (yaml) => {
    draft.edit({ yaml });
    paintHead();
    checkSoon();
  });
  setTimeout(paint);
  return source.node;
}

async function generatedTab() {
  setTimeout(paint);
  /** @type {Record<string, string>} */
  const found = await post("/composer/generated", { yaml: (await faultless()).yaml });
  return Object.entries(found).map(([title, text], index) =>
    h("details.card", { open: !index }, h("summary", title), h("pre", text)),
  );
}

async function historyTab() {
  const onRollback = () => (draft.isUnsaved ? look(true) : showNewest());
  fill(versions, await chainHistory(chain, onRollback));
  setTimeout(paint);
  return versions;
}

function layout() {
  if (!draft.name && !draft.isUnsaved)
    return templateCards(parts, (document) => {
      draft.edit({ document });
      fill(main, layout());
      checkSoon();
    });
  paint();
  return [
    head,
    card("", picture),
    remarks,
    tabs({ Steps: stepsTab, YAML: yamlTab, Generated: generatedTab, History: historyTab }),
  ];
}

async function build() {
  parts = await get("/composer");
  draft = new ChainDraft(subject, NEW);
  if (subject && !draft.isUnsaved) draft.reset(await get(address()));
  await draft.check();
  await look(true);
  repeat(3, () => look().catch(console.error), false);
  return layout();
}

addEventListener("tandem-before-apply", (event) => {
  const { detail } = /** @type {CustomEvent<{name: string}>} */ (event);
  if (detail.name !== draft?.name || !draft.isUnsaved) return;
  event.preventDefault();
  guarded(start)();
});
addEventListener("tandem-applied", () => guarded(look)(true));
page(build);
