import { AddressFilter } from "../lib/address-filter.js";
import { fill, h, may } from "../lib/dom.js";
import { flowTable, liveChains, searchFlows } from "../lib/flows.js";
import { count, messageOf, PROTOCOL_CHOICES, plural } from "../lib/format.js";
import { PATHS } from "../lib/paths.js";
import { card, checkbox, empty, heading, isHeld, page, repeat } from "../lib/widgets.js";

const ROWS = 200;
const REFRESH_SECONDS = 3;

const [results, total] = [h(".stack"), h("p.muted", { role: "status" })];
const live = checkbox("Live", "live", { checked: true });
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
const filter = new AddressFilter({}, fields, refresh);

function nothing() {
  if (!chains.length)
    return empty(
      "No chain is up",
      "This page lists the connections that live chains carry.",
      may("operator") && h("a.button.primary", { href: "/compose" }, "Compose a chain"),
    );
  if (!location.search) return empty("No flows", "No connection is crossing a chain now.");
  return empty(
    "No live flow fits",
    "A flow that has ended, or that a firewall denied, is not here. Look for it in Events.",
    h("a.button", { href: "/flows" }, "Clear the filter"),
  );
}

async function refresh() {
  const mine = ++turn;
  const { chain, ...wanted } = filter.given();
  try {
    const before = chains.join();
    chains = await liveChains();
    if (chains.join() !== before && !filter.bar.matches(":focus-within")) filter.draw();
    const found = await searchFlows(chain ? [chain] : chains, wanted, ROWS, () => mine === turn);
    if (mine !== turn) return;
    filter.accept();
    total.textContent = found.more
      ? `These are the first ${count(ROWS)} flows that fit. Narrow the filter to see the others.`
      : plural(found.flows.length, "flow");
    fill(results, found.flows.length ? flowTable(found.flows) : nothing());
  } catch (error) {
    if (mine !== turn) return;
    fill(total);
    fill(results, filter.refuse(messageOf(error)));
  }
}

page(async () => {
  filter.draw();
  await refresh();
  const again = () => live.querySelector(":checked") && !isHeld(results) && refresh();
  setTimeout(() => repeat(REFRESH_SECONDS, again), REFRESH_SECONDS * 1000);
  return [heading("Flows", live), card("", filter.bar), card("", total, results)];
});
