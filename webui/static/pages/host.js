import { AddressFilter, chainNames } from "../lib/address-filter.js";
import { get, path, withQuery } from "../lib/api.js";
import { fill, h, may, subject } from "../lib/dom.js";
import { loadReasons } from "../lib/drop-reasons.js";
import { flowTable, liveChains, searchFlows } from "../lib/flows.js";
import { messageOf } from "../lib/format.js";
import { traceOfHost } from "../lib/links.js";
import { kindChoices, recordSearch } from "../lib/record-search.js";
import { logHint, TURN_LOG_ON } from "../lib/timeline.js";
import { card, empty, heading, isHeld, notice, page, repeat } from "../lib/widgets.js";

const FLOWS_SHOWN = 5;
const FLOW_SECONDS = 5;

/** @type {string[]} */
let chains = [];
const flows = h(".stack", h("p.muted", "Loading…"));

/** @returns {Ui.Content} */
const fields = () => [
  filter.span(),
  filter.choice("Kind", "event_type", kindChoices(true)),
  filter.chain(chains),
];

/**
 * @param {Api.Event[]} records
 * @returns {Ui.Content}
 */
function remark(records) {
  if (records.length) return !filter.given().event_type && logHint(records);
  return location.search
    ? empty(
        "No record fits",
        TURN_LOG_ON,
        h("a.button", { href: location.pathname }, "Clear the filter"),
      )
    : empty("Nothing is stored of this host", `It has no alert and no drop. ${TURN_LOG_ON}`);
}

const results = recordSearch(path`/hosts/${subject}`, () => filter, remark);
/** @type {AddressFilter} */
const filter = new AddressFilter({ since: "all" }, fields, results.refresh);

async function showFlows() {
  try {
    const found = await searchFlows(await liveChains(), { address: subject }, FLOWS_SHOWN);
    const all = h("a", { href: withQuery("/flows", { address: subject }) }, "All its live flows");
    fill(
      flows,
      found.flows.length ? flowTable(found.flows) : h("p.muted", "It has none."),
      found.more && h("p", all),
    );
  } catch (error) {
    fill(flows, notice(messageOf(error), "bad"));
  }
}

page(async () => {
  // This request refuses a subject that is not an address.
  [chains] = await Promise.all([
    chainNames(),
    loadReasons(),
    get(path`/hosts/${subject}`, { limit: 1 }),
  ]);
  filter.draw();
  await results.follow();
  repeat(
    FLOW_SECONDS,
    () => results.live.querySelector(":checked") && !isHeld(flows) && showFlows(),
  );
  const alerts = withQuery("/alerts", { address: subject, since: "all", acknowledged: "any" });
  return [
    heading(
      `Host ${subject}`,
      results.live,
      h("a.button", { href: alerts }, "Its alerts"),
      h("a.button", { href: withQuery("/events", { address: subject }) }, "Search its records"),
      may("operator") && h("a.button", { href: traceOfHost(subject) }, "Trace it"),
    ),
    card("Live flows", flows),
    card("Timeline, newest first", filter.bar, results.node),
  ];
});
