import { acknowledge, askAndAcknowledge } from "../lib/acknowledging.js";
import { AddressFilter, chainNames } from "../lib/address-filter.js";
import { alertTable, groupTable } from "../lib/alert-tables.js";
import { get, withQuery } from "../lib/api.js";
import { chart } from "../lib/charts.js";
import { memberNames, silenceNotices } from "../lib/cluster.js";
import { fill, h, may, ownMember } from "../lib/dom.js";
import { duration, plural, time } from "../lib/format.js";
import { button, card, empty, heading, isHeld, notice, page, repeat } from "../lib/widgets.js";

const REFRESH_SECONDS = 2;
const SEARCHED =
  "Text finds words in any order: any part of the signature, or whole words of the request's " +
  "method, URL, host name, user agent, referrer, DNS name, TLS server name or certificate, file " +
  "name or hash. Put a phrase in quotes.";

const [results, notices] = [h(".stack.alert-rows"), h(".stack", { hidden: true })];
const [total, legend] = [h("span.muted.grow"), h("p.muted.hint")];
const changeAll = button("Acknowledge all", () => askAbout({}, !showsAcknowledged()));
const exports = Object.entries({ csv: "CSV", eve: "EVE JSON" }).map(([format, text]) => ({
  format,
  link: h("a.button", { role: "link" }, text),
}));

/** @type {Api.Histogram | undefined} */
let bars;
/** @type {string[]} */
let chains = [];
/** @type {string[]} */
let members = [];
/**
 * What the page shows. Its filter has the bounds that keep later alerts out.
 * @type {{filter: Record<string, string>, bounds: Api.Bounds, described: string,
 *   lacksMembers: boolean} | undefined}
 */
let shown;
let drawn = "";
let turn = 0;
let pending = 0;

const search = new AddressFilter(
  { since: "24h", acknowledged: "false", view: "list" },
  fields,
  () => refresh(),
);
const showsAcknowledged = () => shown?.filter.acknowledged === "true";

const histogram = chart(
  "Alerts over time",
  "bar",
  { Alerts: "accent" },
  {
    onPick(index) {
      if (!bars) return;
      const [start] = bars.bars[index];
      /** @param {number} seconds */
      const moment = (seconds) => new Date(seconds * 1000).toISOString();
      search.change({ since: moment(start), until: moment(start + bars.seconds) });
    },
  },
);
const overTime = h(".stack", histogram.node, legend);

/** @returns {Ui.Content} */
function fields() {
  return [
    search.span(),
    search.text("log4shell uri"),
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
    search.ifGiven({ gid: "GID", flow_id: "Flow ID", community_id: "Community ID" }),
    search.hint(SEARCHED),
  ];
}

/** After a change: the same alerts, so that no new one slips in under the pointer. */
async function redraw() {
  const ticks = () => [...results.querySelectorAll("button.tick")];
  const place = ticks().findIndex((each) => each.matches(":focus-visible"));
  await refresh({ bounds: shown?.bounds });
  const next = ticks()[place] ?? ticks().at(-1);
  if (place >= 0 && document.activeElement === document.body && next instanceof HTMLElement)
    next.focus();
}

/**
 * @param {{gid?: number, sid?: number}} rule
 * @param {boolean} done
 */
function askAbout(rule, done) {
  if (!shown) return;
  const described = rule.sid ? `${shown.described}, SID ${rule.sid}` : shown.described;
  return askAndAcknowledge({ ...shown.filter, ...rule }, described, done, redraw);
}

/** @param {Api.AlertPage | Api.AlertGroups} found */
function rows(found) {
  if ("groups" in found)
    return (
      found.groups.length > 0 &&
      groupTable(found, search, ({ gid, sid }, done) =>
        found.partial // so its count may not be all
          ? askAbout({ gid, sid }, done)
          : shown && acknowledge({ filter: { ...shown.filter, gid, sid } }, done, redraw),
      )
    );
  return (
    found.alerts.length > 0 &&
    alertTable(found.alerts, search, ({ id, acknowledged }) =>
      acknowledge({ ids: [id] }, !acknowledged, redraw),
    )
  );
}

function nothing() {
  if (search.state().before) return empty("No older alert fits", "Go back to the newest.");
  if (search.isNarrowed())
    return empty("No alert fits", "Widen the time, or clear the filter.", search.clearing());
  return empty(
    "No new alerts in the last 24 hours",
    "To test a chain that has the starter rules, request /tandem-test-alert through it.",
  );
}

