import { get, send } from "../lib/api.js";
import { tryOnCapture } from "../lib/changes.js";
import { changed } from "../lib/dialogs.js";
import { storedList } from "../lib/differences.js";
import { fill, h, may, subject } from "../lib/dom.js";
import { searchTab, typedCard } from "../lib/list-entries.js";
import { ACTIONS, holdings } from "../lib/list-kinds.js";
import { sourcesTab } from "../lib/list-sources.js";
import { useCard } from "../lib/list-use.js";
import { fileTab } from "../lib/set-files.js";
import { failingFeeds } from "../lib/sources.js";
import { deleteStored, historyTab, reviewAndApply } from "../lib/versions.js";
import { badge, button, guarded, heading, page, select, tabs } from "../lib/widgets.js";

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
  const onchange = guarded(async () => {
    try {
      await send("PUT", `${stored.address}/action`, { action: menu.value });
    } finally {
      await context.rebuild();
    }
  });
  const menu = select(ACTIONS, { value: list.action, onchange, id: "action" });
  return h(".row", h("label", { for: menu.id }, "On a match"), menu);
}

const remove = () =>
  deleteStored(stored, "All of its versions go, with what you have typed.", "/lists");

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

addEventListener("tandem-applied", () => context.refresh());
page(build);
