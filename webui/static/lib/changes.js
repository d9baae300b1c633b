// Reviewing, trying and applying a change, for a chain, a rule set or a list.

import { get, path, post } from "./api.js";
import { dialog, report } from "./dialogs.js";
import { lineDifference, storedList, storedSet } from "./differences.js";
import { h, ownMember } from "./dom.js";
import { explainedReason, loadReasons } from "./drop-reasons.js";
import { count, endpoint, plural } from "./format.js";
import { described } from "./problems.js";
import { badge, bullets, checkbox, input, notice, prose, table } from "./widgets.js";

/** @param {Api.Trial} found */
function effect(found) {
  /**
   * @param {string} title
   * @param {Api.TrialAlerts[]} rows
   */
  const part = (title, rows) =>
    rows.length > 0 && [
      h("h3", title),
      table(
        [
          ["Alerts", (row) => count(row.alerts), "number"],
          ["SID", (row) => row.sid],
          ["Rule", (row) => row.message, "text"],
          ["", (row) => badge(row.action)],
        ],
        rows,
      ),
    ];
  /** @param {string} reason */
  const flows = (reason) =>
    found.dropped_flows[reason] &&
    h(
      "details",
      h("summary", "The flows that lose most"),
      found.dropped_flows[reason].map((flow) => {
        const ends = `${flow.proto} ${endpoint(flow, "src")} → ${endpoint(flow, "dest")}`;
        return h(
          "p.mono",
          `${flow.src_ip ? ends : "No addresses"}: ${plural(flow.packets, "packet")}`,
        );
      }),
    );
  const drops = Object.entries(found.dropped);
  return [
    h(
      "p",
      `${plural(found.packets, "packet")} raised ${plural(found.alerts.after, "alert")}, where before they raised ${count(found.alerts.before)}.`,
    ),
    part("Alerts that appear", found.appear),
    part("Alerts that vanish", found.vanish),
    part("Alerts that stay", found.stay),
    drops.length
      ? table(
          [
            ["Dropped as", ([reason]) => [explainedReason(reason), flows(reason)], "text"],
            ["Before", ([, n]) => count(n.before), "number"],
            ["After", ([, n]) => count(n.after), "number"],
          ],
          drops,
        )
      : h("p.muted", "No packet is dropped."),
    found.warnings.map((line) => notice(line)),
  ];
}

/**
 * @param {string} address The path in the API of a chain, a rule set or a list.
 * @param {Record<string, string>} more Further fields of the request, such as a chain's draft.
 */
export async function tryOnCapture(address, more = {}) {
  await loadReasons();
  /** @type {Api.Trial | undefined} */
  const found = await dialog(
    "Try on a capture",
    [
      h(
        "p.muted",
        "The capture goes through private copies of the chain, with and without the change. Nothing is saved, and real traffic is not touched.",
      ),
      input("Capture", "file", { type: "file", required: true }, "pcap or pcapng, up to 256 MiB"),
      checkbox("Repair bad checksums, as a capture from a host has", "fix_checksums"),
    ],
    "Replay",
    (_, wait, data) => {
      for (const [name, value] of Object.entries(more)) data.set(name, value);
      return wait(post(`${address}/try`, data));
    },
  );
  if (found) await dialog("What would change", effect(found));
}

/**
 * Why a change needs a restart, and what to know before making it.
 * @param {Api.ChainDifference} difference
 */
export function cautions({ reasons = [], warnings = [] }) {
  return [
    reasons.length > 0 && [h("h3", "Why it must restart"), bullets(reasons)],
    warnings.map((warning) => notice(warning)),
  ];
}

/**
 * What is valid and perhaps not meant, such as a list that holds the home network.
 * @param {Api.Validation} found
 */
export const chainWarnings = ({ warnings = [] }) => warnings.map((each) => notice(described(each)));

/** @param {Api.CutConnections} cut */
function cutConnections({ checked, complete, count: ending, first }) {
  const some = `${ending ? count(ending) : "none"} of the ${plural(checked, "TCP or UDP connection")}`;
  const which = complete ? "open now" : "that could be checked";
  return [
    h(`p.${ending ? "bad" : ""}`, `Firewall rules and block lists would end ${some} ${which}.`),
    ending > 0 &&
      table(
        [
          [
            "Connection",
            (row) => `${row.proto} ${endpoint(row, "src")} → ${endpoint(row, "dest")}`,
          ],
          ["Ended by", (row) => `Step ${row.step}, ${row.cause}`, "text"],
        ],
        first,
      ),
    ending > first.length && h("p.muted", `These are the first ${first.length}.`),
  ];
}

