// Shows what a version of a rule set or a list changes in each chain, and does only what it showed.

import { get, path } from "./api.js";
import { dialog } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { listed, time } from "./format.js";
import { leftUnsaved } from "./rule-drafts.js";
import { badge, notice, table } from "./widgets.js";

/**
 * @param {Ui.Stored} stored
 * @returns {Promise<Api.Standing>}
 */
export const standingOf = ({ address }) => get(`${address}/standing`);

/**
 * The chains that an apply reaches.
 * @param {Api.Standing} now
 */
export const reached = ({ chains, elsewhere }) => [
  ...chains.filter((each) => each.running.length).map((each) => each.chain),
  ...elsewhere,
];

/**
 * The chains that have each version applied.
 * @param {Api.Standing} now
 */
export function byVersion({ chains }) {
  /** @type {Map<number, string[]>} */
  const found = new Map();
  for (const { chain, running } of chains)
    for (const version of running) found.set(version, [...(found.get(version) ?? []), chain]);
  return found;
}

/**
 * @param {string} title
 * @param {Ui.Content[]} content
 */
export const section = (title, ...content) =>
  h("section.stack.compared", { "aria-label": title }, h("h3", title), content);

/**
 * What each chain would gain and lose, from the version that it has applied.
 * @param {Ui.Stored} stored
 * @param {Api.Standing} now
 * @param {number} target
 */
export async function inEachChain(stored, now, target) {
  const parts = [];
  for (const [applied, chains] of byVersion(now))
    parts.push(
      applied === target
        ? h("p", `Version ${target} is already applied to ${listed(chains)}.`)
        : section(
            `In ${listed(chains)}: from the applied version ${applied} to version ${target}`,
            await stored.compare(applied, target),
          ),
    );
  return [
    parts,
    now.elsewhere.length > 0 &&
      notice(
        `It also goes to ${listed(now.elsewhere)}, up only on other members. Open one of those members to see what changes there.`,
      ),
  ];
}

/**
 * Who has saved what after one version, up to another.
 * @param {Ui.Stored} stored
 * @param {number} after
 * @param {number} last
 */
export async function savesBetween({ address }, after, last) {
  /** @type {{versions: Api.Version[]}} */
  const { versions } = await get(`${address}/history`);
  return table(
    [
      ["Version", (each) => each.version],
      ["By", (each) => each.author],
      ["Change", (each) => each.note, "text"],
      ["Saved", (each) => each.created && time(each.created), "optional"],
    ],
    versions.filter(({ version }) => version > after && version <= last),
  );
}

/**
 * A dialog that shows how things stand. `act` gives the API `now.digest`, and is refused if they
 * have changed since. The dialog then shows them as they are, and asks again.
 * @param {Ui.Stored} stored
 * @param {Api.Standing} now
 * @param {[title: string, label: string]} words
 * @param {(now: Api.Standing) => Promise<Ui.Content>} show
 * @param {(now: Api.Standing, ...given: Parameters<Ui.Submit<unknown>>) => Promise<Api.Change>} act
 */
export async function review(stored, now, [title, label], show, act) {
  const shown = h(".stack", await show(now));
  return dialog(title, [leftUnsaved(stored.name), shown], label, async (...given) => {
    try {
      return await act(now, ...given);
    } catch (error) {
      const later = await standingOf(stored);
      if (later.digest === now.digest) throw error;
      const renewed = notice("This comparison is new: things have changed since you opened it.");
      fill(shown, renewed, await show(later));
      now = later;
      throw error;
    }
  });
}

/**
 * Each chain that uses it, with the version that it has applied.
 * @param {{version: number, chains: Api.UsingChain[]}} now
 */
export const usingChains = ({ version, chains }) =>
  chains.map(({ chain, running }, index) => {
    const isCurrent = running.every((each) => each === version);
    const state = running.length
      ? badge(`version ${running.join(" and ")} applied`, isCurrent ? "good" : "warn")
      : badge("no version applied");
    return [index > 0 && ", ", h("a", { href: path`/chains/${chain}` }, chain), " ", state];
  });
