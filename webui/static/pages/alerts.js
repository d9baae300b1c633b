import { AddressFilter, chainNames } from "../lib/address-filter.js";
import { get, post, withQuery } from "../lib/api.js";
import { chart } from "../lib/charts.js";
import { isElsewhere, memberNames, silenceNotices } from "../lib/cluster.js";
import { dialog } from "../lib/dialogs.js";
import { fill, h, may, ownMember } from "../lib/dom.js";
import { address, count, endpoint, messageOf, plural, time } from "../lib/format.js";
import { connectionLink } from "../lib/links.js";
import {
  badge,
  button,
  card,
  checkbox,
  empty,
  heading,
  isHeld,
  page,
  repeat,
  severity,
  table,
  toast,
} from "../lib/widgets.js";

const [results, total, links] = [h(".stack"), h("span.muted.grow"), h("span.row")];
const silence = h(".stack", { hidden: true });
const live = checkbox("Live", "live", { checked: true });
/** @type {Api.Histogram} */
let bars = { seconds: 0, bars: [], total: 0, partial: false };
/** @type {(string | null)[]} */
let cursors = [];
/** @type {string[]} */
let chains = [];
/** @type {string[]} */
let members = [];
let turn = 0;
let shown = "";

const search = new AddressFilter(
  { since: "24h", acknowledged: "false", view: "list" },
  fields,
  () => {
    cursors = [];
    return refresh();
  },
);

function filter() {
  const { view, acknowledged, ...given } = search.given();
  return { ...given, ...(acknowledged && acknowledged !== "any" && { acknowledged }) };
}

const histogram = chart(
  "Alerts over time",
  "bar",
  { Alerts: "accent" },
  {
    onPick(index) {
      /** @param {number} seconds */
      const moment = (seconds) => new Date(seconds * 1000).toISOString();
      search.change({
        since: moment(bars.bars[index][0]),
        until: moment(bars.bars[index][0] + bars.seconds),
      });
    },
  },
);

/** @returns {Ui.Content} */
function fields() {
  return [
    search.span(),
    search.typed("Signature", "text", "any words"),
    search.typed("SID", "sid", "any", false),
    search.typed("Address", "address", "10.0.0.0/8"),
    search.choice("Severity", "severity", [
      ["", "Any"],
      [1, "High"],
      [2, "Medium or high"],
    ]),
    search.choice("Action", "action", [["", "Any"], "allowed", "blocked", "unconfirmed"]),
    search.chain(chains),
    ownMember && search.choice("Member", "member", [["", "Any"], ...members]),
    search.choice("Show", "acknowledged", [
      ["false", "New"],
      ["true", "Acknowledged"],
      ["any", "Both"],
    ]),
    search.choice("View", "view", [
      ["list", "List"],
      ["groups", "By signature"],
    ]),
  ];
}

/** @param {{ids: number[]} | {filter: Record<string, string | number>}} which */
async function acknowledge(which, acknowledged = true) {
  /** @type {{changed: number, more: boolean, silent?: Api.Silent}} */
  const { changed, more, silent } = await post("/alerts/acknowledge", { ...which, acknowledged });
  for (const name of Object.keys(silent ?? {}))
    toast(`The alerts of ${name} are unchanged, since it does not answer`, "bad");
  if (changed > 1)
    toast(`${plural(changed, "alert")} acknowledged${more ? ". There are more" : ""}`);
  await refresh();
}

/** @param {Api.AlertPage} found */
function listView({ alerts, next }) {
  /**
   * @param {Api.Alert} alert
   * @param {Api.End} side
   */
  const end = (alert, side) =>
    h(
      "a.mono",
      { href: search.address({ address: address(alert[`${side}_ip`]) }) },
      endpoint(alert, side),
    );
  /** @param {typeof cursors} list */
  const turnTo = (list) => () => {
    cursors = list;
    return refresh();
  };
  /** @type {Ui.Column<Api.Alert>[]} */
  const member = ownMember ? [["Member", (alert) => alert.member, "optional"]] : [];
  return (
    alerts.length > 0 && [
      table(
        [
          ["Time", (alert) => time(alert.timestamp), "optional"],
          ["Severity", (alert) => severity(alert.alert.severity), "optional"],
          [
            "Signature",
            (alert) => [
              h(
                "a",
                { href: `/alerts/${alert.id}` },
                alert.alert.signature || `SID ${alert.alert.signature_id}`,
              ),
              h(
                "p.muted.compact",
                `${time(alert.timestamp).slice(5)} from ${address(alert.src_ip)}`,
              ),
            ],
            "text",
          ],
          ["Source", (alert) => end(alert, "src"), "optional"],
          ["Destination", (alert) => end(alert, "dest"), "optional"],
          ["Chain", (alert) => alert.chain, "optional"],
          ...member,
          ["Action", (alert) => badge(alert.alert.action)],
          ["", (alert) => !isElsewhere(alert) && connectionLink(alert), "optional"],
          [
            "",
            ({ id, acknowledged }) =>
              may("operator") &&
              button(
                acknowledged ? "↺" : "✓",
                () => acknowledge({ ids: [id] }, !acknowledged),
                "quiet",
                {
                  title: acknowledged ? "Reopen" : "Acknowledge",
                  "aria-label": acknowledged ? "Reopen" : "Acknowledge",
                },
              ),
          ],
        ],
        alerts,
      ),
      (next || cursors.length > 0) &&
        h(
          ".row",
          h("span.grow"),
          button("Newer", turnTo(cursors.slice(0, -1)), "", { disabled: !cursors.length }),
          button("Older", turnTo([...cursors, next]), "", { disabled: !next }),
        ),
    ]
  );
}

