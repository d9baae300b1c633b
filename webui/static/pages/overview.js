import { get, path, send, withQuery } from "../lib/api.js";
import { chart } from "../lib/charts.js";
import { diagram } from "../lib/diagram.js";
import { dialog } from "../lib/dialogs.js";
import { fill, h, may } from "../lib/dom.js";
import { dropBars } from "../lib/drop-bars.js";
import { loadReasons } from "../lib/drop-reasons.js";
import { bits, bytes, compact, count, plural, time } from "../lib/format.js";
import { stateOf, watchChains, withCure } from "../lib/health.js";
import { pathShares } from "../lib/paths.js";
import { ruleHits } from "../lib/rule-hits.js";
import { titled } from "../lib/schema-form.js";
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
  table,
} from "../lib/widgets.js";

/** @type {Ui.Choice[]} */
const SPANS = [
  [300, "Last 5 minutes"],
  [3600, "Last hour"],
  [86400, "Last day"],
];
const CHART_SECONDS = 3;
const NEARLY_FULL = 0.9;
/** @type {Record<string, string>} */
const SKIPS = {
  memory: "Out of memory",
  flows_evicted: "Open connections forgotten",
  gaps: "Gaps in streams",
  alerts_lost: "Alerts lost",
  depth: "Streams past the depth limit",
  parser_errors: "Parser errors",
};

/** @param {number[]} numbers */
const total = (numbers) => numbers.reduce((sum, each) => sum + each, 0);

/**
 * @param {Api.StepStatus} step
 * @returns {step is Api.EngineStepStatus}
 */
const runsEngine = (step) => "engine" in step;

/**
 * @param {Api.StepStatus} step
 * @returns {Ui.StepBox}
 */
function stepNode(step) {
  if (runsEngine(step)) return engineStepNode(step);
  const numbers = Object.entries(step)
    .filter(([, value]) => typeof value === "number")
    .slice(0, 3);
  const lines = step.rule_hits
    ? [
        plural(step.rule_hits.length, "rule"),
        `${compact(total(step.rule_hits))} decided by a rule`,
        `${compact(step.default_hits ?? 0)} by default`,
      ]
    : numbers.map(([name, value]) => `${compact(value)} ${name.replaceAll("_", " ")}`);
  const down = [...(step.backends ?? []), ...(step.workers ?? [])].filter(
    (each) => each.up === false,
  ).length;
  return {
    title: titled(step.kind),
    lines: [...lines, down > 0 && h("span.bad", `${down} down`)],
    tone: down ? "bad" : "good",
  };
}

/**
 * @param {Api.EngineStepStatus} step
 * @returns {Ui.StepBox}
 */
function engineStepNode(step) {
  const up = step.workers.filter((worker) => worker.up).length;
  const troubled = step.workers.filter((worker) => worker.problems?.length).length;
  const versions = step.workers.flatMap((worker) => Object.entries(worker.rules?.sets ?? {}));
  const sets = new Set(versions.map(([name, number]) => (number ? `${name} v${number}` : name)));
  return {
    title: `${titled(step.engine)} ${step.mode.toUpperCase()}`,
    tone: up === step.workers.length && !troubled ? "good" : "bad",
    lines: [
      [plural(step.rules.loaded, "rule"), ...sets].join(", "),
      `${up} of ${plural(step.workers.length, "worker")} up`,
      `${compact(step.inspected)} inspected, ${compact(step.bypassed)} bypassed`,
      step.uninspected > 0 && h("span.bad", `${count(step.uninspected)} passed uninspected`),
      step.flows_reset > 0 && `${plural(step.flows_reset, "connection")} reset`,
      troubled > 0 && h("span.bad", `${plural(troubled, "worker")} degraded`),
    ],
  };
}

