// Alerts, records, drops and packets, in one list.

import { h } from "./dom.js";
import { dropsLink, explanation } from "./drop-reasons.js";
import { endpoint, exactTime, plural, secondsOf, size } from "./format.js";
import { connectionLink, hostLink, hostLinks, listPath } from "./links.js";
import { badge, prose } from "./widgets.js";

/** @type {Record<string, string>} */
export const KINDS = {
  alert: "Alert",
  drop: "Drop",
  dns: "DNS",
  http: "HTTP",
  tls: "TLS",
  ssh: "SSH",
  fileinfo: "File",
  flow: "Flow",
  firewall: "Firewall",
  nat: "NAT",
};
export const PROTOCOL_RECORDS = ["dns", "http", "tls", "ssh", "fileinfo", "flow"];
export const TURN_LOG_ON =
  "An inspect step writes DNS, HTTP and other protocol records only if it has, for example, `log: [dns, http, tls]`.";

/** @type {Api.End[]} */
const ENDS = ["src", "dest"];
/** A longer run of packets between two records is folded. */
const RUN_MAX = 8;

/** @param {Api.Event} record */
function kind({ event_type: type, alert }) {
  if (type === "alert") return badge(KINDS.alert, alert?.action === "blocked" ? "bad" : "warn");
  return badge(Object.hasOwn(KINDS, type) ? KINDS[type] : type, type === "drop" ? "bad" : "blue");
}

/**
 * The ends that a NAT changed, as they are on its other side.
 * @param {Api.Event} record
 */
function otherSide(record) {
  const { nat, event_type: type } = record;
  if (!nat || (type !== "drop" && type !== "firewall")) return false;
  const isSame = (/** @type {Api.End} */ end) => endpoint(nat, end) === endpoint(record, end);
  return ENDS.map((end) => !isSame(end) && h("span.muted", "across the NAT ", hostLink(nat, end)));
}

/**
 * The ends of a dropped frame that is not IP.
 * @param {Api.Event} record
 */
const macs = ({ ether }) => ether && h("span.mono", `${ether.src_mac} → ${ether.dest_mac}`);

/**
 * @param {Api.Event} record
 * @param {boolean} isAlone Whether the page is about its connection alone.
 * @param {Set<string>} explained The reasons that the page has explained already. It adds its own.
 */
export function recordRow(record, isAlone, explained) {
  const { id, summary, ...eve } = record;
  const reason = record.event_type === "drop" ? String(record.drop?.reason) : "";
  const isNew = reason && !explained.has(reason);
  explained.add(reason);
  const list = String(record.drop?.line).match(/^list ([\w-]+)$/)?.[1];
  const whole = h("details", h("summary", "Record"));
  whole.addEventListener(
    "toggle",
    () => whole.append(h("pre.wrap", JSON.stringify(eve, null, 2))),
    {
      once: true,
    },
  );
  return h(
    "li",
    { "data-kind": record.event_type, "data-key": `${record.event_type} ${id}` },
    h("time.mono.muted", exactTime(secondsOf(record.timestamp))),
    h("span", kind(record)),
    h(
      ".what",
      h(
        "p.said",
        record.event_type === "alert" ? h("a", { href: `/alerts/${id}` }, summary) : summary,
      ),
      isNew && explanation(reason),
      h(
        ".about",
        hostLinks(record) || macs(record),
        !isAlone && otherSide(record),
        !isAlone && [h("span.muted", record.chain), connectionLink(record)],
        list && h("a", { href: listPath(list) }, `The list ${list}`),
        isNew && dropsLink(reason, record.chain, "Flows dropped for this reason"),
        whole,
      ),
    ),
  );
}

/** @param {Api.CapturedPacket} packet */
function packetRow({ number, time, sender, made, payload, summary }) {
  const from = made ? `made by the chain for the ${sender}` : `from the ${sender}`;
  return h(
    "li.packet.muted",
    h("time.mono", exactTime(time)),
    h("span", `Packet ${number}`),
    h(
      ".what",
      `${sender === "client" ? "→" : "←"} ${summary}, ${from}`,
      payload > 0 && `, ${size(payload)}`,
    ),
  );
}

/**
 * @param {Api.CapturedPacket[]} run
 * @param {number} before The number of the packet that is listed before these.
 */
function packetRows(run, before) {
  const rows = run.map((packet, index) => {
    const gap = packet.number - (run[index - 1]?.number ?? before) - 1;
    const note = `${plural(gap, "packet")} here are only in the download.`;
    return [
      gap > 0 && h("li.packet.muted", h("span"), h("span"), h(".what", note)),
      packetRow(packet),
    ];
  });
  if (run.length <= RUN_MAX) return rows;
  const title = `Packets ${run[0].number} to ${run[run.length - 1].number}`;
  return h("li.run", h("details", h("summary", title), h("ol.timeline", rows)));
}

/**
 * One connection, oldest first. A packet stands before the records that it caused.
 * @param {Api.Event[]} records Oldest first.
 * @param {Api.CapturedPacket[]} packets
 */
export function connectionTimeline(records, packets) {
  const explained = new Set();
  let listed = 0;
  /** @param {number} moment */
  function packetsUpTo(moment) {
    const start = listed;
    while (listed < packets.length && packets[listed].time <= moment + 1e-6) listed++;
    return packetRows(packets.slice(start, listed), packets[start - 1]?.number ?? 0);
  }
  const rows = records.map((each) => [
    packetsUpTo(secondsOf(each.timestamp)),
    recordRow(each, true, explained),
  ]);
  return h("ol.timeline", { "aria-label": "Timeline" }, rows, packetsUpTo(Infinity));
}

/**
 * Says how to get protocol records, if there is none among these.
 * @param {Api.Event[]} records
 */
export const logHint = (records) =>
  !records.some((each) => PROTOCOL_RECORDS.includes(each.event_type)) &&
  h("p.muted", prose(`There is no protocol record here. ${TURN_LOG_ON}`));