/** @param {Api.AlertGroups} found */
function groupView({ groups, signatures }) {
  return (
    groups.length > 0 && [
      table(
        [
          ["Alerts", (group) => count(group.count), "number"],
          ["Severity", (group) => severity(group.severity), "optional"],
          [
            "Signature",
            (group) =>
              h(
                "a",
                { href: search.address({ view: "", sid: group.sid }) },
                group.signature || `SID ${group.sid}`,
              ),
            "text",
          ],
          ["SID", (group) => group.sid, "mono.optional"],
          ["Blocked", (group) => count(group.blocked), "number"],
          ["Last", (group) => time(group.last), "optional"],
          [
            "",
            ({ gid, sid }) =>
              may("operator") &&
              button("✓", () => acknowledge({ filter: { ...filter(), gid, sid } }), "quiet", {
                title: "Acknowledge these",
                "aria-label": "Acknowledge these",
              }),
          ],
        ],
        groups,
      ),
      signatures > groups.length &&
        h("p.muted", `These are the top ${groups.length} of ${count(signatures)} signatures.`),
    ]
  );
}

async function refresh() {
  const [mine, wanted, grouped] = [++turn, filter(), search.state().view === "groups"];
  /** @type {Api.AlertPage | Api.AlertGroups} */
  let found;
  try {
    [found, bars] = await Promise.all([
      grouped
        ? get("/alerts/groups", wanted)
        : get("/alerts", { ...wanted, before: cursors.at(-1) }),
      get("/alerts/histogram", wanted),
    ]);
  } catch (error) {
    shown = "";
    return mine === turn && fill(results, search.refuse(messageOf(error)));
  }
  if (mine !== turn) return;
  search.accept();
  histogram.show(
    bars.bars.map(([moment]) => moment),
    bars.bars.map(([, n]) => n),
  );
  total.textContent = bars.partial
    ? `The latest ${plural(bars.total, "alert")} are counted`
    : plural(bars.total, "alert");
  const latest = JSON.stringify([found, wanted]);
  if (latest === shown) return;
  shown = latest;
  const notices = silenceNotices(found.silent);
  fill(silence, notices);
  silence.hidden = !notices.length;
  const exported = { ...wanted, skip_silent: notices.length ? "true" : "" };
  fill(
    links,
    [
      ["CSV", "csv"],
      ["EVE JSON", "eve"],
    ].map(([text, format]) =>
      h("a.button", { href: withQuery("/api/v1/alerts/export", { ...exported, format }) }, text),
    ),
  );
  fill(
    results,
    ("groups" in found ? groupView(found) : listView(found)) ||
      (location.search
        ? empty(
            "No alert fits",
            "Widen the time, or clear the filter.",
            h("a.button", { href: "/alerts" }, "Clear the filter"),
          )
        : empty(
            "No new alerts in the last 24 hours",
            "To test a chain that has the starter rules, request /tandem-test-alert through it.",
          )),
  );
}

async function acknowledgeAll() {
  const wanted = { until: new Date().toISOString(), ...filter() };
  await dialog(
    "Acknowledge all",
    h("p", "All the alerts that fit the filter, up to now."),
    "Acknowledge",
    async () => {
      await acknowledge({ filter: wanted });
      return true;
    },
  );
}

page(async () => {
  [chains, members] = await Promise.all([chainNames(), memberNames()]);
  search.draw();
  await refresh();
  repeat(
    2,
    () => live.querySelector(":checked") && !cursors.length && !isHeld(results) && refresh(),
  );
  return [
    heading("Alerts", live, links),
    silence,
    card("", search.bar, histogram.node),
    card(
      "",
      h(".row", total, may("operator") && button("Acknowledge all", acknowledgeAll)),
      results,
    ),
  ];
});