/** @param {Api.Counters} chain */
function figures(chain) {
  const rates = chain.rates ?? { packets_in: 0, bytes_in: 0 };
  const bypassed = total(chain.steps.map((step) => step.bypassed ?? 0));
  const inspected = total(chain.steps.map((step) => step.inspected ?? 0));
  return h(
    ".figures",
    [
      ["Traffic", bits(rates.bytes_in * 8)],
      ["Packets a second", compact(rates.packets_in)],
      ["Active flows", compact(chain.flows.active)],
      ["Bypassed inspection", `${Math.round((100 * bypassed) / (bypassed + inspected || 1))}%`],
      ["Packets dropped", compact(total(Object.values(chain.dropped)))],
    ].map(([label, value]) => h("div", label, h("strong", value))),
  );
}

/** @param {[string, Api.MemoryPool]} entry */
function pool([name, { used, limit }]) {
  const share = limit ? `${Math.round((100 * used) / limit)}% of ${bytes(limit)}` : bytes(used);
  return h(`div.${limit && used > NEARLY_FULL * limit ? "bad" : ""}`, `${name} ${share}`);
}

/** @param {Record<string, number>} skipped */
function skips(skipped) {
  const found = Object.entries(skipped).filter(([, n]) => n);
  return found.length
    ? found.map(([reason, n]) => h("div", `${SKIPS[reason] ?? reason}: ${count(n)}`))
    : h("span.muted", "Nothing");
}

/**
 * Only the workers whose engines keep statistics.
 * @param {Api.StepStatus[]} steps
 */
function engines(steps) {
  const workers = steps
    .filter(runsEngine)
    .flatMap((step) => step.workers)
    .filter((worker) => worker.engine?.skipped);
  return (
    workers.length > 0 && [
      h("h3", "Engines"),
      table(
        [
          [
            "Worker",
            (worker) => [worker.name, " ", badge(worker.problems?.length ? "degraded" : "up")],
          ],
          ["Memory", (worker) => Object.entries(worker.engine?.memory ?? {}).map(pool)],
          ["Skipped since it started", (worker) => skips(worker.engine?.skipped ?? {})],
        ],
        workers,
      ),
    ]
  );
}

/** @param {string} name */
async function showBlocks(name) {
  const address = path`/chains/${name}/blocks`;
  const list = h("div");
  /** @param {Api.Block} block */
  const lift = (block) => async () => {
    await send("DELETE", withQuery(address, { address: block.address }));
    await draw();
  };
  async function draw() {
    /** @type {{blocks: Api.Block[]}} */
    const { blocks } = await get(address);
    fill(
      list,
      blocks.length
        ? table(
            [
              ["Address", (block) => block.address, "mono.text"],
              ["Until", (block) => time(Date.now() / 1000 + block.seconds)],
              ["", (block) => may("operator") && button("Unblock", lift(block), "quiet")],
            ],
            blocks,
          )
        : h("p.muted", "None. You can block an address from an alert."),
    );
  }
  await draw();
  await dialog(`Addresses that ${name} blocks`, list);
}

