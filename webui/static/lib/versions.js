// The versions of a rule set or a list: what runs, their history, and applying or going back to one.

import { get, post, send } from "./api.js";
import { dialog, report, toldBy } from "./dialogs.js";
import { h, may } from "./dom.js";
import { time } from "./format.js";
import { badge, button, card, checkbox, empty, notice, table } from "./widgets.js";

/** @param {Api.Versioned} stored */
export function liveState({ running, version }) {
  if (!running.length) return h("span.muted", "not in use");
  return running.every((each) => each === version) ? badge("live", "good") : badge("unapplied");
}

/**
 * After a change, unless it was cancelled: redraws the page, and shows what the change has to say.
 * @param {() => unknown} redraw
 * @param {Api.Change | undefined} change
 */
export async function afterChange(redraw, change) {
  if (!change) return;
  await redraw();
  const title = change.changed ? `Saved as version ${change.version}` : "Nothing has changed";
  if (!change.changed || toldBy(change).length) await report(title, change);
}

/**
 * Shows what differs from the version that runs, and then gives the newest to live chains.
 * @param {Ui.Stored} stored
 */
export async function reviewAndApply({ name, address, difference }) {
  const { to, content } = await difference();
  /** @type {Api.Change | undefined} */
  const result = await dialog(`Apply ${name}`, content, "Apply", (_, wait) =>
    wait(post(`${address}/apply?version=${to}`)),
  );
  if (result)
    await report(
      result.applied?.length ? `${name} is applied` : `No live chain uses ${name}`,
      result,
    );
  return result;
}

/**
 * Asks for one small change, and applies it unless the user says not to.
 * @param {Ui.Stored} stored
 * @param {string} title
 * @param {Ui.Content} content
 * @param {(given: Ui.Fields) => Promise<Api.Change>} change
 */
export async function changeAndApply({ name, address }, title, content, change) {
  /** @type {Api.Versioned} */
  const { version, running } = await get(address);
  /** @type {Api.Change | undefined} */
  const result = await dialog(
    title,
    [
      content,
      running.some((each) => each !== version) &&
        notice(`Earlier changes to ${name} are waiting, and would be applied too.`),
      running.length > 0 && checkbox("Apply to live chains now", "apply", { checked: true }),
    ],
    "Confirm",
    async (given, wait) => {
      const made = await change(given);
      if (!given.apply) return made;
      /** @type {Api.Change} */
      const done = await wait(post(`${address}/apply?version=${made.version}`));
      return { ...done, notes: toldBy(made) };
    },
  );
  if (result)
    await report(result.applied?.length ? "The change is applied" : "The change is saved", result);
  return result;
}

/**
 * @param {Ui.StoredPage} context
 * @param {Api.Versioned} now
 * @param {Api.Version[]} builtIn Those that come before the stored ones.
 */
export async function historyTab({ name, address, difference, rebuild }, now, builtIn = []) {
  /** @type {{versions: Api.Version[]}} */
  const { versions } = await get(`${address}/history`);
  if (!versions.length) return card("", empty("It is as it came", "Each change makes a version."));
  /** @param {number} version It is compared with the last one before it that is still kept. */
  const show = async (version) => {
    const old = versions.find((each) => each.version < version)?.version ?? 0;
    await dialog(`Version ${version}`, (await difference({ old, new: version })).content);
  };
  /** @param {number} version */
  const rollBack = async (version) => {
    const { content } = await difference({ old: now.version, new: version });
    const result = await dialog(
      `Roll back to version ${version}`,
      content,
      "Roll back",
      (_, wait) => wait(post(`${address}/rollback`, { version })),
    );
    if (result) await report(`${name} is rolled back`, result);
    await rebuild();
  };
  return card(
    "",
    table(
      [
        [
          "Version",
          ({ version }) => [version, " ", now.running.includes(version) && badge("runs", "good")],
        ],
        ["Made", (each) => each.created && time(each.created), "optional"],
        ["By", (each) => each.author, "optional"],
        ["Change", (each) => each.note, "text"],
        [
          "",
          ({ version }, index) => [
            version > 0 && button("View", () => show(version), "quiet"),
            may("operator") && index > 0 && button("Roll back", () => rollBack(version), "quiet"),
          ],
        ],
      ],
      [...versions, ...builtIn],
    ),
  );
}

/**
 * @param {Ui.Stored} stored
 * @param {string} loss What goes with it.
 * @param {string} next The page to go to.
 */
export async function deleteStored({ name, address }, loss, next) {
  if (await dialog(`Delete ${name}`, h("p", loss), "Delete", () => send("DELETE", address)))
    location.assign(next);
}
