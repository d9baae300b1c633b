// A chain, from its inside port to its outside port.

import { h } from "./dom.js";

/**
 * @param {Api.Ports | undefined} ports
 * @param {Ui.StepBox[]} steps
 */
export function diagram(ports, steps, busy = false) {
  /** @param {keyof Api.Ports} side */
  const port = (side) =>
    h("li.node.port", h("strong", side), h("span.mono", ports?.[side] ?? "not set"));
  const wire = () => h(`li.wire.${busy ? "busy" : ""}`, { "aria-hidden": "true" });
  /** @param {Ui.StepBox} step */
  const node = ({ title, lines, tone }) =>
    h(
      "li.node",
      { "data-tone": tone },
      h("strong", title),
      lines.filter(Boolean).map((l) => h("p.muted", l)),
    );
  const [first, last] = ports?.span ? [port("span")] : [port("inside"), [wire(), port("outside")]];
  return h(
    "ol.diagram",
    first,
    steps.map((step) => [wire(), node(step)]),
    last,
  );
}
