import { AddressFilter } from "../lib/address-filter.js";
import { fill, h, may } from "../lib/dom.js";
import { flowTable, liveChains, searchFlows } from "../lib/flows.js";
import { count, PROTOCOL_CHOICES, plural, time } from "../lib/format.js";
import { PATHS } from "../lib/paths.js";
import { keepFresh, update } from "../lib/refreshing.js";
import { card, empty, heading, isHeld, notice, page } from "../lib/widgets.js";

const ROWS = 200;
const REFRESH_SECONDS = 3;
/** A search of large tables takes some seconds. */
const STALE_SECONDS = 10;

const [results, total] = [h(".stack"), h("p.muted.grow", { role: "status" })];
const age = h("p.muted");
let readAt = "";
/** @type {string[]} */
let chains = [];
let turn = 0;

/** @returns {Ui.Content} */
const fields = () => [
  filter.chain(chains),
  filter.typed("Address", "address", "10.0.0.0/8"),
  filter.typed("Port", "port", "any", false),
  filter.choice("Protocol", "proto", PROTOCOL_CHOICES),
  filter.choice("State", "state", [
    ["", "Any"],
    "opening",
    "established",
    "closed",
    "unanswered",
    "answered",
  ]),
  filter.choice("Path", "path", [
    ["", "Any"],
    ...PATHS.map(({ key, name }) => /** @type {Ui.Choice} */ ([key, name])),
  ]),
  filter.typed("Flow ID", "flow_id", "any"),
  filter.typed("Community ID", "community_id", "1:…"),
];
const filter = new AddressFilter({}, fields, () => refresh());

/** @param {boolean} isFiltered */
function nothing(isFiltered) {
  if (!chains.length)
    return empty(
      "No chain is up",
      "This page lists the flows of the chains that are up.",
      may("operator") && h("a.button.primary", { href: "/chains" }, "Start a chain"),
    );
  if (!isFiltered) return empty("No flows", "No connection is crossing a chain now.");
  return empty(
    "No flow fits",
    "A flow that has ended, or that a firewall denied, is not here. Look for it in Events.",
    filter.clearing(),
  );
}

/** @param {Ui.Content} why */
function showNone(why) {
  fill(total);
  fill(age);
  update(results, why);
}

/** @param {boolean} mayHold Whether the rows may stay as they are, since the filter is the same. */
async function refresh(mayHold = false) {
  const mine = ++turn;
  const { chain, ...wanted } = filter.given();
  try {
    const before = chains.join();
    chains = await liveChains();
    if (chains.join() !== before && !filter.bar.matches(":focus-within")) filter.draw();
    const found = await searchFlows(chain ? [chain] : chains, wanted, ROWS, () => mine === turn);
    if (mine !== turn) return;
    filter.accept();
    if (mayHold && isHeld(results))
      return fill(age, `Paused while you are on the rows. As of ${readAt}`);
    readAt = time(Date.now() / 1000);
    fill(age, `As of ${readAt}`);
    update(
      total,
      found.more
        ? `These are the first ${count(ROWS)} flows that fit. Narrow the filter to see the others.`
        : plural(found.flows.length, "flow"),
    );
    const isFiltered = Object.keys(wanted).length > 0;
    update(results, found.flows.length ? flowTable(found.flows) : nothing(isFiltered));
  } catch (error) {
    if (mine === turn) showNone(filter.refuse(error));
  }
}

page(async () => {
  filter.draw();
  await keepFresh(
    REFRESH_SECONDS,
    async () => (filter.isLive() || !turn) && refresh(true),
    (why) => showNone(notice(`The flows are not known: ${why}`)),
    STALE_SECONDS,
  );
  const summary = h(".row.flow-count", total, age);
  return [
    heading("Flows", filter.live),
    card("", filter.folded("Filter")),
    card("", summary, results),
  ];
});
