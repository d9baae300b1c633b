// What a connection's page and an alert's both say of a connection.

import { liveChains, searchFlows } from "./flows.js";
import { messageOf } from "./format.js";

/**
 * Resolves to a sentence if it is not in a flow table.
 * @param {string} chain
 * @param {number} flowId
 */
export async function liveFlow(chain, flowId) {
  try {
    if (!(await liveChains()).includes(chain)) return `The chain ${chain} is not up.`;
    const { flows } = await searchFlows([chain], { flow_id: flowId }, 1);
    return flows.at(0) ?? "It is not in the flow table: it has ended, or it was never let in.";
  } catch (error) {
    return `Its state is not known: ${messageOf(error)}`;
  }
}

/**
 * Its ends as it arrived and, if a NAT changed them, as it left.
 * @param {Api.Flow | string} flow It knows them before any record is stored.
 * @param {Api.ConnectionTimeline} stored
 * @returns {Api.ConnectionSide[]}
 */
export function sidesOf(flow, stored) {
  if (typeof flow === "string") return stored.sides;
  const { src_ip, src_port, dest_ip, dest_port, proto, community_id, translated } = flow;
  const arrived = { src_ip, src_port, dest_ip, dest_port, proto, community_id };
  return translated ? [arrived, translated] : [arrived];
}
