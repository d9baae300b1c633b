// How long alerts and records are kept. Lowering that first says what it deletes.

import { ApiError, get, send } from "./api.js";
import { dialog, form } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { draft } from "./drafts.js";
import { count, plural } from "./format.js";
import { card, facts, field, notice, toast } from "./widgets.js";

/**
 * @typedef {{title: string, noun: string, address: string, about: string}} Store
 * @typedef {Api.Retention["settings"]} Limits
 */

/** @type {Store} */
export const ALERTS = {
  title: "Retention of alerts",
  noun: "alert",
  address: "/settings/alerts",
  about: "The oldest go first, with their comments.",
};

/** @type {Store} */
export const RECORDS = {
  title: "Retention of records",
  noun: "record",
  address: "/settings/events",
  about: "These are drops and protocol records.",
};

/** @param {Limits} limits */
const inWords = (limits) =>
  `${plural(limits.keep_days, "day")}, at most ${count(limits.keep_mb)} MB`;

/**
 * @param {string} noun
 * @param {Api.Loss} loss
 */
function whatGoes(noun, { alerts, records, comments, stored, is_estimate: isEstimate }) {
  const number = alerts ?? records ?? 0;
  if (!number) return h("p", `No ${noun} is deleted now. From now on, they are deleted sooner.`);
  const part = `${isEstimate ? "about " : ""}${count(number)} of ${plural(stored, noun)}`;
  const theirs = comments === undefined ? "" : `, and ${plural(comments, "comment")} on them`;
  return notice(`This deletes ${part}${theirs}. They cannot be brought back.`, "bad");
}

/**
 * Resolves to whether it was saved.
 * @param {Store} store
 * @param {Limits} before
 * @param {Limits} wanted
 */
async function change({ noun, address }, before, wanted) {
  const save = () => send("PUT", `${address}/retention`, { ...wanted, based_on: before });
  if (wanted.keep_days >= before.keep_days && wanted.keep_mb >= before.keep_mb) return save();
  /** @type {Api.Loss} */
  const loss = await get(`${address}/loss`, wanted);
  const content = [
    facts([
      ["Now", inWords(before)],
      ["New", inWords(wanted)],
    ]),
    whatGoes(noun, loss),
  ];
  const label = loss.alerts || loss.records ? "Delete and save" : "Save";
  return (
    (await dialog(`Lower the retention of ${noun}s`, content, label, async () => true)) && save()
  );
}

/** @param {Store} store */
export async function retentionCard(store) {
  const state = h(".stack");
  /** @type {Limits} */
  let saved;

  async function read() {
    /** @type {Api.Retention} */
    const { settings, bytes, totals } = await get(store.address);
    const { stored = 0, expired = 0, bytes_lost: lost = 0 } = totals;
    saved = { keep_days: settings.keep_days, keep_mb: settings.keep_mb };
    const size = count(Math.ceil(bytes / 2 ** 20));
    fill(
      state,
      h("p.muted", `Stored: ${plural(stored - expired, store.noun)}, in ${size} MB. `, store.about),
      lost > 0 &&
        notice(
          `${count(lost)} bytes of their logs were deleted before they could be stored.`,
          "bad",
        ),
    );
  }

  /**
   * @param {keyof Limits} name
   * @param {string} step
   */
  function limit(name, step) {
    const box = h("input", { name, type: "number", step, required: true });
    return { name, box, kept: draft(`${store.address} ${name}`, box, String(saved[name])) };
  }

  await read();
  const limits = [limit("keep_days", "any"), limit("keep_mb", "1")];

  /** After someone else's change, a field that this user has not touched shows theirs. */
  async function catchUp() {
    await read();
    for (const { name, box, kept } of limits) {
      if (!kept.isUnsaved()) box.value = String(saved[name]);
      kept.forget(String(saved[name]));
      box.dispatchEvent(new Event("input"));
    }
  }

  /** @type {Ui.Submit<void>} */
  const submit = async (given) => {
    const wanted = { keep_days: Number(given.keep_days), keep_mb: Number(given.keep_mb) };
    try {
      if (!(await change(store, saved, wanted))) return;
    } catch (error) {
      if (error instanceof ApiError && error.status === 409) await catchUp();
      throw error;
    }
    for (const { kept } of limits) kept.forget();
    await catchUp();
    toast(`The retention of ${store.noun}s is now ${inWords(wanted)}.`);
  };

  const fields = h(
    ".fields",
    field("Keep for days", limits[0].box),
    field("Keep at most, in MB", limits[1].box, "Their logs count too."),
  );
  return card(store.title, form([state, fields], "Save", submit));
}
