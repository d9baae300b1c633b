// A page's filter. The address bar is the only place for it, so that it can be shared.

import { ApiError, FieldError, get, withQuery } from "./api.js";
import { debounced, fill, h } from "./dom.js";
import { messageOf } from "./format.js";
import { rangeFields, rangeInWords, withCheckedTimes } from "./time-range.js";
import { button, checkbox, field, guarded, notice, select } from "./widgets.js";

const PHONE = matchMedia("(max-width: 720px)");

/** These say how the page shows what fits, and not what does. */
const OF_THE_VIEW = ["view", "before", "live"];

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
  live = checkbox("Live", "live", {
    onchange: ({ target }) => {
      const address = this.address({
        before: this.state().before,
        live: target.checked ? "" : "off",
      });
      history.replaceState(history.state, "", address);
      if (target.checked) this.onChange();
    },
  });
  #summary = h("span");
  /** The field that was changed last. Further changes to it make no new step for Back. */
  #changed = "";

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
        this.#changed = "";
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
        ([key, value]) => value && key !== "live" && !(key === "since" && value === "all"),
      ),
    );
  }

  /** Like given(), with its times as the API takes them. It throws what refuse() shows. */
  checked() {
    return withCheckedTimes(this.given());
  }

  isNarrowed() {
    return Object.entries(this.state()).some(
      ([key, value]) => !OF_THE_VIEW.includes(key) && value !== (this.defaults[key] ?? ""),
    );
  }

  /** Only the first page follows what is new. */
  isLive() {
    const { live, before } = this.state();
    return live !== "off" && !before;
  }

  /** Such as: last 24 hours, Text "curl", Show "New". */
  inWords() {
    const { since, until, ...rest } = this.given();
    const others = Object.entries(rest)
      .filter(([name]) => !OF_THE_VIEW.includes(name))
      .map(([name, value]) => {
        const control = this.control(name);
        const text =
          control instanceof HTMLSelectElement ? control.selectedOptions[0]?.text : value;
        return `${this.#labelOf(name) ?? name} “${text}”`;
      });
    return [rangeInWords(this.state()), ...others].filter(Boolean).join(", ");
  }

  /** @param {string} name */
  #labelOf(name) {
    return this.control(name)?.parentElement?.querySelector("label")?.textContent;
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
    this.#describe();
  }

  #describe() {
    const { live, before } = this.state();
    this.#summary.textContent = this.inWords();
    this.live.hidden = Boolean(before);
    for (const box of this.live.querySelectorAll("input")) box.checked = live !== "off";
  }

  /**
   * The bar and what goes with it. On a phone they are folded, so that the results come first.
   * @param {string} title
   * @param {Ui.Content[]} more
   */
  folded(title, ...more) {
    const summary = h(
      "summary",
      { "data-key": "filter" },
      h("strong", `${title}: `),
      this.#summary,
    );
    const open = !PHONE.matches || Boolean(this.bar.querySelector("[aria-invalid]"));
    const fold = h("details.filter-fold", { open }, summary, h(".stack", this.bar, more));
    PHONE.addEventListener("change", () => (fold.open = !PHONE.matches));
    return fold;
  }

  /**
   * @param {Record<string, string>} changes
   * @param {boolean} redraw False for a change that the bar shows already.
   */
  change(changes, redraw = true) {
    const names = Object.keys(changes).join();
    const isNewStep = redraw || names !== this.#changed;
    this.#changed = names;
    history[isNewStep ? "pushState" : "replaceState"](null, "", this.address(changes));
    if (redraw) this.draw();
    else this.#describe();
    return this.onChange();
  }

  /**
   * The buttons to other pages. The tab's history knows the way back from each.
   * @param {string | null} next The cursor of the older one.
   * @param {Element} results
   */
  pager(next, results) {
    const { before = "" } = this.state();
    /** @type {string[]} */
    const trail = history.state?.trail ?? [];
    /** @param {string[]} way Cursors. The last is of the page to show. */
    const turnTo = (way) => async () => {
      this.#changed = "";
      history.pushState(
        { trail: way.slice(0, -1) },
        "",
        this.address({ before: way.at(-1) ?? "" }),
      );
      this.#describe();
      await this.onChange();
      results.parentElement?.scrollIntoView();
    };
    return (
      Boolean(next || before) &&
      h(
        ".row",
        h("span.grow"),
        button("Newest", turnTo([]), "", { disabled: !before }),
        button("Newer", turnTo(trail), "", { disabled: !trail.length }),
        button("Older", turnTo([...trail, before, next ?? ""]), "", { disabled: !next }),
      )
    );
  }

  clearing() {
    const href = withQuery(location.pathname, { view: this.state().view });
    return h("a.button", { href }, "Clear the filter");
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

  /**
   * The field `text`. hint() says what it searches.
   * @param {string} example
   */
  text(example) {
    const node = this.typed("Text", "text", example);
    node.querySelector("input")?.setAttribute("aria-describedby", "filter-hint");
    return node;
  }

  /** @param {string} text */
  hint(text) {
    return h("p.muted.hint", { id: "filter-hint" }, text);
  }

  /**
   * Fields for what only a link sets, so that no filter is unseen.
   * @param {Record<string, string>} labels By name.
   */
  ifGiven(labels) {
    return Object.entries(labels).map(
      ([name, label]) => this.state()[name] && this.typed(label, name, "any"),
    );
  }

  /** The fields of `since` and `until`. */
  span() {
    return rangeFields(this);
  }

  /** @param {string[]} names */
  chain(names) {
    return this.choice("Chain", "chain", [["", "Any"], ...names]);
  }

  /** Takes the marks of an earlier refusal away. */
  accept() {
    this.bar.querySelector("#filter-error")?.remove();
    for (const each of this.bar.querySelectorAll("[aria-invalid]")) {
      each.removeAttribute("aria-invalid");
      each.removeAttribute("aria-errormessage");
    }
  }

  /**
   * Shows an error at the field that it names. Returns what stands in place of the results.
   * @param {unknown} error Or its message.
   */
  refuse(error) {
    const message = messageOf(error);
    const [, name = "", why = ""] = message.match(/^(\w+)(?:\.\d+)?: (.*)$/s) ?? [];
    const control = this.control(name);
    const text = `${this.#labelOf(name)}: ${why}`;
    if (this.bar.querySelector("#filter-error")?.textContent !== text) {
      this.accept();
      control?.setAttribute("aria-invalid", "true");
      control?.setAttribute("aria-errormessage", "filter-error");
      control?.after(h("p.error", { id: "filter-error", role: "alert" }, text));
      control?.closest("details")?.setAttribute("open", "");
    }
    if (control)
      return h(
        ".empty",
        h("p.muted", "Nothing is shown until the filter is valid."),
        this.clearing(),
      );
    const node = notice(message, "bad");
    node.role = "alert";
    const isOfFilter = error instanceof ApiError ? error.status < 500 : error instanceof FieldError;
    if (location.search && (isOfFilter || typeof error === "string"))
      node.append(h("a", { href: location.pathname }, "Clear the filter"));
    return node;
  }
}