/** @param {string} name */
function chainCard(name) {
  const [state, problems, top, workers] = [
    h("span.grow.state"),
    h(".stack.problems", { role: "status" }),
    h(".stack"),
    h(".stack.engines"),
  ];
  const drops = dropBars(name);
  const packets = chart("Packets a second", "line", {
    Inspected: "blue",
    Bypassed: "accent",
    Dropped: "bad",
  });
  const traffic = chart("Traffic", "line", { Traffic: "accent" }, { unit: bits });
  const flows = chart("Active flows", "line", { Flows: "blue" });
  const node = card(
    "",
    h(
      ".row",
      h("h2", h("a", { href: path`/chains/${name}` }, name)),
      state,
      button("Blocks", () => showBlocks(name)),
      h("a.button", { href: path`/flows?chain=${name}` }, "Flows"),
      h("a.button", { href: path`/alerts?chain=${name}` }, "Alerts"),
    ),
    problems,
    top,
    h(
      ".columns",
      [traffic, packets, flows].map((each) => h(".stack", h("h3", each.title), each.node)),
    ),
    h("h3", "Drops by reason"),
    drops.node,
    workers,
  );

  let said = "";
  /**
   * Only when they change, so that a cure can be selected and copied.
   * @param {string[]} faults
   * @param {string[]} warnings
   */
  function say(faults, warnings) {
    const latest = JSON.stringify([faults, warnings]);
    if (latest === said) return;
    said = latest;
    fill(
      problems,
      faults.map((each) => notice(each, "bad")),
      warnings.map((each) => notice(each)),
    );
  }

  /** @param {string} why */
  function lose(why) {
    fill(state, badge("unknown", "warn"));
    say([], [`The chain's state is not known: ${why}`]);
  }

  /** @param {Api.ChainStatus} chain */
  function show(chain) {
    const runtime =
      chain.runtime === "vm"
        ? `guests, ${chain.accelerator === "kvm" ? "on KVM" : "emulated"}`
        : "processes";
    const restarts = total(chain.processes.map((each) => each.restarts));
    fill(
      state,
      stateOf(chain),
      h(
        "span.muted",
        ` ${runtime}`,
        chain.latency === "low" && ", low latency",
        restarts > 0 && `, ${plural(restarts, "restart")}`,
      ),
    );
    say(chain.causes.map(withCure), [
      ...(chain.bottleneck ? [`Bottleneck: ${withCure(chain.bottleneck)}`] : []),
      ...chain.port_states.flatMap((port) => port.warnings),
      ...(chain.warnings ?? []),
    ]);
    const steps = chain.steps?.map(stepNode) ?? [{ title: "No counters", lines: [], tone: "bad" }];
    const busy = Boolean(chain.rates?.packets_in) && chain.traffic !== "stopped";
    fill(
      top,
      chain.state !== "starting" && diagram(chain.ports, steps, busy, chain.port_states),
      chain.steps && [figures(chain), pathShares(chain)],
    );
    drops.show(chain.dropped ?? {});
    fill(workers, engines(chain.steps ?? []), ruleHits(chain.steps ?? []));
  }

  /** @param {string} seconds */
  async function plot(seconds) {
    /** @type {{points: Api.Rates[]}} */
    const { points } = await get(path`/chains/${name}/series`, { seconds });
    /** @param {keyof Api.Rates} key */
    const column = (key, factor = 1) => points.map((point) => (point[key] ?? 0) * factor);
    traffic.show(column("time"), column("bytes_in", 8));
    packets.show(column("time"), column("inspected"), column("bypassed"), column("dropped"));
    flows.show(column("time"), column("flows"));
  }
  return { node, show, lose, plot };
}

page(async () => {
  await loadReasons();
  const list = h(".stack");
  /** @type {Map<string, ReturnType<typeof chainCard>>} */
  const cards = new Map();
  const span = select(SPANS, { "aria-label": "Span of the charts", onchange: plot });
  /** @type {string | undefined} */
  let shown;
  /** @param {Api.ChainStatus[]} chains */
  function show(chains) {
    for (const name of cards.keys()) if (!chains.some((c) => c.name === name)) cards.delete(name);
    for (const { name } of chains) if (!cards.has(name)) cards.set(name, chainCard(name));
    const names = chains.map((chain) => chain.name).join();
    if (names !== shown) {
      shown = names;
      fill(
        list,
        chains.length
          ? chains.map((chain) => cards.get(chain.name)?.node)
          : card(
              "",
              empty(
                "No chain is up",
                "A chain puts a firewall and an IDS between two ports.",
                may("operator") && h("a.button.primary", { href: "/compose" }, "Compose a chain"),
              ),
            ),
      );
    }
    for (const chain of chains) cards.get(chain.name)?.show(chain);
  }
  async function plot() {
    await Promise.all([...cards.values()].map((each) => each.plot(span.value)));
  }
  await watchChains(show, (why) => {
    for (const each of cards.values()) each.lose(why);
  });
  await repeat(CHART_SECONDS, plot);
  return [heading("Overview", span), list];
});
