// A list's entries: the search, and those that a user types.

import { get, post, send, withQuery } from "./api.js";
import { dialog } from "./dialogs.js";
import { debounced, fill, h, may } from "./dom.js";
import { KINDS } from "./list-kinds.js";
import { entriesField, typedEntries } from "./list-sources.js";
import { afterChange, changeAndApply } from "./versions.js";
import { button, card, empty, firstRows, guarded, pager, table } from "./widgets.js";

const PAGE = 50;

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
  let turn = 0;
  const box = h("input.grow", {
    type: "search",
    "aria-label": "Search",
    placeholder: `Is this ${one} listed? Such as ${example}, or a part of one`,
    value: new URLSearchParams(location.search).get("q"),
    oninput: debounced(guarded(() => show(0))),
  });

  /** @param {string} entry */
  function allowButton(entry) {
    const choice = [
      h("p.mono", entry),
      h("input", { type: "hidden", name: "entry", value: entry }),
    ];
    const allow = async () => (await allowDialog(context, choice)) && context.rebuild();
    return may("operator") && button("Allow", allow, "quiet");
  }

  /** @param {Api.Lookup} lookup */
  const answer = (lookup) =>
    h(
      `.notice.${lookup.listed ? "bad" : "good"}`,
      { role: "status" },
      h("p.grow", verdict(lookup)),
      lookup.listed && allowButton(lookup.item),
    );

  /** @param {number} offset */
  async function show(offset) {
    const [mine, q] = [++turn, box.value];
    /** @type {Api.FoundEntries} */
    const { total, entries, lookup } = await get(`${context.address}/entries`, {
      q,
      offset,
      limit: PAGE,
    });
    if (mine !== turn) return;
    history.replaceState(null, "", withQuery(location.pathname, { q }) + location.hash);
    /** @type {Ui.Column<string>[]} */
    const columns = [
      ["Entry", (entry) => entry, "text.mono"],
      ["", allowButton],
    ];
    const none = q
      ? empty("No entry holds that text", "Try a shorter part.")
      : empty("This list is empty", "Add a feed or a file under Sources, or type your own.");
    fill(
      results,
      lookup && answer(lookup),
      total ? [table(columns, entries), pager(offset, PAGE, total, show)] : !lookup && none,
    );
  }

  await show(0);
  return card("", h(".row.search", box), results);
}

/**
 * @param {Ui.ListPage} context
 * @param {Api.ListPart} part
 */
export function typedCard(context, part) {
  const { address, list, rebuild } = context;
  const { title, about, add } = PARTS[part];
  const fields = () => [
    h("p.muted", about),
    entriesField(KINDS[part === "exempt" ? "addresses" : list.kind].example),
  ];
  const ask = async () =>
    afterChange(
      rebuild,
      await dialog(add, fields(), "Add", ({ entries }) =>
        addTo(context, part, typedEntries(entries)),
      ),
    );
  /** @param {string} entry */
  const remove = async (entry) => {
    await send("DELETE", withQuery(`${address}/entries`, { part, entry }));
    await rebuild();
  };
  return card(
    title,
    h("p.muted", about),
    firstRows(list[part], "There are none.", [
      ["Entry", (entry) => entry, "text.mono"],
      ["", (entry) => may("operator") && button("Remove", () => remove(entry), "quiet")],
    ]),
    may("operator") && h(".row", button(add, ask)),
  );
}
