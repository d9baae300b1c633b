// Whether chains are well, and why not.

import { get } from "./api.js";
import { h } from "./dom.js";
import { keepFresh } from "./refreshing.js";
import { badge } from "./widgets.js";

const POLL_SECONDS = 1;
/** The list of saved chains costs more, and changes less. */
const LIST_SECONDS = 5;

/**
 * One that is stopped has no `status`, and one on its first start has no `summary`.
 * @typedef {{name: string, status?: Api.ChainStatus, summary?: Api.ChainSummary}} Chain
 */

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

/** @param {Api.ChainStatus} [chain] */
export const stateOf = (chain) => [
  badge(chain?.state ?? "stopped"),
  chain?.state === "degraded" && h("strong.bad", ` ${TRAFFIC[chain.traffic]}`),
  chain?.path && [" ", pathBadge(chain.path)],
];

/**
 * The packets each second that did not end as they should.
 * @param {Api.Rates} rates
 */
export const droppedOf = ({ dropped, ended }) => Math.max(dropped - ended, 0);

/** @param {Api.Rates} rates */
export const deliversNothing = (rates) => rates.packets_out === 0 && droppedOf(rates) > 0;

/** @param {{problem: string, cure: string}} cause */
export const withCure = ({ problem, cure }) => (cure ? `${problem}. ${cure}` : problem);

/**
 * Follows all chains, in the order of their names, while the page is in view.
 * @param {(chains: Chain[]) => void} show
 * @param {(why: string) => void} lose Called when their state is no longer known.
 */
export function watchChains(show, lose) {
  /** @type {Api.ChainSummary[]} */
  let summaries = [];
  let [listed, due] = ["", 0];
  for (const type of ["tandem-change", "tandem-applied"]) addEventListener(type, () => (due = 0));

  async function refresh() {
    /** @type {Api.Status} */
    const { chains } = await get("/status");
    const states = chains.map(({ name, state }) => `${name} ${state === "starting"}`).join();
    if (states !== listed || performance.now() >= due) {
      /** @type {Api.ChainList} */
      const list = await get("/chains");
      [summaries, listed, due] = [list.chains, states, performance.now() + LIST_SECONDS * 1000];
    }
    const names = new Set([...chains, ...summaries].map(({ name }) => name));
    show(
      [...names].sort().map((name) => ({
        name,
        status: chains.find((each) => each.name === name),
        summary: summaries.find((each) => each.name === name),
      })),
    );
  }
  return keepFresh(POLL_SECONDS, refresh, lose);
}
