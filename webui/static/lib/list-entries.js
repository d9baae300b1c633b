// A list's entries: the search, and those that a user types.

import { get, post, send, withQuery } from "./api.js";
import { dialog } from "./dialogs.js";
import { debounced, fill, h, may } from "./dom.js";
import { draftOf, keep } from "./drafts.js";
import { messageOf } from "./format.js";
import { KINDS } from "./list-kinds.js";
import { entriesEditor } from "./list-sources.js";
import { whenApplied } from "./list-use.js";
import { afterChange, changeAndApply } from "./versions.js";
import { button, card, empty, notice, pager, table, undoable } from "./widgets.js";

const PAGE = 50;
const QUERY_MAX = 1000;

/** @type {Record<Api.ListPart, {title: string, about: string, add: string}>} */
const PARTS = {
  local: {
    title: "Own entries",
    about: "They are listed besides those of the sources, and survive updates.",
    add: "Add entries",
  },
  allowed: {
    title: "Allowed entries",
    about: "They are never listed, whatever a source says.",
    add: "Allow entries",
  },
  exempt: {
    title: "Exempt hosts",
    about: "The list is not applied to the traffic of these hosts and networks.",
    add: "Exempt hosts",
  },
};

/**
 * @param {Ui.Stored} list
 * @param {Api.ListPart} part
 * @param {string[]} entries
 * @returns {Promise<Api.Change>}
 */
export const addTo = ({ address }, part, entries) => post(`${address}/entries`, { part, entries });

/**
 * @param {Ui.Stored} list
 * @param {Ui.Content} choice A field with the name `entry`.
 */
export const allowDialog = (list, choice) =>
  changeAndApply(
    list,
    "Allow this entry",
    [
      h("p", `The list ${list.name} will let it pass for every host, whatever its sources say.`),
      choice,
    ],
    ({ entry }) => addTo(list, "allowed", [entry]),
  );

/** @param {Api.Lookup} lookup */
export function verdict({ item, listed, matches, allowed_by: allowedBy }) {
  const by = matches
    .map(({ entry, source }) => `${entry} ${source === "local" ? "of your own" : `in ${source}`}`)
    .join(", ");
  if (listed) return `${item} is listed, by the entry ${by}.`;
  if (!allowedBy.length) return `${item} is not listed.`;
  const otherwise = by && ` Otherwise it would be, by the entry ${by}.`;
  return `${item} is not listed, since ${allowedBy.join(", ")} is allowed.${otherwise}`;
}

/** @param {Ui.ListPage} context */
export async function searchTab(context) {
  const results = h(".stack");
  const { one, example } = KINDS[context.list.kind];
  const asked = new URLSearchParams(location.search);
  let turn = 0;
  const box = h("input.grow", {
    type: "search",
    "aria-label": "Search",
    placeholder: `Is this ${one} listed? Such as ${example}, or a part of one`,
    value: asked.get("q"),
    oninput: debounced(() => show(0)),
  });

  /** @param {string} entry */
  function allowButton(entry) {
    const choice = [
      h("p.mono", entry),
      h("input", { type: "hidden", name: "entry", value: entry }),
    ];
    const allow = async () => (await allowDialog(context, choice)) && context.rebuild();
    return may("operator") && button("Allow", allow, "quiet", { "aria-label": `Allow ${entry}` });
  }

  /** @param {Api.Lookup} lookup */
  const answer = (lookup) =>
    h(
      `.notice.${lookup.listed ? "bad" : "good"}`,
      { role: "status" },
      h("p.grow", verdict(lookup)),
      lookup.listed && allowButton(lookup.item),
    );

  /**
   * @param {string} q
   * @param {number} offset
   * @returns {Promise<Ui.Content>}
   */
  async function search(q, offset) {
    if (q.length > QUERY_MAX) throw new Error(`A search may have at most ${QUERY_MAX} characters.`);
    /** @type {Api.FoundEntries} */
    const found = await get(`${context.address}/entries`, { q, offset, limit: PAGE });
    const { total, entries, lookup } = found;
    if (total && !entries.length) return search(q, 0);
    /** @type {Ui.Column<string>[]} */
    const columns = [
      ["Entry", (entry) => entry, "text.mono"],
      ["", allowButton],
    ];
    const none = q
      ? empty(
          "No entry holds that text",
          found.not_an_entry ? `${found.not_an_entry}.` : "Try a shorter part.",
        )
      : empty("This list is empty", "Add a feed or a file under Sources, or type your own.");
    return [
      lookup && answer(lookup),
      total ? [table(columns, entries), pager(offset, PAGE, total, show)] : !lookup && none,
    ];
  }

  /** @param {number} offset */
  async function show(offset) {
    const [mine, q] = [++turn, box.value];
    const content = await search(q, offset).catch((error) =>
      h("div", { role: "alert" }, notice(messageOf(error), "bad")),
    );
    if (mine !== turn) return;
    const kept = { q: q.slice(0, QUERY_MAX), offset: offset || null };
    history.replaceState(history.state, "", withQuery(location.pathname, kept) + location.hash);
    fill(results, content);
  }

  await show(Math.max(Math.floor(Number(asked.get("offset"))) || 0, 0));
  return card("", h(".row.search", box), results);
}

