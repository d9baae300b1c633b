// A page's filter. The address bar is the only place for it, so that it can be shared.

import { get, withQuery } from "./api.js";
import { debounced, fill, h } from "./dom.js";
import { sentence, time } from "./format.js";
import { field, guarded, notice, select } from "./widgets.js";

/** @type {[string, string][]} */
const SPANS = [
  ["15m", "15 minutes"],
  ["1h", "1 hour"],
  ["24h", "24 hours"],
  ["7d", "7 days"],
  ["30d", "30 days"],
  ["all", "All"],
];

/** None while the controller is down. What is stored can still be read, and the banner says why. */
export function chainNames() {
  /** @type {Promise<Api.ChainList>} */
  const known = get("/chains");
  return known.then(
    (list) => list.chains.map((chain) => chain.name),
    () => [],
  );
}

export class AddressFilter {
  bar = h(".row.bottom.filters", { role: "search" });

  /**
   * @param {Record<string, string>} defaults The values that the address leaves out.
   * @param {() => Ui.Content} fields Makes the bar's fields.
   * @param {() => unknown} onChange
   */
  constructor(defaults, fields, onChange) {
    this.defaults = defaults;
    this.fields = fields;
    this.onChange = onChange;
    addEventListener(
      "popstate",
      guarded(() => {
        this.draw();
        return onChange();
      }),
    );
  }

  /** @returns {Record<string, string>} */
  state() {
    return { ...this.defaults, ...Object.fromEntries(new URLSearchParams(location.search)) };
  }

  /** The values that narrow a search. */
  given() {
    return Object.fromEntries(
      Object.entries(this.state()).filter(
        ([key, value]) => value && !(key === "since" && value === "all"),
      ),
    );
  }

  /**
   * This page's address, with these values in place of the present ones. A cursor is dropped.
   * @param {Record<string, string | number>} changes
   */
  address(changes) {
    const next = Object.entries({ ...this.state(), before: "", ...changes }).filter(
      ([key, value]) => value !== this.defaults[key],
    );
    return withQuery(location.pathname, Object.fromEntries(next));
  }

  draw() {
    fill(this.bar, this.fields());
  }

  /**
   * @param {Record<string, string>} changes
   * @param {boolean} redraw False for a change that the bar shows already.
   */
  change(changes, redraw = true) {
    history[redraw ? "pushState" : "replaceState"](null, "", this.address(changes));
    const focused = this.bar.querySelector(":focus")?.getAttribute("name");
    if (redraw) this.draw();
    if (redraw && focused) this.control(focused)?.focus();
    return this.onChange();
  }

  /** @param {string} name */
  control(name) {
    const found = this.bar.querySelector(`[name="${CSS.escape(name)}"]`);
    return found instanceof HTMLElement ? found : undefined;
  }

  /**
   * A value in the address that is not among the choices becomes one, so that it can be seen.
   * @param {string} label
   * @param {string} name
   * @param {Ui.Choice[]} choices
   * @param {Record<string, string>} also What else a choice changes.
   */
  choice(label, name, choices, also = {}) {
    const value = this.state()[name] ?? "";
    const isKnown = choices.some((each) => String(Array.isArray(each) ? each[0] : each) === value);
    return field(
      label,
      select(isKnown ? choices : [...choices, value], {
        name,
        value,
        onchange: ({ target }) => this.change({ [name]: target.value, ...also }, "until" in also),
      }),
    );
  }

  /**
   * @param {string} label
   * @param {string} name
   * @param {string} placeholder
   */
  typed(label, name, placeholder, isWide = true) {
    /** @type {HTMLInputElement} */
    const control = h("input", {
      name,
      value: this.state()[name],
      placeholder,
      spellcheck: "false",
      oninput: debounced(() => this.change({ [name]: control.value.trim() }, false), 400),
    });
    const node = field(label, control);
    node.classList.toggle("grow", isWide);
    return node;
  }

  /** The choice of `since`, and `until` while the address has it. */
  span() {
    const { since, until } = this.state();
    /** @type {Ui.Choice[]} */
    const range =
      SPANS.some(([value]) => value === since) || !/^\d{4}-/.test(since)
        ? []
        : [[since, `From ${time(since)}`]];
    return [
      this.choice("Time", "since", [...range, ...SPANS], { until: "" }),
      until &&
        this.choice("Until", "until", [
          [until, /^\d{4}-/.test(until) ? time(until) : until],
          ["", "Now"],
        ]),
    ];
  }

  /** @param {string[]} names */
  chain(names) {
    return this.choice("Chain", "chain", [["", "Any"], ...names]);
  }

  /** Takes the marks of an earlier refusal away. */
  accept() {
    for (const each of this.bar.querySelectorAll("[aria-invalid]"))
      each.removeAttribute("aria-invalid");
  }

  /**
   * Marks the field that an error of the API names, and returns the error in that field's words.
   * @param {string} message
   */
  refuse(message) {
    this.accept();
    const [, name = "", why = ""] = message.match(/^(\w+)(?:\.\d+)?: (.*)$/s) ?? [];
    const control = this.control(name);
    control?.setAttribute("aria-invalid", "true");
    const label = control?.parentElement?.querySelector("label")?.textContent;
    const node = notice(label ? `${label}: ${why}` : sentence(message), "bad");
    node.role = "alert";
    if (location.search) node.append(h("a", { href: location.pathname }, "Clear the filter"));
    return node;
  }
}