/**
 * The review is made on this host, but a change goes to every member.
 * @param {string} name
 */
async function otherMembers(name) {
  if (!ownMember) return null;
  /** @type {Api.Cluster} */
  const { members } = await get("/cluster");
  const others = members.filter(
    ({ is_self, chains }) => !is_self && chains.some((c) => c.name === name && c.is_clustered),
  );
  return (
    others.length > 0 &&
    notice(
      `This chain is up on ${others.map((each) => each.name).join(", ")}, and a change to a cluster's chain goes to every member. What follows describes this host alone.`,
    )
  );
}

/**
 * What a change does to the traffic.
 * @param {Api.ChainDifference} difference
 */
function consequences({ effect, risks, cut }) {
  if (effect === "start") return notice("The chain is stopped. This starts it.", "good");
  const how =
    effect === "restart"
      ? "The chain must restart. No packet passes meanwhile, so connections that cannot wait end."
      : "The chain stays up.";
  if (!risks.length)
    return effect === "restart" ? notice(how) : notice(`${how} Connections are kept.`, "good");
  return [
    notice(`${how} This change can end open connections.`),
    h(
      "ul",
      risks.map((line) => h("li", prose(line))),
    ),
    cut && cutConnections(cut),
  ];
}

/**
 * The very versions of its rule sets and lists that the change gives the chain.
 * @param {Api.SetVersions} set
 */
async function setChange({ name, is_list: isList, old, new: next }) {
  if (old === next) return null;
  if (!old)
    return h("p", `It gets version ${next} of the ${isList ? "list" : "rule set"} ${name}.`);
  const stored = (isList ? storedList : storedSet)(name);
  return (await stored.difference({ old, new: next })).content;
}

/**
 * A change's difference, and all that a dialog shows of it.
 * @param {string} name
 * @param {import("./api.js").Query} query
 */
async function reviewOf(name, query = {}) {
  const address = path`/chains/${name}`;
  /** @type {Api.ChainDifference} */
  const difference = await get(`${address}/difference`, query);
  /** @type {{versions: Api.ChainVersion[]}} */
  const { versions } = await get(`${address}/history`);
  const yaml = versions.find((each) => each.version === difference.version)?.yaml ?? "";
  /** @type {Api.Validation} */
  const checked = await post("/composer/validate", { yaml });
  const steps = difference.lines.length
    ? lineDifference(difference.lines)
    : h("p.muted", "The chain's steps and settings do not change.");
  const content = [
    await otherMembers(name),
    consequences(difference),
    cautions(difference),
    chainWarnings(checked),
    h("h3", `Version ${difference.version}, saved by ${difference.author}`),
    difference.effect === "start" ? h("pre", yaml) : steps,
    await Promise.all(difference.sets.map(setChange)),
  ];
  return { ...difference, address, content };
}

/**
 * Applies the newest version, exactly as the dialog shows it. Resolves to undefined if cancelled.
 * @param {string} name
 * @returns {Promise<Api.Outcome | undefined>}
 */
export async function reviewChain(name) {
  const { address, content, effect, version, review } = await reviewOf(name);
  const verb = effect === "start" ? "Start" : "Apply";
  /** @type {Api.Outcome | undefined} */
  const result = await dialog(`${verb} ${name}`, content, verb, (_, wait) =>
    wait(post(`${address}/apply`, { version, reviewed: review })),
  );
  if (result) await report(`Version ${version} of ${name} is applied`, result);
  return result;
}

/**
 * The same, unless the page cancels `tandem-before-apply` to deal with an unsaved draft first.
 * @param {string} name
 */
export async function applyChain(name) {
  const event = new CustomEvent("tandem-before-apply", { cancelable: true, detail: { name } });
  return dispatchEvent(event) ? reviewChain(name) : undefined;
}

/**
 * @param {string} name
 * @param {number} version
 * @param {number} newest The newest version that the user has seen.
 */
export async function rollBackChain(name, version, newest) {
  const { address, content, review } = await reviewOf(name, { version, rollback: "true" });
  const note =
    "It is saved as the newest version, and applied. Rule sets and lists stay as they are.";
  /** @type {Api.Outcome | undefined} */
  const result = await dialog(
    `Roll back to version ${version}`,
    [h("p.muted", note), content],
    "Roll back",
    (_, wait) => wait(post(`${address}/rollback`, { version, based_on: newest, reviewed: review })),
  );
  if (result) await report(`${name} is rolled back to version ${version}`, result);
  return result;
}
