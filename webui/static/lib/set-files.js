// A rule set or a list as a YAML file, which can be kept in git and loaded again.

import { get, post } from "./api.js";
import { dialog, report, toldBy } from "./dialogs.js";
import { lineDifference } from "./differences.js";
import { download, h, may } from "./dom.js";
import { count } from "./format.js";
import { savedOnly } from "./sources.js";
import { button, card, checkbox, input, notice } from "./widgets.js";

/**
 * Shows what a file would change, and then loads it. Resolves to the name, if it did.
 * @param {(given: Ui.Fields) => Ui.Stored} target
 * @param {Ui.Content[]} fields Those that `target` needs.
 */
async function load(target, ...fields) {
  const trial = await dialog(
    "Load a file",
    [
      fields,
      input(
        "File",
        "file",
        { type: "file", required: true },
        "YAML, as downloaded here or exported.",
      ),
      checkbox("Accept a source that has lost over half its size", "force", { value: "true" }),
    ],
    "Compare",
    async (given, wait, data) => {
      const stored = target(given);
      data.delete("name");
      data.set("dry_run", "true");
      /** @type {Api.Loading} */
      const found = await wait(post(`${stored.address}/file`, data));
      return { stored, data, found };
    },
  );
  if (!trial) return;
  const { stored, data, found } = trial;
  const isMeantNew = fields.length > 0;
  data.delete("dry_run");
  data.set("based_on", String(found.based_on));
  /** @type {Api.Loading | undefined} */
  const done = await dialog(
    `Make ${stored.name} equal to the file`,
    [
      isMeantNew &&
        found.based_on > 0 &&
        notice(
          `There is already one named ${stored.name}. The file replaces its sources and choices.`,
        ),
      found.difference.length
        ? lineDifference(found.difference)
        : h("p", "It is equal to the file already."),
      found.added + found.removed + found.modified > 0 &&
        h(
          "p",
          `It adds ${count(found.added)}, removes ${count(found.removed)} and changes ${count(found.modified)} of its rules or entries.`,
        ),
      toldBy(found).map((note) => notice(note)),
      savedOnly(),
    ],
    "Load",
    (_, wait) => wait(post(`${stored.address}/file`, data)),
  );
  if (done?.change)
    await report(`${stored.name} is at version ${done.change.version}`, done.change);
  return done && stored.name;
}

/**
 * Makes a new one from a file, and goes to its page.
 * @param {(name: string) => Ui.Stored} stored
 * @param {(name: string) => string} pageOf
 */
export const loadButton = (stored, pageOf) =>
  may("admin") &&
  button("Load from YAML", async () => {
    const name = await load(
      (given) => stored(given.name),
      input("Name", "name", { required: true }),
    );
    if (name) location.assign(pageOf(name));
  });

/** @param {Ui.StoredPage} context */
export async function fileTab(context) {
  /** @type {{yaml: string, warnings: string[]}} */
  const { yaml, warnings } = await get(`${context.address}/file`);
  return card(
    "",
    h(
      "p.muted",
      "Its sources and all that you have chosen, without credentials. Keep it in git, and load it here or on another host.",
    ),
    warnings.map((warning) => notice(warning)),
    h("pre", yaml),
    h(
      ".row",
      button("Download", () => download(`${context.name}.yaml`, yaml)),
      may("admin") &&
        button("Load a file", async () => (await load(() => context)) && context.rebuild()),
    ),
  );
}
