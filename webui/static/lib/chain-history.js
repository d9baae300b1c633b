// A chain's versions, and the way back to an earlier one.

import { get, path } from "./api.js";
import { rollBackChain } from "./changes.js";
import { dialog } from "./dialogs.js";
import { h, may } from "./dom.js";
import { time } from "./format.js";
import { badge, button, empty, table } from "./widgets.js";

/**
 * Newest first.
 * @param {string} name
 */
export async function versionsOf(name) {
  /** @type {{versions: Api.ChainVersion[]}} */
  const { versions } = await get(path`/chains/${name}/history`);
  return versions;
}

/**
 * @param {Api.ChainSummary | undefined} chain
 * @param {() => Promise<unknown>} onRollback
 */
export async function chainHistory(chain, onRollback) {
  if (!chain) return empty("No versions yet", "Each save makes one.");
  const versions = await versionsOf(chain.name);
  /** @param {Api.ChainVersion} each */
  const isApplied = (each) => chain.live && each.version === chain.applied;
  /** @param {Api.ChainVersion} each */
  const actions = (each) => {
    const { version, yaml } = each;
    const rollBack = async () =>
      (await rollBackChain(chain.name, version, versions[0].version)) && onRollback();
    return h(
      "span",
      { "data-key": `version ${version}` },
      button("View", () => dialog(`Version ${version}`, h("pre", yaml)), "quiet"),
      may("operator") &&
        each !== versions[0] &&
        button(isApplied(each) ? "Discard later versions" : "Roll back", rollBack, "quiet"),
    );
  };
  return table(
    [
      ["Version", (each) => [each.version, " ", isApplied(each) && badge("applied")]],
      ["Saved", (each) => time(each.created), "optional"],
      ["By", (each) => each.author],
      ["Last applied", (each) => (each.applied ? time(each.applied) : "Never")],
      ["Note", (each) => each.note, "text"],
      ["", actions],
    ],
    versions,
  );
}