/** @param {Api.Histogram} [counted] Nothing while the filter is refused. */
function showCounts(counted) {
  // Before the alerts that were counted, a bar of 0 would be false.
  const first = counted?.partial ? counted.bars.findIndex(([, alerts]) => alerts) : 0;
  bars = counted && { ...counted, bars: counted.bars.slice(first) };
  overTime.hidden = !bars;
  changeAll.disabled = !bars?.total;
  const label = showsAcknowledged() ? "Reopen all" : "Acknowledge all";
  if (changeAll.textContent !== label) changeAll.textContent = label;
  // Members that did not answer are outside the bounds, and the page says that they are missing.
  const exported = { ...shown?.filter, skip_silent: shown?.lacksMembers ? "true" : "" };
  for (const { format, link } of exports) {
    link.ariaDisabled = shown ? null : "true";
    if (shown) link.href = withQuery("/api/v1/alerts/export", { ...exported, format });
    else link.removeAttribute("href");
  }
  if (!bars) return fill(total);
  const alerts = plural(bars.total, "alert");
  total.textContent = bars.partial ? `The latest ${alerts} are counted` : alerts;
  const width = bars.seconds < 86400 ? duration(bars.seconds) : plural(bars.seconds / 86400, "day");
  const start = bars.bars.length ? `From ${time(bars.bars[0][0])}. ` : "";
  legend.textContent = `${start}Each bar covers ${width} from its time. Choose one to see its alerts.`;
  histogram.show(
    bars.bars.map(([moment]) => moment),
    bars.bars.map(([, n]) => n),
  );
}

/** @param {Ui.Content[]} lines */
function showNotices(...lines) {
  fill(notices, lines);
  notices.hidden = !notices.children.length;
}

/** @param {Api.Bounds} [earlier] */
async function load(earlier) {
  const { view, before, acknowledged, ...rest } = search.checked();
  const wanted = { ...rest, ...(acknowledged !== "any" && { acknowledged }), ...earlier };
  /** @type {Api.AlertPage | Api.AlertGroups} */
  const found = await (view === "groups"
    ? get("/alerts/groups", wanted)
    : get("/alerts", { ...wanted, before }));
  /** @type {Record<string, string>} */
  const filter = { ...wanted, ...found.bounds };
  /** @type {Api.Histogram} */
  const counted = await get("/alerts/histogram", filter);
  return { found, filter, counted };
}

/** @param {{isLive?: boolean, bounds?: Api.Bounds}} how */
async function refresh({ isLive = false, bounds } = {}) {
  const mine = ++turn;
  pending++;
  const loaded = await load(bounds).catch((error) => ({ error }));
  pending--;
  if (mine !== turn || (isLive && holdsStill())) return;
  if ("error" in loaded) {
    [shown, drawn] = [undefined, ""];
    showCounts();
    showNotices();
    return fill(results, search.refuse(loaded.error));
  }
  const { found, filter, counted } = loaded;
  search.accept();
  const lacksMembers = Object.keys(found.silent ?? {}).length > 0;
  shown = { filter, bounds: found.bounds, described: search.inWords(), lacksMembers };
  showCounts(counted);
  const isIncomplete = counted.indexing && Boolean(filter.text);
  const latest = JSON.stringify([{ ...found, bounds: null }, location.search, isIncomplete]);
  if (latest === drawn) return;
  drawn = latest;
  showNotices(
    silenceNotices(found.silent),
    isIncomplete &&
      notice("Since the upgrade, some older alerts are still found only by their signatures."),
  );
  fill(results, rows(found) || nothing(), "next" in found && search.pager(found.next, results));
}

const holdsStill = () => isHeld(results) || Boolean(document.querySelector("dialog[open]"));

page(async () => {
  [chains, members] = await Promise.all([chainNames(), memberNames()]);
  search.draw();
  await refresh();
  const again = () => search.isLive() && !pending && !holdsStill() && refresh({ isLive: true });
  setTimeout(() => repeat(REFRESH_SECONDS, again), REFRESH_SECONDS * 1000);
  return [
    heading(
      "Alerts",
      search.live,
      exports.map(({ link }) => link),
    ),
    notices,
    card("", search.folded("Filter and chart", overTime)),
    card("", h(".row", total, may("operator") && changeAll), results),
  ];
});
