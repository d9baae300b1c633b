// The composer's forms: the chain's own settings, and a card for each step.

import { listKindsOf, stepSchemas, titled } from "./chain-schema.js";
import { fill, h, may } from "./dom.js";
import { hitsOf } from "./firewall-rules.js";
import { FirewallTable } from "./firewall-table.js";
import { PortPicker } from "./port-picker.js";
import { SchemaForm } from "./schema-form.js";
import { button, card, prose, select } from "./widgets.js";

const COMMON = ["name", "ports", "home_net"];
const ONE_PORT = ["ports.outside", "ports.span", "divert.to", "mirror.interface"];

/**
 * @typedef {object} Listeners
 * @property {() => void} onChange A value has changed.
 * @property {(removed?: string) => void} onReshape Steps, rules or other items have come, gone or moved.
 * @property {() => void} onDraw Fields have been replaced.
 */

/**
 * Edits `chain` in place.
 * @param {Api.ChainDocument} chain
 * @param {Api.Composer} composer
 * @param {string} name Empty for a new chain.
 * @param {Listeners} listeners
 */
export function stepEditor(chain, composer, name, { onChange, onReshape, onDraw }) {
  const { schema, rule_sets: sets, lists } = composer;
  const root = h("fieldset.chain-forms", { disabled: !may("operator") });
  const kinds = stepSchemas(schema);
  const ports = new PortPicker(composer, name);
  /** @type {Map<Api.Step, FirewallTable>} */
  const tables = new Map();
  /** @type {Api.Step[]} Each step's index here stays with it as it moves. */
  const known = [];

  /** @param {string} [removed] */
  function reshaped(removed) {
    draw();
    onReshape(removed);
  }

  /** @param {Api.Location} where */
  function suggest([, , kind, key]) {
    if (kind === "inspect" && key === "rules") return sets;
    if (key !== "lists") return undefined;
    return Object.keys(lists).filter((each) => listKindsOf(kinds[kind]).includes(lists[each]));
  }

  /** @param {import("./schema-form.js").Place} place */
  function custom({ location, title, help, value, set, group }) {
    const key = location.slice(-2).join(".");
    if (ONE_PORT.includes(key)) return ports.one(title, help, String(value ?? ""), set);
    if (key === "ports.inside")
      return group(h("small", help), ports.several([value ?? []].flat().map(String), set));
    if (key !== "firewall.rules") return undefined;
    const step = chain.steps[Number(location[1])];
    const table = tables.get(step) ?? new FirewallTable(step.firewall, chain, reshaped, onDraw);
    tables.set(step, table);
    return group(table.draw(location));
  }

  const firewalls = () => chain.steps.flatMap((step) => tables.get(step) ?? []);

  /** @param {Api.FirewallHits[] | undefined} applied */
  function showHits(applied) {
    const hits = applied && hitsOf(firewalls(), applied);
    for (const [index, table] of firewalls().entries()) table.showHits(hits?.[index]);
  }

  const form = new SchemaForm(schema, { onChange, onReshape: reshaped, suggest, custom });
  const announcer = h("p.muted", { role: "status" });
  /** @type {number | null} */
  let dragged = null;

  /**
   * @param {(steps: Api.Step[]) => void} change
   * @param {number} focus The step whose handle gets the keyboard.
   * @param {string} [removed]
   */
  function reshape(change, focus, removed) {
    change(chain.steps);
    reshaped(removed);
    const handle = root.querySelectorAll(".handle")[Math.min(focus, chain.steps.length - 1)];
    if (handle instanceof HTMLElement) handle.focus();
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  function move(from, to) {
    if (to < 0 || to >= chain.steps.length || from === to) return;
    reshape((steps) => steps.splice(to, 0, ...steps.splice(from, 1)), to);
    announcer.textContent = `Moved to place ${to + 1} of ${chain.steps.length}.`;
  }

  /**
   * @param {Api.Step} step
   * @param {number} index
   */
  function stepCard(step, index) {
    const [kind] = Object.keys(step);
    const own = kinds[kind];
    if (!known.includes(step)) known.push(step);
    /** @param {string} text */
    const label = (text) => ({ "aria-label": `${text} step ${index + 1}` });
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      if (by) {
        event.preventDefault();
        move(index, index + by);
      }
    };
    /** @param {DragEvent} event */
    const ondragstart = (event) => {
      dragged = index;
      event.dataTransfer?.setData("application/x-tandem-step", kind);
    };
    const ondragend = () => {
      dragged = null;
    };
    const node = h(
      "section.card.stack.step",
      { "data-location": JSON.stringify(["steps", index]), "data-key": known.indexOf(step) + 1 },
      h(
        "header.row",
        { draggable: String(may("operator")), ondragstart, ondragend },
        h(
          "span.handle.muted",
          {
            tabindex: 0,
            role: "button",
            onkeydown,
            ...label("Drag, or press the arrow keys, to move"),
          },
          "⠿",
        ),
        h("h2.grow", `${index + 1}. ${titled(kind)}`),
        button("↑", () => move(index, index - 1), "quiet", {
          ...label("Move up"),
          disabled: !index,
        }),
        button("↓", () => move(index, index + 1), "quiet", {
          ...label("Move down"),
          disabled: index === chain.steps.length - 1,
        }),
        button(
          "Remove",
          () => reshape((steps) => steps.splice(index, 1), index, `Step ${index + 1}`),
          "quiet",
          label("Remove"),
        ),
      ),
      h("p.muted", prose(own.description ?? "")),
      h("p.error"),
      form.folded(own, step[kind], () => step[kind], ["steps", index, kind]),
    );
    node.ondragover = (event) => {
      if (dragged === null) return;
      event.preventDefault();
      node.classList.add("target");
    };
    node.ondragleave = () => node.classList.remove("target");
    node.ondrop = () => {
      node.classList.remove("target");
      if (dragged !== null) move(dragged, index);
    };
    return node;
  }

  function draw() {
    const keys = COMMON.filter((key) => !name || key !== "name");
    const kind = select(
      Object.keys(kinds).map((key) => [key, titled(key)]),
      { "aria-label": "Kind of step" },
    );
    const fresh = () => ({ [kind.value]: kind.value === "inspect" ? { rules: ["starter"] } : {} });
    const add = () => reshape((steps) => steps.push(fresh()), chain.steps.length);
    fill(
      root,
      card(
        "The chain",
        form.folded(schema, chain, () => chain, [], keys),
      ),
      h(
        ".stack",
        chain.steps.map(stepCard),
        h(
          ".row",
          { "data-location": '["steps"]' },
          kind,
          button("Add step", add),
          announcer,
          h("p.error"),
        ),
      ),
    );
  }

  draw();
  return { node: root, showHits, hasRules: () => root.isConnected && firewalls().length > 0 };
}
