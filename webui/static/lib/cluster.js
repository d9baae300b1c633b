// What several pages need to know of this host's cluster.

import { get } from "./api.js";
import { ownMember } from "./dom.js";
import { notice } from "./widgets.js";

/** Of those that may have alerts. None on a host that is no member, or with no controller. */
export async function memberNames() {
  if (!ownMember) return [];
  /** @type {Promise<Api.Cluster>} */
  const known = get("/cluster");
  return known.then(
    ({ members }) => members.filter((each) => !each.is_witness).map((each) => each.name),
    () => [],
  );
}

/**
 * Whether another member has raised it, and so has its connection's records and packets.
 * @param {Api.Alert} alert
 */
export const isElsewhere = ({ member }) => Boolean(ownMember) && member !== ownMember;

/** @param {Api.Silent} [silent] */
export const silenceNotices = (silent = {}) =>
  Object.entries(silent).map(([name, why]) =>
    notice(`The alerts of ${name} are missing: ${why}`, "bad"),
  );
