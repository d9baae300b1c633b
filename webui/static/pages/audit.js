import { FieldError, get, withQuery } from "../lib/api.js";
import { form } from "../lib/dialogs.js";
import { fill, h } from "../lib/dom.js";
import { showFieldError } from "../lib/field-errors.js";
import { messageOf, time, zone } from "../lib/format.js";
import {
  badge,
  card,
  empty,
  field,
  heading,
  input,
  notice,
  page,
  select,
  table,
} from "../lib/widgets.js";

const LIMIT = 50;
const FILTERS = ["q", "user", "kind", "outcome", "since", "until"];

/** @type {Ui.Choice[]} */
const KINDS = [
  ["", "Any"],
  ["sessions", "Log-ins and log-outs"],
  ["users", "Users and tokens"],
  ["alerts", "Alerts"],
  ["chains", "Chains"],
  ["rules", "Rule sets"],
  ["lists", "Lists"],
  ["packets", "Captures and traces"],
  ["settings", "Settings"],
  ["cluster", "Cluster"],
  ["other", "Other"],
];

const TONES = { done: "good", started: "muted", failed: "bad", refused: "warn" };

const asked = Object.fromEntries(new URLSearchParams(location.search));
const filter = Object.fromEntries(FILTERS.map((name) => [name, asked[name] ?? ""]));

/**
 * The address has seconds since 1970, so that it means the same in every time zone.
 * @param {string} name
 * @param {string} text In the browser's zone. A day or a minute counts whole.
 */
function seconds(name, text) {
  if (!text.trim()) return "";
  const rest = name === "until" ? "T23:59:59" : "T00:00:00";
  const typed = text.trim().replace(/\s+/, "T");
  const whole = typed + rest.slice(typed.length - 10);
  const moment = /^\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d)?)?$/.test(typed)
    ? Date.parse(whole) / 1000
    : NaN;
  if (!time(moment).startsWith(whole.slice(0, 10)))
    throw new FieldError(name, "Write a time like 2027-01-31 14:00, or a day like 2027-01-31.");
  return String(name === "until" ? moment + 0.999 : moment);
}

/** @param {string[]} users */
function filterForm(users) {
  /**
   * @param {string} label
   * @param {string} name
   */
  const moment = (label, name) =>
    input(`${label} (${zone()})`, name, {
      placeholder: "YYYY-MM-DD HH:MM",
      autocomplete: "off",
      value: Number(filter[name]) ? time(Number(filter[name])).slice(0, 19) : filter[name],
    });
  /**
   * @param {string} label
   * @param {string} name
   * @param {Ui.Choice[]} choices
   */
  const choice = (label, name, choices) =>
    field(label, select(choices, { name, value: filter[name] }));
  const names = new Set([...users, filter.user].filter(Boolean));
  return form(
    h(
      ".audit-filter",
      input("Text", "q", { type: "search", placeholder: "Such as chain edge", value: filter.q }),
      choice("User", "user", [["", "Anyone"], ...names]),
      choice("Kind of action", "kind", KINDS),
      choice("Outcome", "outcome", [["", "Any"], ...Object.keys(TONES)]),
      moment("From", "since"),
      moment("Until", "until"),
    ),
    "Filter",
    (given) => {
      const [since, until] = ["since", "until"].map((name) => seconds(name, given[name]));
      location.assign(withQuery("/audit", { ...given, since, until }));
    },
    location.search && h("a.button", { href: "/audit" }, "Clear"),
  );
}

/** @param {Api.AuditEntry} entry */
const what = ({ sentence, reason, action, detail, status }) =>
  h(
    "details.audit-entry",
    h("summary", sentence, reason && h("span.muted", ` (${reason})`)),
    h("p.muted.mono", action, action.startsWith("tandem") ? "" : `, status ${status}`),
    detail && h("p.muted.mono", detail),
  );

/** @param {Api.AuditPage} found */
function listing({ entries, next }) {
  if (!entries.length)
    return location.search
      ? empty("No entry fits", "Change the filter, or clear it.")
      : empty("Nothing yet", "Every change and log-in is listed here.");
  /**
   * @param {string} text
   * @param {number | null} before
   */
  const link = (text, before) =>
    h("a.button", { href: withQuery("/audit", { ...filter, before }) }, text);
  return [
    table(
      [
        ["Time", (entry) => time(entry.time)],
        ["What happened", what, "text"],
        ["Outcome", ({ outcome }) => badge(outcome, TONES[outcome])],
        ["From", (entry) => entry.address],
      ],
      entries,
    ),
    (asked.before || next) &&
      h(".row", asked.before && link("Newest", null), next && link("Older", next)),
  ];
}

page(async () => {
  /** @type {{users: string[]}} */
  const { users } = await get("/audit/users");
  const [filters, results] = [filterForm(users), card("")];
  try {
    fill(results, listing(await get("/audit", { ...asked, limit: LIMIT })));
  } catch (error) {
    const isShown = showFieldError(filters, error);
    fill(
      results,
      notice(isShown ? "The filter is not valid, so no entry is shown." : messageOf(error), "bad"),
    );
  }
  return [heading("Audit log"), card("", filters), results];
});
