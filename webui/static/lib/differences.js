// What differs between two versions of a chain, a rule set or a list.

import { get, path } from "./api.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { changeCounts, changeGroup, concernsBlocking } from "./rule-changes.js";
import { leftUnsaved } from "./rule-drafts.js";
import { hostsOf } from "./rule-exceptions.js";
import { whyRejected } from "./rule-rejections.js";
import { bullets, button, notice, table } from "./widgets.js";

/** The most that the API lists of a list's added or removed entries. */
const ENTRIES_MAX = 100_000;
/** Of each group of rules, until the user asks for more. */
const RULES_SHOWN = 100;

/** @param {string[]} lines */
export function lineDifference(lines) {
  /** @param {string} line */
  const tone = (line) => ({ "+": "good", "-": "bad" })[line[0]] ?? "muted";
  const shown = lines.filter((line, index) => index || !line.startsWith("@@"));
  return h(
    "pre",
    shown.map((line) => h(`div.${tone(line)}`, line.startsWith("@@") ? "…" : line)),
  );
}

/**
 * @param {string} title
 * @param {unknown[]} shown
 * @param {number} total
 */
const counted = (title, shown, total) =>
  h(
    "h3",
    `${title}: ${count(total)}${total > shown.length ? `, of which the first ${count(shown.length)}` : ""}`,
  );

/**
 * @param {Api.ListDifference} found
 * @param {string} address
 */
function listDifference(found, address) {
  /**
   * @param {string} title
   * @param {string[]} entries
   * @param {number} total
   */
  const part = (title, entries, total) =>
    total > 0 && [counted(title, entries, total), h("pre.short", entries.join("\n"))];
  /** @param {Api.ListDifference} shown */
  const parts = (shown) =>
    [
      bullets(shown.settings),
      part("Removed", shown.removed, shown.removed_count),
      part("Added", shown.added, shown.added_count),
    ].filter(Boolean);
  if (!parts(found).length) return h("p", "No entry or setting differs.");
  const whole = { old: found.from, new: found.to, limit: ENTRIES_MAX };
  const node = h(".stack");
  const showAll = async () => fill(node, parts(await get(`${address}/difference`, whole)));
  const isCut = found.added_count + found.removed_count > found.added.length + found.removed.length;
  fill(node, parts(found), isCut && h(".row", button("Show the rest", showAll)));
  return node;
}

/**
 * Rules that block come first, with the exceptions that let hosts through them.
 * @param {Api.RuleDifference} found
 * @param {string} address
 */
async function ruleDifference(found, address) {
  /** @type {(page: Ui.ChangePage) => Promise<Api.RuleChanges>} */
  const load = (page) => get(`${address}/changes`, { old: found.from, new: found.to, ...page });
  const { groups } = await load({ limit: RULES_SHOWN });
  /** @param {Api.RuleException} each */
  const exception = (each) => `exception to ${each.gid}:${each.sid} ${hostsOf(each)}`;
  const filters = [
    ...found.exceptions_added.map((each) => `+${exception(each)}`),
    ...found.exceptions_removed.map((each) => `-${exception(each)}`),
    ...found.filters_added.map((l) => `+${l}`),
    ...found.filters_removed.map((l) => `-${l}`),
  ];
  const parts = [
    changeCounts(groups),
    ...groups.filter(concernsBlocking).map((each) => changeGroup(each, load)),
    filters.length > 0 && [
      h("h3", "Exceptions, suppressions and thresholds"),
      lineDifference(filters),
    ],
    ...groups.filter((each) => !concernsBlocking(each)).map((each) => changeGroup(each, load)),
    found.rejected_count > 0 && [
      counted("Rejected by the engine", found.rejected, found.rejected_count),
      table(
        [
          ["SID", (rule) => rule.sid, "mono"],
          ["Rule", (rule) => [rule.message, whyRejected(rule)], "text"],
        ],
        found.rejected,
      ),
    ],
    bullets(found.data_files),
  ].filter(Boolean);
  return parts.length ? parts : h("p", "The engine's rules do not differ.");
}

/**
 * @template {Api.Difference} Found
 * @param {string} name
 * @param {string} address
 * @param {(found: Found, address: string) => Ui.Content | Promise<Ui.Content>} show
 * @returns {Ui.Stored}
 */
function stored(name, address, show) {
  /** @param {{old: number, new: number}} [versions] */
  async function read(versions) {
    /** @type {Found} */
    const found = await get(`${address}/difference`, versions);
    const shown = [await show(found, address), found.notes?.map((note) => notice(note))];
    return { found, shown };
  }
  return {
    name,
    address,
    compare: async (old, to) => (await read({ old, new: to })).shown,
    async difference(versions) {
      const { found, shown } = await read(versions);
      const title = h("p.muted", `${name}, from version ${found.from} to ${found.to}`);
      return { to: found.to, content: [title, leftUnsaved(name), shown] };
    },
  };
}

/** @param {string} name */
export const storedSet = (name) => stored(name, path`/rule-sets/${name}`, ruleDifference);

/** @param {string} name */
export const storedList = (name) => stored(name, path`/lists/${name}`, listDifference);
