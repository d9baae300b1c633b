// What the steps and engines of a chain that is up have done since it started.

import { h } from "./dom.js";
import { bytes, compact, count, plural } from "./format.js";
import { titled } from "./schema-form.js";
import { badge, table } from "./widgets.js";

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

/**
 * The counters to show of whichever step has them, with their words. A step that has none of these
 * shows its first few by their own names.
 * @type {Record<string, string>}
 */
const COUNTERS = {
  networks: "networks listed",
  bindings: "bindings",
  outbound: "packets outbound",
  inbound: "packets inbound",
  flows: "flows seen",
  flows_marked: "flows marked",
  passed: "packets passed",
  delayed: "packets delayed",
  dropped: "packets dropped",
  sent: "packets sent",
  missed: "packets missed",
};

/** @param {number[]} numbers */
const total = (numbers) => numbers.reduce((sum, each) => sum + each, 0);

/**
 * @param {Api.StepStatus} step
 * @returns {step is Api.EngineStepStatus}
 */
export const hasEngine = (step) => "engine" in step;

/** @param {Api.StepStatus} step */
function counters(step) {
  if (step.rule_hits)
    return [
      plural(step.rule_hits.length, "rule"),
      `${compact(total(step.rule_hits))} decided by a rule`,
      `${compact(step.default_hits ?? 0)} by the default`,
    ];
  if (step.backends) {
    const up = step.backends.filter((each) => each.up).length;
    return [
      `${up} of ${plural(step.backends.length, "back end")} up`,
      plural(total(step.backends.map((each) => each.active)), "active connection"),
    ];
  }
  const numbers = Object.entries(step).filter(([, value]) => typeof value === "number");
  const known = numbers.filter(([name]) => name in COUNTERS);
  return (known.length ? known : numbers.slice(0, 3)).map(
    ([name, value]) => `${compact(value)} ${COUNTERS[name] ?? name.replaceAll("_", " ")}`,
  );
}

/**
 * @param {Api.EngineStepStatus} step
 * @returns {Ui.StepBox}
 */
function engineBox(step) {
  const up = step.workers.filter((worker) => worker.up).length;
  const troubled = step.workers.filter((worker) => worker.problems?.length).length;
  const versions = step.workers.flatMap((worker) => Object.entries(worker.rules?.sets ?? {}));
  const sets = new Set(versions.map(([name, n]) => (n ? `${name} version ${n}` : name)));
  return {
    title: `${titled(step.engine)} ${step.mode.toUpperCase()}`,
    tone: up === step.workers.length && !troubled ? "good" : "bad",
    lines: [
      plural(step.rules.loaded, "rule") + (sets.size ? ` from ${[...sets].join(", ")}` : ""),
      `${up} of ${plural(step.workers.length, "worker")} up`,
      `${compact(step.inspected)} packets inspected`,
      `${compact(step.bypassed)} packets bypassed`,
      step.uninspected > 0 && h("span.bad", `${count(step.uninspected)} passed uninspected`),
      step.flows_reset > 0 && `${plural(step.flows_reset, "connection")} reset`,
      troubled > 0 && h("span.bad", `${plural(troubled, "worker")} degraded`),
    ],
  };
}

/**
 * @param {Api.StepStatus} step
 * @returns {Ui.StepBox}
 */
export function stepBox(step) {
  if (hasEngine(step)) return engineBox(step);
  const down = [...(step.backends ?? []), ...(step.workers ?? [])].filter(
    (each) => !each.up,
  ).length;
  return {
    title: titled(step.kind),
    lines: [...counters(step), down > 0 && h("span.bad", `${down} down`)],
    tone: down ? "bad" : "good",
  };
}

/** @param {[string, Api.MemoryPool]} entry */
function pool([name, { used, limit }]) {
  const share = limit ? `${Math.round((100 * used) / limit)}% of ${bytes(limit)}` : bytes(used);
  const label = name === "http" ? "HTTP" : titled(name);
  return h(`span.${limit && used > NEARLY_FULL * limit ? "bad" : ""}`, `${label} ${share}`);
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
export function engineTable(steps) {
  const workers = steps
    .filter(hasEngine)
    .flatMap((step) => step.workers)
    .filter((worker) => worker.engine?.skipped);
  return (
    workers.length > 0 && [
      h("h3", "Engines"),
      table(
        [
          ["Worker", (each) => [each.name, " ", badge(each.problems?.length ? "degraded" : "up")]],
          [
            "Memory",
            (each) => h(".pools", Object.entries(each.engine?.memory ?? {}).map(pool)),
            "text",
          ],
          ["Skipped since it started", (each) => skips(each.engine?.skipped ?? {})],
        ],
        workers,
      ),
    ]
  );
}
