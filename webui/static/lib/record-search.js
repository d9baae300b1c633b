// A page of records that follows a filter in the address bar.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { KINDS, PROTOCOL_RECORDS, recordRow } from "./timeline.js";
import { isHeld, repeat } from "./widgets.js";

const REFRESH_SECONDS = 2;

/** What appliance/events/terms.py indexes. */
export const SEARCHED_IN_RECORDS =
  "Text finds whole words in any order: of a DNS name or answer, URL, host name, user agent, " +
  "referrer, TLS server name or certificate, SSH version, file name or hash, or of the firewall " +
  "rule or list that decided. Put a phrase in quotes.";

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
  let turn = 0;
  let pending = 0;
  let shown = "";

  /** @param {Api.EventPage} found */
  function draw({ events, next }) {
    const filter = filterOf();
    const { reason } = filter.given();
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
      filter.pager(next, node),
    );
  }

  /** @returns {Promise<Api.EventPage>} */
  const load = async () => get(address, filterOf().checked());

  async function refresh(isLive = false) {
    const [mine, filter] = [++turn, filterOf()];
    pending++;
    const found = await load().catch((error) => ({ error }));
    pending--;
    if (mine !== turn || (isLive && isHeld(node))) return;
    if ("error" in found) {
      shown = "";
      return fill(node, filter.refuse(found.error));
    }
    filter.accept();
    const latest = JSON.stringify([found, location.search]);
    if (latest !== shown) draw(found);
    shown = latest;
  }

  async function follow() {
    await refresh();
    const again = () => filterOf().isLive() && !pending && !isHeld(node) && refresh(true);
    setTimeout(() => repeat(REFRESH_SECONDS, again), REFRESH_SECONDS * 1000);
  }
  return { node, refresh, follow };
}
