// Where a list's entries come from, and the form that makes a list.

import { post } from "./api.js";
import { dialog, withoutBlanks } from "./dialogs.js";
import { storedList } from "./differences.js";
import { fill, h, may } from "./dom.js";
import { capitalised, count, plural } from "./format.js";
import { ACTIONS, KINDS } from "./list-kinds.js";
import { feedAddressFields, feedRequest, scheduleFields, sourcesCard } from "./sources.js";
import { field, input, select } from "./widgets.js";

const columnField = () =>
  input(
    "Column",
    "column",
    {},
    "Of a table or JSON: a heading, a key or a number. Empty to find it.",
  );

const feedFields = () => [feedAddressFields(columnField()), scheduleFields(6, true)];

const uploadFields = () => [
  input(
    "File",
    "file",
    { type: "file", required: true },
    "Plain lines, a hosts file, CSV or JSON, also compressed. It replaces any of the same name.",
  ),
  columnField(),
];

export const entriesField = (placeholder = "") =>
  field(
    "Entries",
    h("textarea", { name: "entries", rows: 5, required: true, spellcheck: "false", placeholder }),
    "One on each line.",
  );

/** @param {string} text */
export const typedEntries = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

/** @type {(address: string) => Ui.Submit<Api.Change>} */
const addFeed = (address) => (given, wait) =>
  wait(
    post(`${address}/feeds`, {
      ...feedRequest(given),
      column: given.column || null,
      kind: given.kind || null,
      action: given.action,
    }),
  );

/** @type {(address: string) => Ui.Submit<Api.Change>} */
const upload = (address) => (_, wait, data) =>
  wait(post(`${address}/uploads`, withoutBlanks(data)));

/** @type {Ui.Submit<Api.Change>} */
const createTyped = ({ name, entries, kind, action }) =>
  post("/lists", { name, entries: typedEntries(entries), kind: kind || null, action });

/** @type {Record<string, {title: string, fields: () => Ui.Content, add: typeof addFeed}>} */
const ORIGINS = {
  ...(may("admin") && { feed: { title: "A feed", fields: feedFields, add: addFeed } }),
  file: { title: "A file", fields: uploadFields, add: upload },
  typed: { title: "Entries that I type", fields: () => entriesField(), add: () => createTyped },
};

/**
 * A list is made by its first source, so a download that fails leaves none behind.
 * @param {string[]} taken The names of the lists that there are.
 */
export function newListDialog(taken) {
  const own = h(".stack");
  const draw = () => fill(own, ORIGINS[from.value].fields());
  const from = select(
    Object.entries(ORIGINS).map(([key, { title }]) => [key, title]),
    { name: "from", onchange: draw },
  );
  /** @type {Ui.Choice[]} */
  const kinds = Object.entries(KINDS).map(([kind, { many }]) => [kind, capitalised(many)]);
  draw();
  return dialog(
    "New list",
    [
      h(
        ".columns",
        input("Name", "name", { required: true }, "Up to 32 letters, digits, - and _"),
        field("From", from, may("admin") ? "" : "An admin can also add a feed."),
      ),
      own,
      h(
        ".columns",
        field("It holds", select([["", "Tell from the content"], ...kinds], { name: "kind" })),
        field("On a match", select(ACTIONS, { name: "action" })),
      ),
    ],
    "Create",
    (given, wait, data) => {
      if (taken.includes(given.name))
        throw new Error(`There is already a list ${given.name}. Give this one another name.`);
      return ORIGINS[given.from].add(storedList(given.name).address)(given, wait, data);
    },
  );
}

/** @param {Api.ListSource} source */
function howItWasRead({ form, skipped, notes }) {
  const lines = notes.map((note) => h("p", note));
  return [
    h("p.muted", `Read as ${form}`),
    skipped > 0
      ? h("details", h("summary.warn", `${plural(skipped, "line")} skipped`), lines)
      : h(".muted", lines),
  ];
}

/** @param {Ui.ListPage} context */
export function sourcesTab(context) {
  const { address, list } = context;
  return sourcesCard(context, list.sources, {
    size: ["Entries", (source) => count(source.entries), "number"],
    details: howItWasRead,
    removal: "Its entries leave the list. Those that you typed stay.",
    addFeed: () => dialog("Add a feed", feedFields(), "Download", addFeed(address)),
    uploadLabel: "Upload a file",
    upload: () => dialog("Upload a file", uploadFields(), "Import", upload(address)),
  });
}
