// Acknowledging alerts, reopening them, and taking either back.

import { get, post } from "./api.js";
import { dialog } from "./dialogs.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { notice, toast, undoable } from "./widgets.js";

/** As in appliance/alerts/questions.py. */
const AT_ONCE = 100_000;

/** @typedef {Record<string, string | number>} Filter */

/**
 * @param {string} undo
 * @param {() => unknown} redraw
 */
async function takeBack(undo, redraw) {
  /** @type {Api.Acknowledged} */
  const { changed, silent = {} } = await post("/alerts/acknowledge/undo", { undo });
  await redraw();
  toast(`Undone for ${plural(changed, "alert")}`);
  const names = Object.keys(silent).join(", ");
  if (names) throw new Error(`The alerts of ${names} could not be reached. Press Undo again later`);
}

/**
 * @param {{ids: number[]} | {filter: Filter}} which
 * @param {boolean} acknowledged False reopens them.
 * @param {() => unknown} redraw
 */
export async function acknowledge(which, acknowledged, redraw) {
  /** @type {Api.Acknowledged} */
  const done = await post("/alerts/acknowledge", { ...which, acknowledged });
  for (const [name, why] of Object.entries(done.silent ?? {}))
    toast(`The alerts of ${name} are unchanged: ${why}`, "bad");
  const verb = acknowledged ? "acknowledged" : "reopened";
  const text = `${plural(done.changed, "alert")} ${verb}${done.more ? ". There are more" : ""}`;
  const { undo } = done;
  if (undo) undoable(text, () => takeBack(undo, redraw));
  else if (done.changed) toast(text);
  else toast(`No alert was ${verb}. Someone may have done that already`, "");
  await redraw();
}

/**
 * Says how many alerts would change, and asks first.
 * @param {Filter} filter With the bounds of what the page shows.
 * @param {string} described The filter, in words.
 * @param {boolean} acknowledged
 * @param {() => unknown} redraw
 */
export async function askAndAcknowledge(filter, described, acknowledged, redraw) {
  const changing = { ...filter, acknowledged: String(!acknowledged) };
  /** @type {Api.Histogram} */
  const { total, partial, silent = {} } = await get("/alerts/histogram", changing);
  const [verb, state] = acknowledged ? ["Acknowledge", "new"] : ["Reopen", "acknowledged"];
  if (!total) {
    toast(`None of these alerts is ${state}`, "");
    return redraw();
  }
  const alerts = `${partial ? "at least " : ""}${plural(total, `${state} alert`)}`;
  await dialog(
    `${verb} ${alerts}`,
    [
      h("p", `They fit this filter, on any of its pages: ${described}.`),
      h(
        "p.muted",
        "Alerts that came after the page was drawn stay as they are. You can undo this.",
      ),
      (partial || total > AT_ONCE) &&
        notice(`At most the latest ${count(AT_ONCE)} of each host change at once.`),
      Object.keys(silent).map((name) =>
        notice(`The alerts of ${name} could not be counted, and may change too.`),
      ),
    ],
    verb,
    async () => {
      await acknowledge({ filter: changing }, acknowledged, redraw);
      return true;
    },
  );
}
