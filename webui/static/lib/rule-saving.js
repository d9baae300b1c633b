// Saves to a rule set. Each names the version that the user saw, and fails if there is a newer one.

import { ApiError, finished, post } from "./api.js";
import { dialog, toldBy } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { savesBetween, section, standingOf } from "./set-review.js";
import { afterChange } from "./versions.js";
import { toast, undoable } from "./widgets.js";

/** @param {unknown} error */
export const isConflict = (error) => error instanceof ApiError && error.status === 409;

/**
 * What others have saved since a version.
 * @param {Ui.Stored} stored
 * @param {number} seen
 * @param {number} newest
 */
export const savedMeanwhile = async (stored, seen, newest) =>
  section(
    `Saved since version ${seen}`,
    await savesBetween(stored, seen, newest),
    await stored.compare(seen, newest),
  );

/**
 * The version that has made a save fail. Any other failure is thrown again.
 * @param {Ui.Stored} stored
 * @param {number} seen
 * @param {unknown} error
 */
async function newerVersion(stored, seen, error) {
  const newest = isConflict(error) ? (await standingOf(stored)).version : seen;
  if (newest === seen) throw error;
  return newest;
}

/**
 * A dialog that saves. After a conflict it keeps what was typed, shows what the other user has
 * saved, and saves on top of that if its button is pressed again.
 * @param {Ui.Stored} stored
 * @param {number} seen
 * @param {[title: string, label: string]} words
 * @param {Ui.Content} content
 * @param {(basedOn: {based_on: number}, given: Ui.Fields) => Promise<Api.Change>} save
 * @param {() => unknown} [renew] Brings the content up to date after a conflict.
 */
export function askAndSave(stored, seen, [title, label], content, save, renew) {
  const theirs = h(".stack", { hidden: true });
  return dialog(title, [content, theirs], label, async (given) => {
    try {
      return await save({ based_on: seen }, given);
    } catch (error) {
      const newest = await newerVersion(stored, seen, error);
      fill(theirs, await savedMeanwhile(stored, seen, newest));
      await renew?.();
      [seen, theirs.hidden] = [newest, false];
      throw new Error(
        `Nothing was saved: someone has changed ${stored.name}, as shown above. Press ${label} again to make your change as well.`,
      );
    }
  });
}

/**
 * Saves without asking, unless there is a conflict. Resolves to undefined if nothing was saved.
 * @param {Ui.RuleSetPage} context
 * @param {number} seen
 * @param {(basedOn: {based_on: number}) => Promise<Api.Change>} save
 * @param {string} [again] The button that repeats it. A change that names its line by number has
 *   none, since another line may have that number now.
 */
export async function saveNow(context, seen, save, again) {
  try {
    return await save({ based_on: seen });
  } catch (error) {
    const newest = await newerVersion(context, seen, error);
    const title = `Someone has changed ${context.name}`;
    const cure = again ? "You can make it on top of theirs." : "Close this, and make it again.";
    const content = [
      h("p", `Your change is not saved. ${cure}`),
      await savedMeanwhile(context, seen, newest),
    ];
    const change = await (again
      ? askAndSave(context, newest, [title, again], content, save)
      : dialog(title, content).then(() => undefined));
    if (!change) await context.rebuild();
    return change;
  }
}

/**
 * Redraws the tab, and says what was saved.
 * @param {Ui.RuleSetPage} context
 * @param {Api.Change | undefined} change
 * @param {string} [done] Says what a single press has done, with an offer to undo it.
 */
export async function afterSave(context, change, done) {
  await afterChange(context.rebuild, change);
  if (!change?.changed) return;
  const saved = `Saved as version ${change.version}.`;
  const undo = async () => {
    const request = { version: change.version - 1, based_on: change.version, applies: false };
    await finished(await post(`${context.address}/rollback`, request), () => {});
    await context.rebuild();
  };
  if (done) undoable(`${done} ${saved}`, undo);
  else if (!toldBy(change).length) toast(saved);
}
