import { get, path } from "../lib/api.js";
import { captureOf, captureOffer } from "../lib/capture.js";
import { liveFlow, sidesOf } from "../lib/connection.js";
import { fill, h, may, subject } from "../lib/dom.js";
import { loadReasons } from "../lib/drop-reasons.js";
import { flowState } from "../lib/flows.js";
import { duration, endpoint, messageOf, plural, protocol, secondsOf, size } from "../lib/format.js";
import { bothSides, connectionPath, hostUntil, tracePath } from "../lib/links.js";
import { PATHS } from "../lib/paths.js";
import { connectionTimeline, logHint, TURN_LOG_ON } from "../lib/timeline.js";
import { button, card, empty, facts, isHeld, notice, page, repeat } from "../lib/widgets.js";

const PAGE_RECORDS = 200;
const REFRESH_SECONDS = 3;
/** The capture is read from disk, so only for so many refreshes after the last change. */
const SETTLING = 3;

const [chain, flowId] = [subject.split("/")[0], Number(subject.split("/")[1])];
const address = connectionPath(chain, flowId);
const [title, ends, now, captured, timeline] = [
  h(".row"),
  h(".stack"),
  h(".stack"),
  h(".stack"),
  h(".stack"),
];

/** @type {Map<HTMLElement, string>} */
const shown = new Map();
/** @type {Api.CapturedConnection | string} */
let capture = "";
let pages = 1;
let shownPages = 0;
let unchanged = 0;
let activity = "";

/**
 * Draws a part of the page again only if what it shows has changed.
 * @param {HTMLElement} node
 * @param {unknown} values
 * @param {() => Ui.Content} draw
 */
function update(node, values, draw) {
  const latest = JSON.stringify(values);
  if (shown.get(node) === latest) return;
  shown.set(node, latest);
  fill(node, draw());
}

async function stored() {
  /** @type {Api.ConnectionTimeline} */
  const found = await get(address, { limit: PAGE_RECORDS });
  for (let number = 1; number < pages && found.next; number++) {
    /** @type {Api.EventPage} */
    const older = await get(address, { limit: PAGE_RECORDS, before: found.next });
    found.events.push(...older.events);
    found.next = older.next;
  }
  return found;
}

/**
 * @param {Api.ConnectionSide[]} sides
 * @param {number | undefined} moment That of its first record.
 */
function endFacts([arrived, left], moment) {
  /** @param {Api.ConnectionSide} [side] */
  const community = (side) => side?.community_id && h("code", side.community_id);
  const client = arrived?.src_ip;
  return [
    facts([
      ["Chain", h("a", { href: path`/chains/${chain}` }, chain)],
      Boolean(client) && ["Client", bothSides(arrived, left, "src")],
      Boolean(client) && ["Server", bothSides(arrived, left, "dest")],
      ["Flow ID", h("code", flowId)],
      Boolean(arrived?.community_id) && ["Community ID", community(arrived)],
      Boolean(left?.community_id) && ["After the NAT", community(left)],
    ]),
    client &&
      moment &&
      h("p", h("a", { href: hostUntil(client, moment) }, "What the client did before")),
  ];
}

/** @param {Api.Flow | string} flow */
function liveFacts(flow) {
  if (typeof flow === "string") return h("p.muted", flow);
  const taken = PATHS.find((each) => each.key === flow.path);
  return facts([
    ["State", flowState(flow)],
    taken ? ["Path", `${taken.name}: ${taken.about}`] : null,
    ["Carried", `${plural(flow.packets, "packet")}, ${size(flow.bytes)}`],
    ["Age", `${duration(flow.age)}, idle for ${duration(flow.idle)}`],
    flow.marks ? ["Marks", flow.marks.join(", ")] : null,
  ]);
}

/**
 * @param {Api.EventPage} found
 * @param {Api.CapturedPacket[]} packets
 */
function history({ events, next }, packets) {
  if (!events.length && !packets.length)
    return empty(
      "Nothing is stored of this connection",
      `It has no alert and no drop, or they have expired. ${TURN_LOG_ON}`,
    );
  const earlier = () => {
    pages++;
    return refresh();
  };
  return [
    next && h("div", button("Show earlier records", earlier)),
    connectionTimeline(events.toReversed(), packets),
    logHint(events),
  ];
}

async function refresh() {
  const [found, flow] = await Promise.all([stored(), liveFlow(chain, flowId)]);
  const isLive = typeof flow !== "string";
  const latest = JSON.stringify([found.events[0]?.id, isLive && flow.packets]);
  unchanged = latest === activity ? unchanged + 1 : 0;
  activity = latest;
  if (unchanged < SETTLING || typeof capture === "string") capture = await captureOf(chain, flowId);

  const sides = sidesOf(flow, found);
  const [first] = sides;
  const oldest = found.events.at(-1);
  const moment = oldest && secondsOf(oldest.timestamp);
  const packets = typeof capture === "string" ? [] : capture.listed;
  // The cards stand above the timeline, which would move with them.
  if (pages === shownPages && isHeld(timeline)) return;
  update(title, first ?? null, () => [
    h(
      "h1.grow",
      first?.src_ip
        ? `${protocol(first.proto)} ${endpoint(first, "src")} → ${endpoint(first, "dest")}`
        : `Connection ${flowId}`,
    ),
    may("operator") &&
      first?.src_ip &&
      h("a.button", { href: tracePath(chain, first) }, "Trace it"),
  ]);
  update(ends, [sides, moment], () => endFacts(sides, moment));
  update(now, flow, () => liveFacts(flow));
  update(captured, capture, () => captureOffer(chain, flowId, capture));
  update(timeline, [found, packets], () => history(found, packets));
  shownPages = pages;
}

page(async () => {
  await loadReasons();
  await refresh();
  const again = () =>
    refresh().catch((error) => update(now, "failed", () => notice(messageOf(error), "bad")));
  setTimeout(() => repeat(REFRESH_SECONDS, again), REFRESH_SECONDS * 1000);
  return [
    title,
    h(".columns", card("Connection", ends), card("Now", now), card("Capture", captured)),
    card("Timeline", timeline),
  ];
});
