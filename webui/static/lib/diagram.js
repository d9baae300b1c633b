// A chain, from its inside port to its outside port.

import { h } from "./dom.js";

/** Each step is {title, lines, tone}. */
export function diagram(ports, steps, busy = false) {
  const port = (side) =>
    h("li.node.port", h("strong", side), h("span.mono", ports?.[side] ?? "not set"));
  const wire = () => h(`li.wire.${busy ? "busy" : ""}`, { "aria-hidden": "true" });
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
