import { AddressFilter, chainNames } from "../lib/address-filter.js";
import { h } from "../lib/dom.js";
import { explanation, loadReasons, reasonNames } from "../lib/drop-reasons.js";
import { PROTOCOL_CHOICES } from "../lib/format.js";
import { kindChoices, recordSearch, SEARCHED_IN_RECORDS } from "../lib/record-search.js";
import { PROTOCOL_RECORDS, TURN_LOG_ON } from "../lib/timeline.js";
import { card, empty, heading, page } from "../lib/widgets.js";

/** @type {Record<string, string>} */
const SOURCES = {
  drop: "A chain logs its drops, unless it has `drop_log: false`.",
  firewall: "A firewall writes a record for each flow that a rule with `log` allows.",
  nat: "A nat step writes a record for each flow that it translates.",
};

const BLOCKED = "A request that a rule blocked is in its alert instead.";

/** @type {string[]} */
let chains = [];

/** @returns {Ui.Content} */
const fields = () => [
  filter.span(),
  filter.choice("Kind", "event_type", kindChoices(false)),
  filter.text("a domain, URL or hash"),
  filter.typed("Address", "address", "10.0.0.0/8"),
  filter.typed("Port", "port", "any", false),
  filter.choice("Protocol", "proto", PROTOCOL_CHOICES),
  filter.chain(chains),
  h(".break"),
  filter.choice("Drop reason", "reason", [["", "Any"], ...reasonNames()]),
  filter.typed("Step", "step", "any", false),
  filter.typed("Flow ID", "flow_id", "any"),
  filter.typed("Community ID", "community_id", "1:…"),
  filter.hint(SEARCHED_IN_RECORDS),
];

/**
 * @param {Api.Event[]} records
 * @returns {Ui.Content}
 */
function remark(records) {
  const { reason, event_type: type = reason ? "drop" : "" } = filter.given();
  const why = reason && h("div", h("h2", h("code", reason)), explanation(reason));
  if (records.length) return why;
  if (!filter.isNarrowed()) return empty("No records yet", `${SOURCES.drop} ${TURN_LOG_ON}`);
  const isLogged = !type || type.split(",").some((each) => PROTOCOL_RECORDS.includes(each));
  return [
    why,
    empty(
      "No record fits",
      isLogged ? `${TURN_LOG_ON} ${BLOCKED}` : (SOURCES[type] ?? ""),
      filter.clearing(),
    ),
  ];
}

const results = recordSearch("/events", () => filter, remark);
/** @type {AddressFilter} */
const filter = new AddressFilter({ since: "all" }, fields, results.refresh);

page(async () => {
  [chains] = await Promise.all([chainNames(), loadReasons()]);
  filter.draw();
  await results.follow();
  return [
    heading("Events", filter.live),
    card("", filter.folded("Filter")),
    card("", results.node),
  ];
});
