// Where a list's entries come from, and the form that makes a list.

import { FieldError, get, post } from "./api.js";
import { dialog, withoutBlanks } from "./dialogs.js";
import { storedList } from "./differences.js";
import { fill, h, may } from "./dom.js";

import { draft, draftOf } from "./drafts.js";
import { markLine } from "./editor.js";
import { capitalised, count, messageOf, plural } from "./format.js";

import { ACTIONS, KINDS } from "./list-kinds.js";
import { whenApplied } from "./list-use.js";
import { feedAddressFields, feedRequest, scheduleFields, sourcesCard } from "./sources.js";
import { field, input, notice, select } from "./widgets.js";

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
    "Plain lines, a hosts file, CSV or JSON, also compressed.",
  ),
  columnField(),
];

/**
 * A box for entries. Its text is kept until they are saved.
 * @param {string} key Of its draft.
 */
export function entriesEditor(key, placeholder = "") {
  const area = h("textarea", {
    name: "entries",
    rows: 8,
    required: true,
    spellcheck: "false",
    placeholder,
    "data-lines": true,
  });
  const node = field("Entries", area, "One on each line.");
  const kept = draft(key, area);
  return {
    node,
    /** @param {(entries: string[]) => Promise<Api.Change>} store */
    async save(store) {
      const lines = area.value.split("\n").map((line) => line.trim());
      markLine(area, null);
      if (!lines.some(Boolean)) throw new FieldError("entries", "Type at least one entry.");
      try {
        const change = await store(lines.filter(Boolean));
        kept.forget();
        return change;
      } catch (error) {
        const message = messageOf(error);
        const number = 1 + lines.findIndex((line) => line && beginsWithQuote(message, line));
        if (!number) throw error;
        markLine(area, number);
        throw new FieldError("entries", `Line ${number}: ${message}`);
      }
    },
  };
}

/**
 * As appliance/lists/entries.py quotes an entry that it refuses.
 * @param {string} message
 * @param {string} entry
 */
const beginsWithQuote = (message, entry) =>
  message.startsWith(`'${entry.length > 60 ? `${entry.slice(0, 57)}...` : entry}'`);

/** @type {(address: string, basedOn: number) => Ui.Submit<Api.Change>} */
const addFeed = (address, basedOn) => (given, wait) =>
  wait(
    post(`${address}/feeds`, {
      ...feedRequest(given),
      column: given.column || null,
      kind: given.kind || null,
      action: given.action,
      based_on: basedOn,
    }),
  );

/** @type {(address: string, basedOn: number) => Ui.Submit<Api.Change>} */
const upload = (address, basedOn) => (_, wait, data) => {
  for (const name of ["name", "from"]) data.delete(name);
  data.set("based_on", String(basedOn));
  return wait(post(`${address}/uploads`, withoutBlanks(data)));
};

/**
 * A list is made by its first source, so a download that fails leaves none behind.
 * @param {string[]} taken The names of the lists that there are.
 */
export function newListDialog(taken) {
  const typed = entriesEditor("new list");
  /** @type {typeof addFeed} */
  const create =
    () =>
    ({ name, kind, action }) =>
      typed.save((entries) => post("/lists", { name, entries, kind: kind || null, action }));
  /** @type {Record<string, {title: string, fields: Ui.Content, add: typeof addFeed}>} */
  const origins = {
    ...(may("admin") && { feed: { title: "A feed", fields: feedFields(), add: addFeed } }),
    file: { title: "A file", fields: uploadFields(), add: upload },
    typed: { title: "Entries that I type", fields: typed.node, add: create },
  };
  const own = h(".stack");
  const draw = () => fill(own, origins[from.value].fields);
  const from = select(
    Object.entries(origins).map(([key, { title }]) => [key, title]),
    { name: "from", onchange: draw, value: draftOf("new list") ? "typed" : null },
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
      h("p.muted", "It does nothing until you add it to a chain."),
    ],
    "Create",
    (given, wait, data) => {
      if (!/^[\w-]{1,32}$/.test(given.name))
        throw new FieldError("name", "Use up to 32 letters, digits, - and _.");
      if (taken.includes(given.name))
        throw new FieldError("name", `There is already a list ${given.name}. Choose another name.`);
      return origins[given.from].add(storedList(given.name).address, 0)(given, wait, data);
    },
  );
}

/** @param {Api.UploadPreview} found */
function uploadEffect({ source, replaces, notes, ...found }) {
  /**
   * @param {string} title
   * @param {string[]} entries
   * @param {number} total
   */
  const part = (title, entries, total) =>
    total > 0 && [
      h(
        "h3",
        `${title}: ${count(total)}`,
        total > entries.length && `, of which the first ${entries.length}`,
      ),
      h("pre.short", entries.join("\n")),
    ];
  const whose = replaces === "uploaded" ? "that was uploaded earlier" : `from ${replaces}`;
  return [
    replaces
      ? notice(`This replaces the source ${source} ${whose}.`)
      : h("p", `This adds ${source} as a new source.`),
    part("Removed", found.removed, found.removed_count),
    part("Added", found.added, found.added_count),
    !found.added_count && !found.removed_count && h("p", "The list's entries stay the same."),
    notes.map((note) => h("p.muted", note)),
  ];
}

/**
 * Shows what a file would change, and then imports it.
 * @param {Ui.ListPage} context
 */
async function uploadDialog({ address }) {
  const trial = await dialog("Upload a file", uploadFields(), "Compare", async (_, wait, data) => {
    /** @type {Api.UploadPreview} */
    const found = await wait(post(`${address}/uploads/preview`, withoutBlanks(data)));
    /** @type {Api.List} */
    const list = await get(address);
    return { data, found, list };
  });
  if (!trial) return;
  const { data, found, list } = trial;
  return dialog(
    `Import ${found.source}`,
    [uploadEffect(found), h("p.muted", `This saves a new version. ${whenApplied(list)}`)],
    "Import",
    (given, wait) => upload(address, found.based_on)(given, wait, data),
  );
}

/** @param {Ui.ListPage} context */
async function feedDialog({ address }) {
  /** @type {Api.List} */
  const list = await get(address);
  const caution = h("div", { role: "status" });
  const fields = h(".stack", feedFields());
  fields.oninput = ({ target }) => {
    if (!(target instanceof HTMLInputElement) || target.name !== "label") return;
    const other = list.sources.find((each) => each.name === target.value);
    fill(
      caution,
      other &&
        notice(
          `This replaces the source ${other.name}, which has ${count(other.entries)} of the entries.`,
        ),
    );
  };
  return dialog(
    "Add a feed",
    [fields, caution, h("p.muted", `The first download saves a new version. ${whenApplied(list)}`)],
    "Download",
    addFeed(address, list.version),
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
  return sourcesCard(context, context.list.sources, {
    size: ["Entries", (source) => count(source.entries), "number"],
    details: howItWasRead,
    removal:
      "Its entries leave the list, unless another source has them. Those that you typed stay.",
    addFeed: () => feedDialog(context),
    uploadLabel: "Upload a file",
    upload: () => uploadDialog(context),
  });
}
