// A page of records that follows a filter in the address bar.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { messageOf } from "./format.js";
import { KINDS, PROTOCOL_RECORDS, recordRow } from "./timeline.js";
import { checkbox, isHeld, repeat } from "./widgets.js";

const REFRESH_SECONDS = 2;

/**
 * @param {boolean} withAlerts
 * @returns {Ui.Choice[]}
 */
export const kindChoices = (withAlerts) => [
  ["", "Any"],
  [PROTOCOL_RECORDS.join(), "Protocol records"],
  ...Object.entries(KINDS).filter(([type]) => withAlerts || type !== "alert"),
];

/**
 * @param {string} address The records' path in the API.
 * @param {() => import("./address-filter.js").AddressFilter} filterOf
 * @param {(records: Api.Event[]) => Ui.Content} remark Stands above the records, or in their place.
 */
export function recordSearch(address, filterOf, remark) {
  const node = h(".stack");
  const live = checkbox("Live", "live", { checked: true });
  let turn = 0;
  let shown = "";

  /** @param {Api.EventPage} found */
  function draw({ events, next }) {
    const filter = filterOf();
    const { before, reason } = filter.given();
    const explained = new Set([reason]);
    fill(
      node,
      remark(events),
      events.length > 0 &&
        h(
          "ol.timeline",
          { "aria-label": "Timeline" },
          events.map((each) => recordRow(each, false, explained)),
        ),
      (next || before) &&
        h(
          ".row",
          h("span.grow"),
          before && h("a.button", { href: filter.address({}) }, "Newest"),
          next && h("a.button", { href: filter.address({ before: next }) }, "Older"),
        ),
    );
  }

  async function refresh() {
    const [mine, filter] = [++turn, filterOf()];
    const wanted = filter.given();
    /** @type {Api.EventPage | string} */
    const found = await get(address, wanted).catch(messageOf);
    const latest = JSON.stringify([found, wanted]);
    if (mine !== turn || latest === shown) return;
    shown = latest;
    if (typeof found === "string") return fill(node, filter.refuse(found));
    filter.accept();
    draw(found);
  }

  async function follow() {
    await refresh();
    const again = () => live.querySelector(":checked") && !isHeld(node) && refresh();
    setTimeout(() => repeat(REFRESH_SECONDS, again), REFRESH_SECONDS * 1000);
  }
  return { node, live, refresh, follow };
}
