import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { badge, card, empty, heading, page, table } from "../lib/widgets.js";

const LIMIT = 100;

/** @param {Api.AuditEntry} entry */
const outcome = ({ status }) =>
  status >= 400
    ? badge(`refused, ${status}`, "bad")
    : badge(status === 202 ? "started" : "done", "good");

page(async () => {
  const before = new URLSearchParams(location.search).get("before");
  /** @type {{entries: Api.AuditEntry[]}} */
  const { entries } = await get("/audit", { before, limit: LIMIT });
  return [
    heading("Audit log"),
    card(
      "",
      entries.length
        ? table(
            [
              ["Time", (entry) => time(entry.time)],
              ["User", (entry) => entry.user],
              ["From", (entry) => entry.address, "optional"],
              [
                "Action",
                (entry) => [h("span.mono", entry.action), h("p.muted.mono", entry.detail)],
                "text",
              ],
              ["Result", outcome],
            ],
            entries,
          )
        : empty("Nothing yet", "Every change and log-in is listed here."),
      entries.length === LIMIT &&
        h("div", h("a.button", { href: `/audit?before=${entries[LIMIT - 1].id}` }, "Older")),
    ),
  ];
});
