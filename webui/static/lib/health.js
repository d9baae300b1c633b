// Whether live chains are well, and why not.

import { get } from "./api.js";
import { h } from "./dom.js";
import { messageOf } from "./format.js";
import { badge, repeat } from "./widgets.js";

const POLL_SECONDS = 1;
/** A report that is older than this is no longer shown as true. */
const STALE_SECONDS = 4;

/** @type {Record<Api.Traffic, string>} */
const TRAFFIC = {
  passes: "Traffic still passes",
  partial: "Traffic passes only in part",
  unknown: "Traffic may not pass",
  stopped: "Traffic cannot pass",
};

/** @param {Api.MemberPath} path */
const pathBadge = ({ state, reason, role }) =>
  state === "in"
    ? badge(role === "active" ? "in the path: active" : "in the path", "good")
    : badge(`out of the path: ${reason?.replaceAll("_", " ")}`, "warn");

/** @param {Api.ChainStatus} chain */
export const stateOf = (chain) => [
  badge(chain.state),
  chain.state === "degraded" && h("strong.bad", ` ${TRAFFIC[chain.traffic]}`),
  chain.path && [" ", pathBadge(chain.path)],
];

/** @param {{problem: string, cure: string}} cause */
export const withCure = ({ problem, cure }) => (cure ? `${problem}. ${cure}` : problem);

/**
 * Follows the status of all live chains while the page is in view.
 * @param {(chains: Api.ChainStatus[]) => void} show
 * @param {(why: string) => void} lose Called when their state is no longer known.
 */
export function watchChains(show, lose) {
  return repeat(POLL_SECONDS, async () => {
    const late = setTimeout(() => lose("Tandem is slow to answer."), STALE_SECONDS * 1000);
    try {
      /** @type {Api.Status} */
      const { chains } = await get("/status");
      show(chains);
    } catch (error) {
      lose(messageOf(error));
      throw error;
    } finally {
      clearTimeout(late);
    }
  });
}
