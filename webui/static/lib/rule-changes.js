// The rules that a change affects, and what changes in each one's text.

import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { whyRejected } from "./rule-rejections.js";
import { badge, button, table } from "./widgets.js";

/** How many more rules one press fetches. */
const MORE = 500;

/** @type {Record<Api.RuleEffect, string>} */
const TITLES = {
  stops_blocking: "No longer blocking",
  starts_blocking: "Newly blocking",
  alters_blocking: "Blocking or pass rules that change",
  stops_alerting: "No longer alerting",
  starts_alerting: "Newly alerting",
  other: "Other changes",
};

/** @param {Api.ChangeGroup} group */
export const concernsBlocking = ({ effect }) => effect.endsWith("blocking");

/** @param {{gid: number, sid: number}} rule */
export const sidOf = ({ gid, sid }) => (gid === 1 ? String(sid) : `${gid}:${sid}`);

/**
 * The words of a rule's header, and then its options.
 * @param {string} text
 */
function parts(text) {
  const start = text.indexOf("(") + 1;
  return [...text.slice(0, start).split(/(?<= )/), ...text.slice(start).split(/(?<=[^\\]; )/)];
}

/**
 * Marks the parts of `own` that do not follow in the same order in `other`.
 * @param {string[]} own
 * @param {string[]} other
 * @param {"del" | "ins"} tag
 */
function marked(own, other, tag) {
  // common[i][j] is the length of the longest sequence that own[i…] and other[j…] share.
  const common = [...own, ""].map(() => new Uint16Array(other.length + 1));
  for (let i = own.length - 1; i >= 0; i--)
    for (let j = other.length - 1; j >= 0; j--)
      common[i][j] =
        own[i] === other[j]
          ? common[i + 1][j + 1] + 1
          : Math.max(common[i + 1][j], common[i][j + 1]);
  let j = 0;
  return own.map((part, i) => {
    while (j < other.length && part !== other[j] && common[i][j + 1] > common[i + 1][j]) j++;
    if (part !== other[j]) return h(tag, part);
    j++;
    return part;
  });
}

/**
 * Two texts of a rule, with what differs marked.
 * @param {[label: string, text: string]} before
 * @param {[label: string, text: string]} after
 */
export function textDifference([oldLabel, oldText], [newLabel, newText]) {
  const [was, now] = [parts(oldText), parts(newText)];
  return h(
    ".rule-texts",
    h("span.muted", oldLabel),
    h("pre.wrap", marked(was, now, "del")),
    h("span.muted", newLabel),
    h("pre.wrap", marked(now, was, "ins")),
  );
}

/** @param {Api.RuleChange} change */
function texts({ was, now }) {
  if (now?.state === "off") return h("pre.wrap", was?.text); // an off rule's action means nothing
  if (was && now && was.text !== now.text)
    return textDifference(["Old", was.text], ["New", now.text]);
  return h("pre.wrap", (now ?? was)?.text);
}

/** @param {Api.RuleChange} change */
function described(change) {
  const { was, now } = change;
  const node = h("details.rule-change", h("summary", (now ?? was)?.message || "(no message)"));
  node.addEventListener("toggle", () => node.append(texts(change)), { once: true });
  return [node, now && whyRejected(now)];
}

/** @param {Api.RuleChange} change */
function transition({ was, now }) {
  if (was?.state === now?.state) return [badge(now?.state ?? ""), " new text"];
  return [badge(was?.state ?? "absent"), " → ", badge(now?.state ?? "removed")];
}

/**
 * @param {Api.ChangeGroup} group
 * @param {(page: Ui.ChangePage) => Promise<Api.RuleChanges>} load
 */
export function changeGroup({ effect, total, rules }, load) {
  const node = h("section.stack.change-group", { "aria-label": TITLES[effect] });
  const shown = [...rules];
  async function showMore() {
    const { groups } = await load({ effect, offset: shown.length, limit: MORE });
    shown.push(...(groups[0]?.rules ?? []));
    draw();
  }
  function draw() {
    const left = total - shown.length;
    const more = left > MORE ? `${MORE} more of ${count(left)}` : `the other ${left}`;
    fill(
      node,
      h(effect === "stops_blocking" ? "h3.bad" : "h3", `${TITLES[effect]}: ${count(total)}`),
      table(
        [
          ["SID", ({ was, now }) => sidOf(now ?? was ?? { gid: 1, sid: 0 }), "mono"],
          ["Rule", described, "text"],
          ["Change", transition],
        ],
        shown,
      ),
      left > 0 && h(".row", button(`Show ${more}`, showMore, "", { "data-key": effect })),
    );
  }
  draw();
  return node;
}

/**
 * Every group's count in one place, since the later groups may lie far below.
 * @param {Api.ChangeGroup[]} groups
 */
export const changeCounts = (groups) =>
  groups.length > 1 &&
  h(
    ".row",
    groups.map((group) =>
      badge(
        `${count(group.total)} ${TITLES[group.effect].toLowerCase()}`,
        concernsBlocking(group) ? "bad" : "muted",
      ),
    ),
  );

/**
 * What a change that is not yet saved would do.
 * @param {Api.RuleChanges} found
 * @param {(page: Ui.ChangePage) => Promise<Api.RuleChanges>} load
 */
export const previewed = ({ groups }, load) =>
  groups.length
    ? [changeCounts(groups), groups.map((group) => changeGroup(group, load))]
    : h("p", "No rule would change.");
