// Where a connection, a host, a list and a trace are.

import { path, withQuery } from "./api.js";
import { h } from "./dom.js";
import { address, endpoint, protocol } from "./format.js";

/**
 * @param {string} chain
 * @param {number} flowId
 */
export const connectionPath = (chain, flowId) => path`/connections/${chain}/${flowId}`;

/** @param {string} name */
export const listPath = (name) => path`/lists/${name}`;

/** @param {string} host */
export const hostPath = (host) => path`/hosts/${address(host)}`;

/**
 * One end of a record or a flow, which leads to its host.
 * @param {Api.Endpoints} ends
 * @param {Api.End} end
 */
export function hostLink(ends, end) {
  const host = ends[`${end}_ip`];
  return host && h("a.mono", { href: hostPath(host) }, endpoint(ends, end));
}

/**
 * One end, with what a NAT makes of it if that differs.
 * @param {Api.Endpoints} arrived
 * @param {Api.Endpoints | undefined} left
 * @param {Api.End} end
 */
export const bothSides = (arrived, left, end) => [
  hostLink(arrived, end),
  left &&
    endpoint(left, end) !== endpoint(arrived, end) &&
    h("p.muted", "translated to ", hostLink(left, end)),
];

/** @param {Api.Endpoints} ends */
export const hostLinks = (ends) =>
  ends.src_ip && h("span.ends", hostLink(ends, "src"), " → ", hostLink(ends, "dest"));

/**
 * Nothing for a record that has no flow.
 * @param {{chain: string, flow_id?: number}} record
 * @param {Ui.Content} text
 */
export const connectionLink = ({ chain, flow_id: id }, text = "Connection") =>
  id !== undefined && h("a", { href: connectionPath(chain, id) }, text);

/**
 * A trace of the packets between these ends.
 * @param {string} chain
 * @param {Api.ConnectionSide} ends
 */
export function tracePath(chain, ends) {
  const name = protocol(ends.proto).toLowerCase();
  const hasPorts = (name === "tcp" || name === "udp") && ends.src_port != null;
  /** @param {Api.End} end */
  const side = (end) =>
    address(ends[`${end}_ip`]) + (hasPorts ? ` port ${ends[`${end}_port`]}` : "");
  const pattern = `${hasPorts ? name : "ip"} from ${side("src")} to ${side("dest")}`;
  return withQuery("/trace", { chain, pattern });
}

/** @param {string} host */
export const traceOfHost = (host) => withQuery("/trace", { pattern: `ip from ${address(host)}` });

/**
 * A host's timeline, as it was just after a moment.
 * @param {string} host
 * @param {number} seconds Since 1970.
 */
export const hostUntil = (host, seconds) =>
  withQuery(hostPath(host), { until: new Date(Math.ceil(seconds + 1) * 1000).toISOString() });
