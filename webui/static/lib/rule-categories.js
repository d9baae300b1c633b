// A set's categories, each with its counts and a switch. Nothing is saved before a preview.

import { post, withQuery } from "./api.js";
import { fill, h, may } from "./dom.js";
import { count, plural } from "./format.js";
import { previewed } from "./rule-changes.js";
import { switchesDraft } from "./rule-drafts.js";
import { afterSave, askAndSave } from "./rule-saving.js";
import { badge, bullets, button, card, empty, notice, table } from "./widgets.js";

const DEFAULT = "default";
const POSITIONS = [DEFAULT, "off", "alert", "drop"];

/** @param {Api.Category} category */
const savedPosition = (category) => category.switch ?? DEFAULT;

/** @param {number} number */
const figure = (number) => (number ? count(number) : h("span.muted", 0));

/**
 * @param {Ui.RuleSetPage} context
 * @param {Map<string, string>} moved
 */
async function reviewSwitches(context, moved) {
  const { address } = context;
  const switches = Object.fromEntries(
    [...moved].map(([category, position]) => [category, position === DEFAULT ? null : position]),
  );
  /** @type {(page: Ui.ChangePage) => Promise<Api.Preview>} */
  const load = (page) => post(withQuery(`${address}/categories/preview`, page), { switches });
  const shown = h(".stack");
  async function preview() {
    const found = await load({ limit: 20 });
    fill(
      shown,
      found.notes.map((note) => notice(note)),
      previewed(found, load),
    );
  }
  await preview();
  return askAndSave(
    context,
    context.set.version,
    ["Review the switches", "Save"],
    [
      bullets([...moved].map(([category, position]) => `${category}: ${position}`)),
      h("p.muted", "Saving changes no chain. Apply the set afterwards."),
      shown,
    ],
    (basedOn) => post(withQuery(`${address}/categories`, basedOn), { switches }),
    preview,
  );
}

/** @param {Ui.RuleSetPage} context */
export function categoriesTab(context) {
  const { categories } = context.set;
  const draft = switchesDraft(context.name);
  const kept = draft.read();
  /** @type {Map<string, string>} */
  const moved = new Map();
  for (const each of categories) {
    const position = kept.get(each.category);
    if (position && position !== savedPosition(each)) moved.set(each.category, position);
  }
  draft.keep(moved);
  if (!categories.length)
    return card(
      "",
      empty(
        "This set has no rules",
        "Add a feed or a file under Sources. Each file is a category.",
      ),
    );

  const [rows, bar] = [h("div"), h(".row.switch-bar")];
  const forget = () => draft.keep(new Map());
  async function save() {
    const change = await reviewSwitches(context, moved);
    if (change) forget();
    await afterSave(context, change);
  }
  const reset = () => {
    forget();
    return context.rebuild();
  };
  const drawBar = () =>
    fill(
      bar,
      h(
        "span.grow",
        { role: "status" },
        moved.size ? `${plural(moved.size, "change")} not saved` : "No switch is moved",
      ),
      button("Reset", reset, "", { disabled: !moved.size }),
      button("Preview and save", save, "primary", { disabled: !moved.size }),
    );

  /** @param {Api.Category} each */
  function control(each) {
    const { category } = each;
    if (!may("operator")) return badge(savedPosition(each));
    /** @param {string} position */
    const move = (position) => {
      if (position === savedPosition(each)) moved.delete(category);
      else moved.set(category, position);
      node.classList.toggle("moved", moved.has(category));
      draft.keep(moved);
      drawBar();
    };
    const node = h(
      moved.has(category) ? ".switch.moved" : ".switch",
      { role: "radiogroup", "aria-label": `Switch of ${category}` },
      POSITIONS.map((position) =>
        h(
          `label.is-${position}`,
          h("input", {
            type: "radio",
            name: `switch ${category}`,
            "data-key": `${category} ${position}`,
            checked: position === (moved.get(category) ?? savedPosition(each)),
            onchange: () => move(position),
          }),
          position,
        ),
      ),
    );
    return node;
  }

  /** @param {Api.Category} each */
  const named = (each) => [
    h("a", { href: withQuery(location.pathname, { category: each.category }) }, each.category),
    !each.switch &&
      each.altered > 0 &&
      h("span.muted", ` ${count(each.altered)} changed by other tuning`),
  ];
  function drawRows() {
    const words = filter.value.trim().toLowerCase();
    const query = { ...Object.fromEntries(new URLSearchParams(location.search)), find: words };
    history.replaceState(history.state, "", withQuery(location.pathname, query) + location.hash);
    const shown = categories.filter((each) => each.category.includes(words));
    fill(
      rows,
      shown.length
        ? table(
            [
              ["Category", named, "text"],
              ["Rules", (each) => count(each.rules), "number"],
              ["Enabled", (each) => figure(each.enabled), "number"],
              ["Alerting", (each) => figure(each.alerting), "number"],
              ["Dropping", (each) => figure(each.dropping), "number"],
              ["Switch", control],
            ],
            shown,
          )
        : h("p.muted", "No category has that in its name."),
    );
  }
  const filter = h("input.grow", {
    type: "search",
    "aria-label": "Find a category",
    placeholder: "Find a category",
    value: new URLSearchParams(location.search).get("find") ?? "",
    oninput: drawRows,
  });
  drawRows();
  drawBar();
  return card(
    "",
    h(
      "p.muted",
      "A switch is a line at the end of the policy, under Tuning. Alert and drop leave off the rules that came commented out, and a rule's own override still wins. Default removes the line.",
    ),
    h(".row.search", filter),
    h(".categories", rows),
    may("operator") && bar,
  );
}
