// What a chain receives, delivers and drops: now, since it started, and over time.

import { get, path } from "./api.js";
import { gapsIn, timeChart, timeOfDay } from "./charts.js";
import { h } from "./dom.js";
import { isFault } from "./drop-reasons.js";
import { bits, compact, count, messageOf, plural, share, zone } from "./format.js";
import { deliversNothing, droppedOf } from "./health.js";
import { update } from "./refreshing.js";

/** A chain is said to deliver next to nothing if it drops so much of this many rates' packets. */
const LOSS = { rates: 4, share: 0.9, packets: 5 };
const GAPS_NAMED = 3;
const UNKNOWN = "–";

/** @param {number[]} numbers */
const total = (numbers) => numbers.reduce((sum, each) => sum + each, 0);

/** @param {number} rate */
const perSecond = (rate) => `${compact(rate >= 10 ? Math.round(rate) : rate)} packets/s`;

/**
 * @param {string} label
 * @param {string} value
 * @param {(string | false | undefined)[]} notes
 */
const figure = (label, value, notes, tone = "") =>
  h(
    `div.${tone}`,
    { role: "group", "aria-label": label },
    label,
    h("strong", value),
    notes.map((note) => note && h("p", note)),
  );

/** @param {Api.ChainStatus & Api.Counters} chain */
export function figures(chain) {
  const { rates, flows, steps } = chain;
  /** @param {number} packets */
  const ever = (packets) => `${plural(packets, "packet")} since the start`;
  const faults = Object.entries(chain.dropped).filter(([reason]) => isFault(reason));
  const [inspected, bypassed] = [
    total(steps.map((step) => step.inspected ?? 0)),
    total(steps.map((step) => step.bypassed ?? 0)),
  ];
  const delivered = chain.ports.span
    ? figure("Delivered", UNKNOWN, ["A SPAN port only receives copies"])
    : figure(
        "Delivered",
        rates?.bytes_out === undefined ? UNKNOWN : bits(rates.bytes_out * 8),
        [rates && perSecond(rates.packets_out), ever(chain.packets_out)],
        rates && deliversNothing(rates) ? "bad" : "",
      );
  return h(
    ".figures",
    figure("Received", rates ? bits(rates.bytes_in * 8) : UNKNOWN, [
      rates && perSecond(rates.packets_in),
      ever(chain.packets_in),
    ]),
    delivered,
    figure("Dropped", rates ? perSecond(droppedOf(rates)) : UNKNOWN, [
      rates &&
        `${share(Math.min(droppedOf(rates), rates.packets_in), rates.packets_in)} of those received`,
      ever(total(faults.map(([, packets]) => packets))),
    ]),
    figure("Active flows", count(flows.active), [`Room for ${count(flows.max)}`]),
    steps.some((step) => step.inspected !== undefined) &&
      figure("Bypassed the engine", share(bypassed, bypassed + inspected), [
        "Of the packets at inspect steps, since the start",
      ]),
  );
}

/**
 * Returns a function that takes each status of a chain, and says if nearly all is being dropped.
 * It looks at a few rates together, since one denied packet on a quiet link is no outage.
 */
export function lossWatch() {
  /** @type {Api.Rates[]} */
  let recent = [];
  /** @param {Api.Rates[]} rates */
  function losses(rates) {
    const dropped = total(rates.map((each) => droppedOf(each) * each.seconds));
    const delivered = total(rates.map((each) => each.packets_out * each.seconds));
    return { dropped, isHeavy: dropped >= LOSS.share * (dropped + delivered) };
  }
  return (/** @type {Api.ChainStatus} */ { name, rates, ports }) => {
    if (!rates || ports.span || !losses([rates]).isHeavy) recent = [];
    else if (rates.time !== recent.at(-1)?.time) recent = [...recent, rates].slice(-LOSS.rates);
    if (losses(recent).dropped < LOSS.packets) return null;
    return rates?.packets_out
      ? `${name} delivers almost nothing: it drops at least 9 packets in 10. The reasons are under Drops by reason.`
      : `${name} delivers nothing: it drops every packet. The reasons are under Drops by reason.`;
  };
}

/**
 * @param {Api.Rates[]} points
 * @param {{start: number, end: number}} span
 */
function gapsInWords(points, { start, end }) {
  if (!points.length) return "There is no data for this time yet.";
  const gaps = gapsIn(points, end);
  const named = gaps
    .slice(-GAPS_NAMED)
    .map(
      (gap) => `from ${timeOfDay(gap.start)} to ${gap.end === end ? "now" : timeOfDay(gap.end)}`,
    );
  if (gaps.length > GAPS_NAMED) named.unshift(`in ${gaps.length - GAPS_NAMED} earlier gaps`);
  const first = points[0].time - points[0].seconds;
  return [
    first > start + points[0].seconds && `The data starts at ${timeOfDay(first)} ${zone()}. `,
    gaps.length > 0 &&
      `No data ${named.join(", ")} (${zone()}). In a shaded gap the chain or the controller was stopped, restarting or not answering.`,
  ];
}

/** @param {string} name */
export function trafficCharts(name) {
  /** @type {ReturnType<typeof timeChart<Api.Rates>>[]} */
  const charts = [
    timeChart(
      "Bits per second",
      {
        Received: ["blue", (each) => each.bytes_in * 8],
        Delivered: ["good", (each) => each.bytes_out && each.bytes_out * 8],
      },
      bits,
    ),
    timeChart("Packets per second", {
      Received: ["blue", (each) => each.packets_in],
      Delivered: ["good", (each) => each.packets_out],
      Dropped: ["bad", droppedOf],
    }),
    timeChart("Active flows", { Flows: ["blue", (each) => each.flows] }),
    timeChart("Packets per second at inspect steps", {
      Inspected: ["blue", (each) => each.inspected],
      Bypassed: ["warn", (each) => each.bypassed],
    }),
  ];
  const [grid, caption] = [
    h(
      ".charts",
      charts.map((each) => each.node),
    ),
    h("p.muted.gaps"),
  ];
  let turn = 0;

  /**
   * @param {number} seconds
   * @param {Api.ChainStatus} chain
   */
  async function plot(seconds, chain) {
    const mine = ++turn;
    /** @type {{points: Api.Rates[]}} */
    let found;
    try {
      found = await get(path`/chains/${name}/series`, { seconds });
    } catch (error) {
      if (mine !== turn) return;
      grid.hidden = true;
      return update(caption, h("span.bad", `The charts cannot be shown: ${messageOf(error)}`));
    }
    if (mine !== turn) return;
    const end = Math.max(chain.time, found.points.at(-1)?.time ?? 0);
    const span = { start: end - seconds, end };
    grid.hidden = false;
    if (chain.steps) charts[3].node.hidden = !chain.steps.some((step) => "inspected" in step);
    for (const each of charts) each.show(span, found.points);
    update(caption, gapsInWords(found.points, span));
  }
  return { node: h(".stack", grid, caption), plot };
}
