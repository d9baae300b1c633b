// Reviewing, trying and applying a change, for a chain, a rule set or a list.

import { get, path, post } from "./api.js";
import { dialog, report } from "./dialogs.js";
import { lineDifference, storedList, storedSet } from "./differences.js";
import { h } from "./dom.js";
import { explainedReason, loadReasons } from "./drop-reasons.js";
import { count, endpoint, plural } from "./format.js";
import { badge, bullets, checkbox, input, notice, table } from "./widgets.js";

const EFFECTS = {
  start: "The chain will start.",
  live: "This is applied live. Connections are kept.",
  restart: "The chain must restart. No packet passes meanwhile, and open connections may break.",
};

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

/** @param {string} address The path in the API of a chain, a rule set or a list. */
export async function tryOnCapture(address) {
  await loadReasons();
  /** @type {Api.Trial | undefined} */
  const found = await dialog(
    "Try on a capture",
    [
      h(
        "p.muted",
        "The capture goes through private copies of the chain, with and without the change. Live traffic is not touched.",
      ),
      input("Capture", "file", { type: "file", required: true }, "pcap or pcapng, up to 256 MiB"),
      checkbox("Repair bad checksums, as a capture from a host has", "fix_checksums"),
    ],
    "Replay",
    (_, wait, data) => wait(post(`${address}/try`, data)),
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
export const chainWarnings = ({ warnings = [] }) =>
  warnings.map(({ location, message }) => {
    const parts = location.map((part) => (typeof part === "number" ? part + 1 : part));
    const [first, step, ...within] = parts;
    const place = first === "steps" ? `Step ${step}, ${within.join(" ")}` : parts.join(" ");
    return notice(`${place}: ${message}`);
  });

/** @param {string} name */
export async function applyChain(name) {
  const address = path`/chains/${name}`;
  /** @type {Api.Chain} */
  const chain = await get(address);
  /** @type {Api.ChainDifference} */
  const saved = await get(`${address}/difference`);
  /** @type {Api.Validation} */
  const checked = await post("/composer/validate", { yaml: chain.yaml });
  const waiting = [
    ...chain.unapplied_sets.map(storedSet),
    ...chain.unapplied_lists.map(storedList),
  ];
  const stored = await Promise.all(waiting.map((each) => each.difference()));
  const result = await dialog(
    `Apply ${name}`,
    [
      notice(EFFECTS[saved.effect], saved.effect === "restart" ? "" : "good"),
      cautions(saved),
      chainWarnings(checked),
      saved.lines.length
        ? lineDifference(saved.lines)
        : h("p.muted", "The chain's steps do not change."),
      stored.map((each) => each.content),
    ],
    "Apply",
    (_, wait) => wait(post(`${address}/apply`, { version: saved.version })),
  );
  if (result) await report(`${name} is applied`, result);
  return result;
}
