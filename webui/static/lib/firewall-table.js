// A firewall step's rules as a table, with their hits.

import { fill, h, may } from "./dom.js";
import { editAsText, editRule } from "./firewall-dialogs.js";
import { partsOf } from "./firewall-rules.js";
import { count } from "./format.js";
import { badge, button, pager, table } from "./widgets.js";

/** A viewer's form is disabled, and so would a pager be. */
const PAGE = may("operator") ? 100 : Number.MAX_SAFE_INTEGER;
/** @type {Record<string, string>} */
const TONES = { allow: "good", deny: "bad", reject: "bad" };

/** @typedef {{text: string, index: number, parts: Record<string, string> | null}} Row */

export class FirewallTable {
  node = h(".stack.firewall-rules");
  #offset = 0;
  /** @type {Map<number | "default", HTMLElement>} */
  #hitCells = new Map();
  /** @type {Api.Location} */
  #location = [];

  /**
   * @param {Api.JsonObject} settings The step's, which it edits in place.
   * @param {Api.ChainDocument} chain
   * @param {(removed?: string) => void} onReshape
   * @param {() => void} onDraw
   */
  constructor(settings, chain, onReshape, onDraw) {
    this.settings = settings;
    this.chain = chain;
    this.onReshape = onReshape;
    this.onDraw = onDraw;
  }

  get rules() {
    return [this.settings.rules ?? []].flat().map(String);
  }

  get default() {
    return String(this.settings.default ?? "allow");
  }

  /**
   * @param {string[]} rules
   * @param {number} shown The index of the rule to show, and whose button gets the keyboard.
   * @param {string} verb That button's.
   * @param {string} [removed]
   */
  #change(rules, shown, verb, removed) {
    if (rules.length) this.settings.rules = rules;
    else delete this.settings.rules;
    const index = Math.max(Math.min(shown, rules.length - 1), 0);
    this.#offset = index - (index % PAGE);
    this.onReshape(removed);
    const wanted = [verb, "Edit"].map((each) => `[aria-label="${each} rule ${index + 1}"]:enabled`);
    const next = [...wanted, "button"].map((each) => this.node.querySelector(each)).find(Boolean);
    if (next instanceof HTMLElement) next.focus();
  }

  /** @param {number} index */
  async #edit(index) {
    const found = await editRule(this.rules, index, this.chain.home_net);
    if (!found) return;
    const rules = this.rules.toSpliced(index, 1).toSpliced(found.index, 0, found.rule);
    this.#change(rules, found.index, "Edit");
  }

  async #editAll() {
    const rules = await editAsText(this.rules, this.chain.home_net);
    if (rules) this.#change(rules, this.#offset, "Edit");
  }

  /** @param {Row} row */
  #actions({ text, index }) {
    const rest = () => this.rules.toSpliced(index, 1);
    /** @param {string} verb */
    const label = (verb) => ({ "aria-label": `${verb} rule ${index + 1}` });
    /**
     * @param {string} sign
     * @param {string} verb
     * @param {number} to
     */
    const move = (sign, verb, to) =>
      button(sign, () => this.#change(rest().toSpliced(to, 0, text), to, verb), "quiet", {
        ...label(verb),
        disabled: to < 0 || to >= this.rules.length,
      });
    const remove = () => this.#change(rest(), index, "Edit", `Rule ${index + 1}`);
    return [
      move("↑", "Move up", index - 1),
      move("↓", "Move down", index + 1),
      button("Edit", () => this.#edit(index), "quiet", label("Edit")),
      button("✕", remove, "quiet", { ...label("Remove"), title: "Remove" }),
    ];
  }

  /** @param {number | "default"} key */
  #hitCell(key) {
    const cell = h("span");
    this.#hitCells.set(key, cell);
    return cell;
  }

  /** @param {Row[]} rows */
  #table(rows) {
    /** @param {string} word */
    const end =
      (word) =>
      (/** @type {Row} */ { parts }) =>
        parts && [parts[word] || "any", parts[`${word}Port`] && ` port ${parts[`${word}Port`]}`];
    /** @param {Row} row */
    const traffic = ({ parts }) =>
      parts &&
      [
        parts.direction,
        parts.protocol,
        parts.type && `type ${parts.type}`,
        parts.vlan && `VLAN ${parts.vlan}`,
      ]
        .filter(Boolean)
        .join(" ");
    /** @param {Row} row */
    const remark = ({ text, index, parts }) =>
      h(
        "div",
        { "data-location": JSON.stringify([...this.#location, index]) },
        parts ? parts.comment && h("span", parts.comment) : h("code", text),
        h("p.error"),
      );
    /** @param {Row} row */
    const action = ({ parts }) =>
      parts && [badge(parts.action, TONES[parts.action]), parts.log && [" ", badge("log")]];
    return table(
      [
        ["#", (row) => row.index + 1],
        ["Action", action],
        ["Traffic", traffic, "wraps"],
        ["From", end("from"), "wraps"],
        ["To", end("to"), "wraps"],
        ["Comment", remark, "wraps"],
        ["Hits", (row) => this.#hitCell(row.index), "number"],
        ["", (row) => may("operator") && this.#actions(row), "number"],
      ],
      rows,
    );
  }

  /** @param {Api.Location} location Of its rules in the chain. */
  draw(location = this.#location) {
    const [{ rules }, offset] = [this, this.#offset];
    this.#location = location;
    this.#hitCells.clear();
    const rows = rules
      .slice(offset, offset + PAGE)
      .map((text, number) => ({ text, index: offset + number, parts: partsOf(text) }));
    /** @param {number} to */
    const turn = (to) => {
      this.#offset = to;
      this.draw();
      this.onDraw();
    };
    fill(
      this.node,
      rows.length ? this.#table(rows) : h("p.muted", "There are no rules yet."),
      rules.length > PAGE && pager(offset, PAGE, rules.length, turn),
      h(
        ".row",
        may("operator") && [
          button("Add rule", () => this.#edit(rules.length)),
          button("Edit as text", () => this.#editAll()),
        ],
        h("span.muted.grow.number", this.#hitCell("default")),
      ),
      h(
        "small",
        "Hits come from the applied chain. They count the first packet of each allowed flow, and every packet that a rule drops.",
      ),
    );
    return this.node;
  }

  /**
   * Nothing, for a chain that is not up.
   * @param {{rules: (number | undefined)[], default: number | undefined} | undefined} hits
   */
  showHits(hits) {
    for (const [key, cell] of this.#hitCells) {
      const number = key === "default" ? hits?.default : hits?.rules[key];
      const shown = number === undefined ? (hits ? "not applied" : "–") : count(number);
      const text = key === "default" ? (hits ? `Hits of the default action: ${shown}` : "") : shown;
      if (cell.textContent !== text) cell.textContent = text;
      cell.classList.toggle("muted", number === undefined);
    }
  }
}
