// A chain, from its inside port to its outside port.

import { h } from "./dom.js";
import { capitalised } from "./format.js";
import { badge } from "./widgets.js";

/** @param {Api.PortStatus} port */
const portLine = ({ port, state }) =>
  h(
    "div",
    h("span.mono", port),
    state !== "up" && [
      " ",
      badge(state.replaceAll("_", " "), state === "unknown" ? "warn" : "bad"),
    ],
  );

/**
 * @param {Api.Ports | undefined} ports
 * @param {Ui.StepBox[]} steps
 * @param {Api.PortStatus[]} states Those of the ports of a chain that is up.
 */
export function diagram(ports, steps, busy = false, states = []) {
  /** @param {keyof Api.Ports} side */
  const port = (side) => {
    const live = states.filter((each) => each.role === side);
    const named = [ports?.[side] ?? []].flat();
    const lines = (named.length ? named : ["not set"]).map((name) => h(".mono", name));
    return h(
      "li.node.port",
      h("strong", side === "span" ? "SPAN" : capitalised(side)),
      live.length ? live.map(portLine) : lines,
    );
  };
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
    { tabindex: 0, "aria-label": "The chain's ports and steps" },
    first,
    steps.map((step) => [wire(), node(step)]),
    last,
  );
}
