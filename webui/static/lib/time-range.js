// A filter's `since` and `until`: a span up to now, or a range that is typed.

import { FieldError } from "./api.js";
import { h } from "./dom.js";
import { time, zone } from "./format.js";
import { startOfSpan, typedTime } from "./typed-time.js";
import { field, guarded, select } from "./widgets.js";

const TYPED = "typed";

/** @type {[string, string][]} */
const SPANS = [
  ["15m", "15 minutes"],
  ["1h", "1 hour"],
  ["24h", "24 hours"],
  ["7d", "7 days"],
  ["30d", "30 days"],
  ["all", "All"],
];

/** @param {Date} date */
const inAddress = (date) => date.toISOString().replace(".000Z", "Z");

/** @param {string} value */
function shown(value = "") {
  const date = typedTime(value);
  return date ? time(date.getTime() / 1000) : value.replace(/^all$/, "");
}

/**
 * A filter's values with its times as the API takes them. Throws if one is no time.
 * @param {Record<string, string>} given
 */
export function withCheckedTimes(given) {
  const checked = { ...given };
  for (const name of ["since", "until"]) {
    if (!given[name] || startOfSpan(given[name])) continue;
    const date = typedTime(given[name]);
    if (!date)
      throw new FieldError(
        name,
        `${name}: write it like 2027-01-31 14:00. A zone such as UTC or +01:00 may follow`,
      );
    checked[name] = inAddress(date);
  }
  return checked;
}

/** @param {Record<string, string>} state */
export function rangeInWords({ since, until }) {
  const span = SPANS.find(([value]) => value === since);
  if (span && !until) return since === "all" ? "all times" : `last ${span[1]}`;
  return [shown(since) && `from ${shown(since)}`, until && `to ${shown(until)}`].join(" ").trim();
}

/** @param {import("./address-filter.js").AddressFilter} filter */
export function rangeFields(filter) {
  const { since, until } = filter.state();
  const isTyped = Boolean(until) || !SPANS.some(([value]) => value === since);
  /** @param {string} value */
  const choose = (value) => {
    const start = startOfSpan(since) ?? startOfSpan("24h") ?? new Date();
    start.setSeconds(0, 0);
    return filter.change({ since: value === TYPED ? inAddress(start) : value, until: "" });
  };
  /**
   * @param {string} label
   * @param {string} name
   * @param {string} none The value that leaves this end open.
   * @param {string} placeholder
   */
  function end(label, name, none, placeholder) {
    const take = () => {
      const date = typedTime(control.value);
      if (date) control.value = shown(control.value);
      const value = date ? inAddress(date) : control.value.trim() || none;
      return filter.change({ [name]: value }, false);
    };
    /** @type {HTMLInputElement} */
    const control = h("input", {
      name,
      placeholder,
      value: shown(filter.state()[name]),
      spellcheck: "false",
      onchange: guarded(take),
    });
    const node = field(`${label} (${zone()})`, control);
    node.classList.add("moment");
    return node;
  }
  const choice = select([...SPANS, [TYPED, "From, to…"]], {
    name: "span",
    value: isTyped ? TYPED : since,
    onchange: ({ target }) => choose(target.value),
  });
  return [
    field("Time", choice),
    isTyped && [end("From", "since", "all", "the first"), end("To", "until", "", "now")],
  ];
}
