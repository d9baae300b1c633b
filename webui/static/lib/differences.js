// What differs between two versions of a chain, a rule set or a list.

import { get, path } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { hostsOf } from "./rule-exceptions.js";
import { whyRejected } from "./rule-rejections.js";
import { badge, bullets, notice, table } from "./widgets.js";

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
    `${title}: ${count(total)}${total > shown.length ? `, of which the first ${shown.length}` : ""}`,
  );

/** @param {Api.ListDifference} found */
function listDifference(found) {
  /**
   * @param {string} title
   * @param {string[]} entries
   * @param {number} total
   */
  const part = (title, entries, total) =>
    total > 0 && [counted(title, entries, total), h("pre.short", entries.join("\n"))];
  const parts = [
    bullets(found.settings),
    part("Added", found.added, found.added_count),
    part("Removed", found.removed, found.removed_count),
  ].filter(Boolean);
  return parts.length ? parts : h("p", "Nothing would change.");
}

/** @param {Api.RuleDifference} found */
function ruleDifference(found) {
  /**
   * @param {string} title
   * @param {Api.ChangedRule[]} rules
   * @param {number} total
   */
  const part = (title, rules, total) =>
    total > 0 && [
      counted(title, rules, total),
      table(
        [
          ["SID", (rule) => rule.sid],
          ["Rule", (rule) => [rule.message, whyRejected(rule)], "text"],
          [
            "",
            (rule) => [
              rule.was && rule.was.state !== rule.state && [badge(rule.was.state), " → "],
              badge(rule.state),
            ],
          ],
        ],
        rules,
      ),
    ];
  /** @param {Api.RuleException} each */
  const exception = (each) => `exception to ${each.gid}:${each.sid} ${hostsOf(each)}`;
  const filters = [
    ...found.exceptions_added.map((each) => `+${exception(each)}`),
    ...found.exceptions_removed.map((each) => `-${exception(each)}`),
    ...found.filters_added.map((l) => `+${l}`),
    ...found.filters_removed.map((l) => `-${l}`),
  ];
  const parts = [
    part("Added", found.added, found.added_count),
    part("Removed", found.removed, found.removed_count),
    part("Changed", found.changed, found.changed_count),
    part("Rejected by the engine", found.rejected, found.rejected_count),
    bullets(found.data_files),
    filters.length > 0 && lineDifference(filters),
  ].filter(Boolean);
  return parts.length ? parts : h("p", "The engine's rules would not change.");
}

/**
 * @template {Api.Difference} Found
 * @param {string} name
 * @param {string} address
 * @param {(found: Found) => Ui.Content} show
 * @returns {Ui.Stored}
 */
const stored = (name, address, show) => ({
  name,
  address,
  async difference(versions) {
    /** @type {Found} */
    const found = await get(`${address}/difference`, versions);
    const content = [
      h("p.muted", `${name}, from version ${found.from} to ${found.to}`),
      show(found),
      found.notes?.map((note) => notice(note)),
    ];
    return { to: found.to, content };
  },
});

/** @param {string} name */
export const storedSet = (name) => stored(name, path`/rule-sets/${name}`, ruleDifference);

/** @param {string} name */
export const storedList = (name) => stored(name, path`/lists/${name}`, listDifference);
