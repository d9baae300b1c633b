// One packet's way through a chain.

import { h } from "./dom.js";
import { explainedReason } from "./drop-reasons.js";
import { capitalised, exactTime, secondsOf } from "./format.js";
import { connectionPath } from "./links.js";
import { PATHS } from "./paths.js";
import { titled } from "./schema-form.js";
import { badge, facts, prose, table } from "./widgets.js";

const TONES = {
  passed: "good",
  forwarded: "good",
  dropped: "bad",
  undecided: "warn",
  kept: "warn",
  unfinished: "warn",
  skipped: "muted",
};

/** @param {keyof typeof TONES} result */
const resultBadge = (result) => badge(result, TONES[result]);

/** @param {Api.Decision} step */
const took = ({ microseconds }) =>
  microseconds !== null && `${(microseconds / 1000).toFixed(3)} ms`;

/** @param {Api.TracedPacket} packet */
function steps(packet) {
  /** @type {Ui.Column<Api.Decision>[]} */
  const columns = [
    ["Step", (step) => `${step.step} ${titled(step.kind)}`],
    ["Result", (step) => resultBadge(step.result)],
    ["Why", (step) => (step.result === "skipped" ? prose(step.text) : step.text), "text"],
  ];
  if (!packet.described) columns.push(["Took", took, "number"]);
  return packet.steps.length > 0 && table(columns, packet.steps);
}

/** @param {Api.TracedPacket} packet */
function details({ chain, flow, flow_id: id, community_id: community, path, end }) {
  return facts([
    ["End", capitalised(end.text)],
    end.reason && ["Reason", explainedReason(end.reason, chain)],
    ["Path", PATHS.find(({ key }) => key === path)?.name],
    flow && ["Flow", capitalised(flow.text)],
    id !== null && ["Flow ID", h("a.mono", { href: connectionPath(chain, id) }, id)],
    community && ["Community ID", h("span.mono", community)],
  ]);
}

/** @param {Api.TracedPacket} packet */
export function tracedPacket(packet) {
  const clock = exactTime(secondsOf(packet.timestamp)).slice(11);
  const title = packet.described ? "Described packet" : `Packet ${packet.number} at ${clock}`;
  return h(
    "details.card",
    {
      open: packet.number === 1 || packet.end.result !== "forwarded",
      "aria-label": title,
      "data-key": title,
    },
    h(
      "summary",
      h("strong", title),
      " ",
      resultBadge(packet.end.result),
      " ",
      h("span.mono", packet.text),
    ),
    h(".stack", steps(packet), details(packet)),
  );
}
