// The flows that chains are tracking.

import { get, path } from "./api.js";
import { h, may } from "./dom.js";
import { count, duration, endpoint, protocol, size } from "./format.js";
import { bothSides, connectionLink, hostLinks, tracePath } from "./links.js";
import { pathName } from "./paths.js";
import { badge, table } from "./widgets.js";

export async function liveChains() {
  /** @type {Api.ChainList} */
  const { chains } = await get("/chains");
  return chains.filter((each) => each.live).map((each) => each.name);
}

/**
 * Searches these chains' whole tables, which may take several requests for each.
 * @param {string[]} chains
 * @param {Record<string, string | number>} filter
 * @param {number} limit
 * @param {() => boolean} isWanted False ends the search.
 */
export async function searchFlows(chains, filter, limit, isWanted = () => true) {
  /** @type {Api.Flow[]} */
  const flows = [];
  for (const chain of chains) {
    /** @type {number | null} */
    let cursor = 0;
    while (cursor !== null && flows.length <= limit && isWanted()) {
      const query = { ...filter, cursor, limit: limit + 1 - flows.length };
      /** @type {Api.Flows} */
      const found = await get(path`/chains/${chain}/flows`, query);
      flows.push(...found.flows);
      cursor = found.next;
    }
  }
  return { flows: flows.slice(0, limit), more: flows.length > limit };
}

/** @param {Api.Flow} flow */
export const flowState = ({ state, verdict }) => [
  state,
  verdict && [" ", badge(verdict, verdict.startsWith("block") ? "bad" : "muted")],
];

/** @param {Api.Flow} flow */
const keyOf = (flow) =>
  [flow.chain, flow.flow_id, flow.proto, endpoint(flow, "src"), endpoint(flow, "dest")].join(" ");

/**
 * @param {Api.Flow} flow
 * @param {Api.End} which
 */
const end = (flow, which) =>
  h("div", { "data-key": keyOf(flow) }, bothSides(flow, flow.translated, which));

/** @param {Api.Flow[]} flows */
export function flowTable(flows) {
  return table(
    [
      [
        "Protocol",
        (flow) => [
          protocol(flow.proto),
          h("p.compact", { "data-key": `${keyOf(flow)} compact` }, hostLinks(flow)),
          h("p.compact.muted", flowState(flow)),
        ],
        "lead",
      ],
      ["From", (flow) => end(flow, "src"), "optional"],
      ["To", (flow) => end(flow, "dest"), "optional"],
      ["State", flowState, "optional"],
      ["Path", (flow) => pathName(flow.path)],
      ["Packets", (flow) => count(flow.packets), "number"],
      ["Size", (flow) => size(flow.bytes), "number"],
      ["Idle", (flow) => duration(flow.idle), "number"],
      ["Chain", (flow) => flow.chain],
      [
        "",
        (flow) =>
          h(
            ".links",
            { "data-key": keyOf(flow) },
            connectionLink(flow),
            may("operator") && h("a", { href: tracePath(flow.chain, flow) }, "Trace"),
          ),
      ],
    ],
    flows,
  );
}
