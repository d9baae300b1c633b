// The versions of a rule set or a list: their history, and applying or going back to one.

import { get, post, send, withQuery } from "./api.js";
import { dialog, report, toldBy } from "./dialogs.js";
import { fill, h, may } from "./dom.js";
import { listed, time } from "./format.js";
import {
  byVersion,
  inEachChain,
  reached,
  review,
  savesBetween,
  section,
  standingOf,
} from "./set-review.js";
import { badge, button, card, checkbox, empty, isHeld, notice, table } from "./widgets.js";

const LOOK_MILLISECONDS = 5000;

/** @param {Api.Versioned} stored */
export function liveState({ running, version }) {
  if (!running.length) return h("span.muted", "in no chain that is up");
  return badge(running.every((each) => each === version) ? "applied" : "not applied");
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
 * @param {Ui.Stored} stored
 * @param {Api.Standing} now
 * @returns {Promise<Api.Job<Api.Change>>}
 */
const apply = ({ address }, { version, digest }) =>
  post(withQuery(`${address}/apply`, { version, reviewed: digest }));

/**
 * Shows what differs from each chain's applied version, and then applies the newest.
 * @param {Ui.Stored} stored
 */
export async function reviewAndApply(stored) {
  const { name } = stored;
  const now = await standingOf(stored);
  if (!reached(now).length) {
    const cure = now.chains.length
      ? `Apply ${listed(now.chains.map((each) => each.chain))} under Chains.`
      : "Add it to a step of a chain, under Chains.";
    await dialog(`No chain that is up uses ${name}`, h("p", `Nothing can be applied. ${cure}`));
    return undefined;
  }
  const result = await review(
    stored,
    now,
    [`Apply ${name}`, "Apply"],
    (shown) => inEachChain(stored, shown, shown.version),
    (shown, _, wait) => wait(apply(stored, shown)),
  );
  if (result) await report(`Version ${result.version} of ${name} is applied`, result);
  return result;
}

/**
 * Asks for one small change, and applies it unless the user says not to. Nothing is applied along
 * with it that the dialog has not shown.
 * @param {Ui.Stored} stored
 * @param {string} title
 * @param {Ui.Content} content
 * @param {(given: Ui.Fields) => Promise<Api.Change>} change
 */
export async function changeAndApply(stored, title, content, change) {
  const before = await standingOf(stored);
  const chains = reached(before);
  const isWaiting = [...byVersion(before).keys()].some((each) => each !== before.version);
  /** @param {Api.Standing} standing */
  const applied = (standing) => JSON.stringify([[...byVersion(standing)], standing.elsewhere]);
  let saved = before.version;
  /** @type {Api.Change | undefined} */
  const result = await dialog(
    title,
    [
      content,
      chains.length > 0 && checkbox(`Apply to ${listed(chains)} now`, "apply", { checked: true }),
      isWaiting && [
        notice(`These earlier changes to ${stored.name} are waiting, and would be applied too.`),
        await inEachChain(stored, before, before.version),
      ],
    ],
    "Confirm",
    async (given, wait) => {
      const made = await change(given);
      if (!given.apply) return made;
      if (made.changed !== false) saved += 1;
      const now = await standingOf(stored);
      if (now.version !== saved || applied(now) !== applied(before)) {
        const why = `Someone else has changed ${stored.name} meanwhile, so yours is not applied. Review and apply both together.`;
        return { ...made, warnings: [why] };
      }
      /** @type {Api.Change} */
      const done = await wait(apply(stored, now));
      return { ...done, notes: toldBy(made) };
    },
  );
  if (result)
    await report(result.applied?.length ? "The change is applied" : "The change is saved", result);
  return result;
}

/**
 * @param {Ui.Stored} stored
 * @param {number} version
 */
async function rollBack(stored, version) {
  const { name, address } = stored;
  let applies = true;
  /** @param {Api.Standing} now */
  const show = async (now) => [
    h(
      "p",
      `This saves a copy of version ${version} as the newest. The later ones stay in the history.`,
    ),
    reached(now).length
      ? checkbox(`Apply it to ${listed(reached(now))} now`, "applies", {
          checked: applies,
          onchange: ({ target }) => (applies = target.checked),
        })
      : h("p", `No chain that is up uses ${name}, so nothing is applied.`),
    await inEachChain(stored, now, version),
    section(
      "The saved changes that it undoes",
      await savesBetween(stored, version, now.version),
      !byVersion(now).has(now.version) && (await stored.compare(now.version, version)),
    ),
  ];
  const result = await review(
    stored,
    await standingOf(stored),
    [`Roll back to version ${version}`, "Roll back"],
    show,
    ({ digest }, given, wait) =>
      wait(post(`${address}/rollback`, { version, reviewed: digest, applies: "applies" in given })),
  );
  if (!result) return;
  const outcome = result.applied?.length ? "is applied" : "is saved, and not applied";
  await report(`Rolled back: version ${result.version} of ${name} ${outcome}`, result);
}

/**
 * It follows what other users save and apply.
 * @param {Ui.StoredPage} context
 * @param {Api.Versioned} [_drawn] Unused, since the tab reads the versions itself.
 * @param {Api.Version[]} builtIn Those that come before the stored ones.
 */
export async function historyTab(context, _drawn, builtIn = []) {
  const node = h("div");
  let digest = "";
  /** @param {Api.Standing} now */
  async function draw(now) {
    /** @type {{versions: Api.Version[]}} */
    const { versions } = await get(`${context.address}/history`);
    digest = now.digest;
    const none = empty("It is as it came", "Each change makes a version.");
    fill(node, card("", versions.length ? history(context, now, [...versions, ...builtIn]) : none));
  }
  async function follow() {
    if (!node.isConnected) return clearInterval(timer);
    if (document.hidden || document.querySelector("dialog")) return;
    const now = await standingOf(context);
    if (now.digest === digest) return;
    if (isHeld(node)) markApplied(node, now);
    else await draw(now);
  }
  await draw(await standingOf(context));
  const timer = setInterval(() => follow().catch(console.error), LOOK_MILLISECONDS);
  return node;
}

/**
 * Corrects the badges, and moves no row.
 * @param {Element} within
 * @param {Api.Standing} now
 */
function markApplied(within, now) {
  for (const cell of within.querySelectorAll("[data-version]")) {
    const chains = byVersion(now).get(Number(cell.getAttribute("data-version")));
    fill(cell, chains && badge(`applied to ${listed(chains)}`, "good"));
  }
}

/**
 * @param {Ui.StoredPage} context
 * @param {Api.Standing} now
 * @param {Api.Version[]} versions Newest first.
 */
function history(context, now, versions) {
  /** @param {number} version It is compared with the last one before it that is still kept. */
  const show = async (version) => {
    const old = versions.find((each) => each.version < version)?.version ?? 0;
    await dialog(`Version ${version}`, [
      h("p.muted", `${context.name}, from version ${old} to ${version}`),
      await context.compare(old, version),
    ]);
  };
  /** @param {number} version */
  const goBack = async (version) => {
    await rollBack(context, version);
    await context.rebuild();
  };
  const node = table(
    [
      ["Version", ({ version }) => [version, " ", h("span", { "data-version": version })]],
      ["Saved", (each) => each.created && time(each.created), "optional"],
      ["By", (each) => each.author],
      ["Change", (each) => each.note, "text"],
      [
        "",
        ({ version }, index) => [
          version > 0 &&
            button("View", () => show(version), "quiet", { "data-key": `view ${version}` }),
          may("operator") &&
            index > 0 &&
            button("Roll back", () => goBack(version), "quiet", { "data-key": `back ${version}` }),
        ],
      ],
    ],
    versions,
  );
  markApplied(node, now);
  return node;
}

/**
 * @param {Ui.Stored} stored
 * @param {string} loss What goes with it.
 * @param {string} next The page to go to.
 * @param {() => void} [beforeLeaving]
 */
export async function deleteStored({ name, address }, loss, next, beforeLeaving) {
  if (!(await dialog(`Delete ${name}`, h("p", loss), "Delete", () => send("DELETE", address))))
    return;
  beforeLeaving?.();
  location.assign(next);
}
