import { AddressFilter, chainNames } from "../lib/address-filter.js";
import { get, path, withQuery } from "../lib/api.js";
import { fill, h, may, subject } from "../lib/dom.js";
import { loadReasons } from "../lib/drop-reasons.js";
import { flowTable, liveChains, searchFlows } from "../lib/flows.js";
import { messageOf } from "../lib/format.js";
import { traceOfHost } from "../lib/links.js";
import { kindChoices, recordSearch, SEARCHED_IN_RECORDS } from "../lib/record-search.js";
import { logHint, TURN_LOG_ON } from "../lib/timeline.js";
import { card, empty, heading, isHeld, notice, page, repeat } from "../lib/widgets.js";

const FLOWS_SHOWN = 5;
const FLOW_SECONDS = 5;

/** @type {string[]} */
let chains = [];
const flows = h(".stack");

/** @returns {Ui.Content} */
const fields = () => [
  filter.span(),
  filter.choice("Kind", "event_type", kindChoices(true)),
  filter.text("a signature, domain or URL"),
  filter.chain(chains),
  filter.hint(`${SEARCHED_IN_RECORDS} An alert is found by its signature and its request.`),
];

/**
 * @param {Api.Event[]} records
 * @returns {Ui.Content}
 */
function remark(records) {
  if (records.length) return !filter.isNarrowed() && logHint(records);
  return filter.isNarrowed()
    ? empty("No record fits", TURN_LOG_ON, filter.clearing())
    : empty("Nothing is stored of this host", `It has no alert and no drop. ${TURN_LOG_ON}`);
}

const results = recordSearch(path`/hosts/${subject}`, () => filter, remark);
/** @type {AddressFilter} */
const filter = new AddressFilter({ since: "all" }, fields, results.refresh);

/** The flows stand above the timeline, which would move with them. */
const holdsStill = () => isHeld(flows) || isHeld(results.node);

async function showFlows(isFirst = false) {
  try {
    const found = await searchFlows(await liveChains(), { address: subject }, FLOWS_SHOWN);
    if (!isFirst && holdsStill()) return;
    const all = h("a", { href: withQuery("/flows", { address: subject }) }, "All its flows");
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
  await Promise.all([results.follow(), showFlows(true)]);
  const again = () => filter.state().live !== "off" && !holdsStill() && showFlows();
  setTimeout(() => repeat(FLOW_SECONDS, again), FLOW_SECONDS * 1000);
  const alerts = withQuery("/alerts", { address: subject, since: "all", acknowledged: "any" });
  return [
    heading(
      `Host ${subject}`,
      filter.live,
      h("a.button", { href: alerts }, "Its alerts"),
      h("a.button", { href: withQuery("/events", { address: subject }) }, "Search its records"),
      may("operator") && h("a.button", { href: traceOfHost(subject) }, "Trace it"),
    ),
    card("Flows that are open, or have just closed", flows),
    card("Timeline, newest first", filter.folded("Filter"), results.node),
  ];
});
