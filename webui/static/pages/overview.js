import { path, withQuery } from "../lib/api.js";
import { showBlocks } from "../lib/blocked-addresses.js";
import { diagram } from "../lib/diagram.js";
import { fill, h, may } from "../lib/dom.js";
import { dropBars } from "../lib/drop-bars.js";
import { loadReasons } from "../lib/drop-reasons.js";
import { count, plural } from "../lib/format.js";
import { stateOf, watchChains, withCure } from "../lib/health.js";
import { pathShares } from "../lib/paths.js";
import { update } from "../lib/refreshing.js";
import { ruleHits } from "../lib/rule-hits.js";
import { startOrStop } from "../lib/start-stop.js";
import { engineTable, stepBox } from "../lib/step-status.js";
import { figures, lossWatch, trafficCharts } from "../lib/traffic.js";
import {
  badge,
  button,
  card,
  empty,
  heading,
  notice,
  page,
  repeat,
  select,
} from "../lib/widgets.js";

/** @type {[number, string][]} */
const SPANS = [
  [300, "Last 5 minutes"],
  [3600, "Last hour"],
  [86400, "Last day"],
];
const CHART_SECONDS = 3;

const asked = new URLSearchParams(location.search).get("seconds");
const span = select(SPANS, {
  "aria-label": "Span of the charts",
  value: SPANS.find(([seconds]) => String(seconds) === asked)?.[0],
  onchange() {
    const seconds = span.selectedIndex ? span.value : "";
    history.replaceState(null, "", withQuery("/", { seconds }));
    return plot();
  },
});

/** @param {Api.ChainStatus} chain */
function about({ runtime, accelerator, latency, processes }) {
  const restarts = processes.reduce((sum, each) => sum + each.restarts, 0);
  const guests = accelerator === "kvm" ? "guests on KVM" : "emulated guests";
  return [
    ` in ${runtime === "vm" ? guests : "processes of this host"}`,
    latency === "low" && ", low latency",
    restarts > 0 && `, ${plural(restarts, "restart")}`,
  ];
}

/** @param {Api.ChainStatus} chain */
const warningsOf = (chain) => [
  ...(chain.bottleneck ? [`Bottleneck: ${withCure(chain.bottleneck)}`] : []),
  ...chain.port_states.flatMap((port) => port.warnings),
  ...(chain.warnings ?? []),
];

/** @param {Api.ChainStatus} chain */
function picture(chain) {
  const { rates, ports } = chain;
  const steps = chain.steps?.map(stepBox) ?? [{ title: "No counters", lines: [], tone: "bad" }];
  const moves = Boolean(ports.span ? rates?.packets_in : rates?.packets_out);
  return diagram(ports, steps, moves && chain.traffic !== "stopped", chain.port_states);
}

/** @param {string} name */
function chainCard(name) {
  const [state, problems] = [h("span.grow.state"), h(".stack.problems", { role: "status" })];
  const [steps, numbers, paths] = [h("div"), h("div"), h("div")];
  const [engines, rules] = [h(".stack.engines"), h(".stack.rule-hits")];
  const [drops, charts, action] = [dropBars(name), trafficCharts(name), startOrStop(name)];
  const blocks = button("Blocked addresses", () => showBlocks(name));
  const flows = h("a.button", { href: path`/flows?chain=${name}` }, "Flows");
  const counted = h(
    ".stack",
    paths,
    h("h3", "Drops by reason, since the start"),
    drops.node,
    engines,
    rules,
  );
  const body = h(".stack", numbers, steps, charts.node, counted);
  const node = h(
    "section.card.stack.chain",
    { "aria-label": `Chain ${name}`, "data-key": name },
    h(
      ".row",
      h("h2", h("a", { href: path`/chains/${name}` }, name)),
      state,
      h(
        ".row",
        blocks,
        flows,
        h("a.button", { href: path`/alerts?chain=${name}` }, "Alerts"),
        action.node,
      ),
    ),
    problems,
    body,
  );
  const lossOf = lossWatch();
  /** @type {Api.ChainStatus | undefined} */
  let latest;

  const plot = () => latest && latest.state !== "starting" && charts.plot(+span.value, latest);

  /** @param {string} why */
  function lose(why) {
    latest = undefined;
    body.hidden = true;
    action.show(null);
    update(state, badge("unknown", "warn"));
    update(problems, notice(`The chain's state is not known, so it shows no figures: ${why}`));
  }

  /** @param {Api.ChainStatus} [chain] None if it is stopped. */
  function show(chain) {
    const wasHidden = body.hidden;
    latest = chain;
    body.hidden = blocks.hidden = flows.hidden = !chain || chain.state === "starting";
    action.show(Boolean(chain));
    const loss = chain && lossOf(chain);
    update(
      state,
      stateOf(chain),
      h("span.muted", chain ? about(chain) : " It carries no traffic."),
    );
    update(
      problems,
      chain?.causes.map((each) => notice(withCure(each), "bad")),
      loss && notice(loss, "bad"),
      chain && warningsOf(chain).map((each) => notice(each)),
    );
    if (!chain) return;
    const blocked = chain.addresses_blocked;
    update(blocks, "Blocked addresses", blocked ? ` (${count(blocked)})` : "");
    update(steps, picture(chain));
    numbers.hidden = counted.hidden = !chain.steps;
    if (wasHidden) plot();
    if (!chain.steps) return;
    update(numbers, figures(chain));
    update(paths, pathShares(chain));
    drops.show(chain.dropped);
    update(engines, engineTable(chain.steps));
    update(rules, ruleHits(chain.steps, rules));
  }
  return { node, show, lose, plot };
}

const list = h(".stack");
/** @type {Map<string, ReturnType<typeof chainCard>>} */
const cards = new Map();

const nothing = () =>
  card(
    "",
    empty(
      "No chain is up",
      "A chain puts a firewall and an IDS between two ports.",
      may("operator") && h("a.button.primary", { href: "/compose" }, "Compose a chain"),
    ),
  );

/**
 * Those that are up when the page opens come first. After that no card changes its place.
 * @param {import("../lib/health.js").Chain[]} chains
 */
function show(chains) {
  for (const name of cards.keys()) if (!chains.some((c) => c.name === name)) cards.delete(name);
  for (const { name, status } of chains.toSorted((a, b) => Number(!a.status) - Number(!b.status))) {
    if (!cards.has(name)) cards.set(name, chainCard(name));
    cards.get(name)?.show(status);
  }
  const nodes = [...cards.values()].map((each) => each.node);
  span.hidden = !chains.some((chain) => chain.status);
  if (!nodes.length) update(list, nothing());
  else if (nodes.length !== list.children.length || nodes.some((each) => !list.contains(each)))
    fill(list, nodes);
}

/** @param {string} why */
function lose(why) {
  for (const each of cards.values()) each.lose(why);
  if (!cards.size) update(list, notice(`The chains' state is not known: ${why}`));
}

const plot = () => Promise.all([...cards.values()].map((each) => each.plot()));

page(async () => {
  await loadReasons();
  await watchChains(show, lose);
  await repeat(CHART_SECONDS, plot);
  return [heading("Overview", span), list];
});
