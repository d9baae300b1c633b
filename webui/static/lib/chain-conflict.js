// The ways forward when someone has saved a chain while another was editing it.

import { path, post } from "./api.js";
import { dialog } from "./dialogs.js";
import { lineDifference } from "./differences.js";
import { h } from "./dom.js";
import { notice } from "./widgets.js";

/**
 * Resolves to the text with which to go on from the newest version, unless the user cancels.
 * @param {string} name
 * @param {string} yaml The draft.
 * @param {number} basedOn
 */
export async function settleConflict(name, yaml, basedOn) {
  /** @type {Api.Merge} */
  const found = await post(path`/chains/${name}/merge`, { yaml, based_on: basedOn });
  const { version, author, merged } = found;
  /**
   * @param {string} value
   * @param {string} text
   */
  const way = (value, text) =>
    h(
      "label.check",
      h("input", { type: "radio", name: "way", value, required: true, checked: value === "both" }),
      text,
    );
  return dialog(
    `${author} has saved version ${version} meanwhile`,
    [
      notice("Your changes are not saved, and nothing of them is lost."),
      h("h3", `Changed by ${author}`),
      lineDifference(found.theirs),
      h("h3", "Changed by you"),
      lineDifference(found.yours),
      !merged && h("p", "The two cannot be joined. Cancel to edit yours first, or choose one."),
      h(
        "fieldset",
        { "aria-label": "What to go on with" },
        merged && way("both", "Keep both changes"),
        way("mine", `Keep only mine. Version ${version} stays in the history`),
        way("theirs", `Discard mine, and take version ${version}`),
      ),
      h("p.muted", "You see the result before you save it."),
    ],
    "Continue",
    ({ way }) => ({
      newest: { version, yaml: found.yaml },
      yaml: { both: merged, mine: yaml }[way] ?? found.yaml,
    }),
  );
}
