// Which share of a chain's traffic takes each path.

import { h } from "./dom.js";
import { bits, bytes, count, plural, share } from "./format.js";

/** @type {{key: Api.Path, name: string, about: string}[]} */
export const PATHS = [
  { key: "engine", name: "Engine", about: "inspected" },
  { key: "front", name: "Front end", about: "passed or dropped with no engine" },
  { key: "switch", name: "Switch", about: "offloaded to a switch rule" },
  { key: "kernel", name: "Kernel", about: "offloaded to the kernel" },
];

/** @param {Api.Path} [key] */
export const pathName = (key) => PATHS.find((each) => each.key === key)?.name ?? key ?? "";

/** @param {number[]} numbers */
const total = (numbers) => numbers.reduce((sum, each) => sum + each, 0);

/**
 * @param {string} label
 * @param {number[]} amounts One for each path.
 * @param {string} sum
 */
function bar(label, amounts, sum) {
  const whole = total(amounts);
  const words = PATHS.map(({ name }, index) => `${name} ${share(amounts[index], whole)}`);
  const parts = PATHS.map(({ key }, index) => {
    const part = h(`span.path-${key}`, { title: words[index] });
    part.style.flexGrow = String(amounts[index] / whole);
    return amounts[index] > 0 && part;
  });
  return [
    h("span.muted", label),
    h(".split", { role: "img", "aria-label": `${label}: ${words.join(", ")}` }, parts),
    h(".number", sum),
  ];
}

/** @param {Api.Counters} chain */
function offloaded({ offload }) {
  if (!offload) return false;
  const refused = offload.refused && ` Offload was refused ${plural(offload.refused, "time")}.`;
  return [` Offloaded flows: ${count(offload.flows)} of ${count(offload.max)}.`, refused || ""];
}

/**
 * By bytes, since one offloaded frame may stand for dozens of packets.
 * @param {Api.Counters} chain
 */
export function pathShares(chain) {
  const { paths, rates } = chain;
  if (!paths) return false;
  const ever = PATHS.map(({ key }) => paths[key].bytes);
  const now = PATHS.map(({ key }) => rates?.[`${key}_bytes`] ?? 0);
  const legend = PATHS.map(({ key, name, about }, index) =>
    h(
      "div",
      h(`span.swatch.path-${key}`),
      h("strong", ` ${name} ${share(ever[index], total(ever))}`),
      h(".muted", about),
    ),
  );
  return h(
    ".stack.paths",
    h("h3", "Received traffic, by its path"),
    h(
      ".splits",
      bar("Now", now, rates ? bits(total(now) * 8) : "not known"),
      bar("Since the start", ever, bytes(total(ever))),
    ),
    h(".legend", legend),
    h("p.muted", "The percentages are of the bytes since the start.", offloaded(chain)),
  );
}