/** Where each part's table is, through the page's redraws. */
const offsets = { local: 0, allowed: 0, exempt: 0 };

/**
 * @param {Ui.ListPage} context
 * @param {Api.ListPart} part
 */
export function typedCard(context, part) {
  const { name, address, list, rebuild } = context;
  const { title, about, add } = PARTS[part];
  const [draftKey, unsaved] = [`list ${name} ${part}`, h("div")];

  function showDraft() {
    const discard = () => {
      const text = draftOf(draftKey);
      /** @param {string | null} value */
      const set = (value) => {
        keep(draftKey, value);
        showDraft();
      };
      set(null);
      undoable("The entries that you typed are discarded.", () => set(text));
    };
    unsaved.hidden = !draftOf(draftKey);
    fill(
      unsaved,
      !unsaved.hidden &&
        h(
          ".notice",
          h("p.grow", "You have typed entries that are not saved."),
          button("Continue", ask),
          button("Discard", discard),
        ),
    );
  }

  async function ask() {
    const { example } = KINDS[part === "exempt" ? "addresses" : list.kind];
    const typed = entriesEditor(draftKey, example);
    const content = [
      h("p.muted", about),
      typed.node,
      h("p.muted", `This saves a new version. ${whenApplied(await get(address))}`),
    ];
    const save = () => typed.save((entries) => addTo(context, part, entries));
    await afterChange(rebuild, await dialog(add, content, "Add", save));
    showDraft();
  }

  /** @param {string} entry */
  async function remove(entry) {
    /** @type {Api.ListSummary} */
    const after = await send("DELETE", withQuery(`${address}/entries`, { part, entry }));
    await rebuild();
    undoable(
      `Removed ${entry} from the ${title.toLowerCase()}. ${whenApplied(after)}`,
      async () => {
        await addTo(context, part, [entry]);
        await rebuild();
      },
    );
  }

  /** @type {Ui.Column<string>[]} */
  const columns = [
    ["Entry", (entry) => entry, "text.mono"],
    [
      "",
      (entry) =>
        may("operator") &&
        button("Remove", () => remove(entry), "quiet", { "aria-label": `Remove ${entry}` }),
    ],
  ];
  const [entries, rows] = [list[part], h(".stack")];
  /** @param {number} offset */
  function show(offset) {
    offsets[part] = offset;
    fill(
      rows,
      table(columns, entries.slice(offset, offset + PAGE)),
      entries.length > PAGE && pager(offset, PAGE, entries.length, show),
    );
  }
  showDraft();
  show(offsets[part] < entries.length ? offsets[part] : 0);
  return card(
    title,
    h("p.muted", about),
    unsaved,
    entries.length ? rows : h("p.muted", "There are none."),
    may("operator") && h(".row", button(add, ask)),
  );
}
