// The composer's forms: the chain's own settings, and a card for each step.

import { listKindsOf, stepSchemas } from "./chain-schema.js";
import { fill, h, may } from "./dom.js";
import { SchemaForm, titled } from "./schema-form.js";
import { button, card, select } from "./widgets.js";

const COMMON = ["name", "front", "ports", "home_net"];

/**
 * Edits `chain` in place.
 * @param {Api.ChainDocument} chain
 * @param {Api.Composer} composer
 * @param {boolean} isNew
 * @param {() => void} onChange
 */
export function stepEditor(chain, composer, isNew, onChange) {
  const { schema, interfaces, vm_sockets: sockets, rule_sets: sets, lists } = composer;
  const root = h("fieldset.editor", { disabled: !may("operator") });
  /** @param {string} kind Of step. */
  const listsFor = (kind) =>
    Object.keys(lists).filter((name) => listKindsOf(kinds[kind]).includes(lists[name]));
  /** @param {Api.Location} where */
  const suggest = (where) =>
    (where[0] === "ports" &&
      ["inside", "outside", "span", "port"].includes(String(where.at(-1))) && [
        ...interfaces,
        ...sockets,
      ]) ||
    (where[2] === "inspect" && where[3] === "rules" && sets) ||
    (where[3] === "lists" && listsFor(String(where[2]))) ||
    undefined;
  const form = new SchemaForm(schema, onChange, draw, suggest);
  const kinds = stepSchemas(schema);
  const announcer = h("p.muted", { role: "status" });
  /** @type {number | null} */
  let dragged = null;

  /**
   * @param {(steps: Api.Step[]) => void} change
   * @param {number} [focus] The step whose handle gets the keyboard.
   */
  function reshape(change, focus) {
    change(chain.steps);
    draw();
    const handle = focus !== undefined && root.querySelectorAll(".handle")[focus];
    if (handle instanceof HTMLElement) handle.focus();
    onChange();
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
      { "data-location": JSON.stringify(["steps", index]) },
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
          () => reshape((steps) => steps.splice(index, 1)),
          "quiet",
          label("Remove"),
        ),
      ),
      h("p.muted", own.description?.replaceAll("`", "")),
      h("p.error"),
      form.fields(own, step[kind], () => step[kind], ["steps", index, kind]),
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
    const rare = Object.keys(schema.properties ?? {}).filter(
      (key) => ![...COMMON, "steps", "cluster"].includes(key),
    );
    /** @param {string[]} keys */
    const settings = (keys) => form.fields(schema, chain, () => chain, [], keys);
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
        settings(COMMON.filter((key) => isNew || key !== "name")),
        h("details", h("summary", "More settings"), settings(rare)),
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
  return root;
}
