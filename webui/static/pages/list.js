import { get, send } from "../lib/api.js";
import { tryOnCapture } from "../lib/changes.js";
import { changed } from "../lib/dialogs.js";
import { storedList } from "../lib/differences.js";
import { fill, h, main, may, subject } from "../lib/dom.js";
import { searchTab, typedCard } from "../lib/list-entries.js";
import { ACTIONS, holdings } from "../lib/list-kinds.js";
import { sourcesTab } from "../lib/list-sources.js";
import { effectsOf, useCard } from "../lib/list-use.js";
import { fileTab } from "../lib/set-files.js";
import { failingFeeds } from "../lib/sources.js";
import { changeAndApply, deleteStored, historyTab, reviewAndApply } from "../lib/versions.js";
import {
  badge,
  bullets,
  button,
  heading,
  isHeld,
  page,
  repeat,
  savedChoice,
  tabs,
} from "../lib/widgets.js";

const REFRESH_SECONDS = 10;

const stored = storedList(subject);
const summary = h(".stack");

/** @type {Api.List} */
let list;

/** @type {Ui.ListPage} */
const context = {
  ...stored,
  get list() {
    return list;
  },
  async refresh() {
    list = await get(stored.address);
    fill(
      summary,
      h(".row", h("p.muted.grow", `Version ${list.version}: ${holdings(list)}.`), action()),
      failingFeeds(list.failing),
      await useCard(context),
    );
    changed();
  },
  rebuild: () => page(build),
};

function action() {
  if (list.kind === "ports") return false;
  if (!may("operator")) return h("p", "On a match: ", badge(list.action));
  return h(".row", "On a match", savedChoice("On a match", ACTIONS, list.action, setAction));
}

/** @param {string} chosen */
async function setAction(chosen) {
  /** @type {Api.List} */
  const now = await get(stored.address);
  const wanted = { ...now, action: /** @type {Api.ListAction} */ (chosen) };
  const does = await effectsOf(wanted);
  const steps = now.users.filter((user) => user.step);
  const words = Object.fromEntries(ACTIONS);
  const done = await changeAndApply(
    stored,
    `Change the action of ${subject}`,
    [
      h("p", `It is “${words[now.action]}”, and will be “${words[chosen]}”, for ${holdings(now)}.`),
      bullets(steps.map((user) => `${user.chain}, step ${user.step}, ${user.kind}: ${does(user)}`)),
    ],
    () => send("PUT", `${stored.address}/action`, { action: chosen, based_on: now.version }),
  );
  await context.rebuild();
  return Boolean(done);
}

function remove() {
  const sources = list.sources.map((each) => each.name).join(", ");
  const loss = `This deletes its ${holdings(list)}${sources && `, its sources (${sources})`}, its exceptions and all of its versions. It cannot be undone.`;
  return deleteStored(stored, loss, "/lists");
}

async function build() {
  await context.refresh();
  const apply = async () => (await reviewAndApply(stored)) && context.rebuild();
  const actions = may("operator") && [
    !list.users.length && button("Delete", remove),
    button("Try on a capture", () => tryOnCapture(stored.address)),
    list.running.length > 0 && button("Review and apply", apply, "primary"),
  ];
  return [
    heading(subject, actions),
    summary,
    tabs({
      Sources: () => sourcesTab(context),
      Search: () => searchTab(context),
      "Own entries": () => typedCard(context, "local"),
      Exceptions: () => [typedCard(context, "allowed"), typedCard(context, "exempt")],
      File: () => fileTab(context),
      History: () => historyTab(context, list),
    }),
  ];
}

/** Someone else, or a feed, may save or apply a version while this page is open. */
async function catchUp() {
  /** @type {Api.Lists} */
  const { lists } = await get("/lists");
  if (!list) return;
  const now = lists.find((each) => each.name === subject);
  const isSame = now?.version === list.version && String(now.running) === String(list.running);
  const isBusy =
    isHeld(main) || document.querySelector("dialog, input:focus, .saved-choice :focus");
  if (!isSame && !isBusy) await context.rebuild();
}

addEventListener("tandem-applied", () => context.refresh());
await page(build);
repeat(REFRESH_SECONDS, catchUp, false).catch(console.error);
