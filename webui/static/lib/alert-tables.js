// The rows of the Alerts page: single alerts, or their counts by signature.

import { isElsewhere } from "./cluster.js";
import { h, may, ownMember } from "./dom.js";
import { address, count, endpoint, plural, time } from "./format.js";
import { connectionLink } from "./links.js";
import { badge, button, severity, table } from "./widgets.js";

/** @typedef {import("./address-filter.js").AddressFilter} AddressFilter */

/**
 * @param {boolean} done Whether it acknowledges, or else reopens.
 * @param {string} what
 * @param {string} key Its row's.
 * @param {() => unknown} action
 */
function tick(done, what, key, action) {
  const label = `${done ? "Acknowledge" : "Reopen"} ${what}`;
  const attributes = { title: label, "aria-label": label, "data-key": `tick ${key}` };
  return may("operator") && button(done ? "✓" : "↺", action, "quiet.tick", attributes);
}

/** @param {Api.Alert} alert */
export const signatureOf = ({ alert }) => alert.signature || `SID ${alert.signature_id}`;

/**
 * @param {Api.Alert[]} alerts
 * @param {AddressFilter} filter
 * @param {(alert: Api.Alert) => unknown} toggle
 */
export function alertTable(alerts, filter, toggle) {
  /**
   * @param {Api.Alert} alert
   * @param {Api.End} side
   */
  const end = (alert, side) =>
    alert[`${side}_ip`] &&
    h(
      "a.mono",
      { href: filter.address({ address: address(alert[`${side}_ip`]) }) },
      endpoint(alert, side),
    );
  /** @param {Api.Alert} alert */
  const about = (alert) => [
    h("a", { href: `/alerts/${alert.id}` }, signatureOf(alert)),
    h(
      "p.muted.compact",
      time(alert.timestamp),
      alert.src_ip && `, ${address(alert.src_ip)} → ${address(alert.dest_ip)}`,
    ),
  ];
  /** @type {Ui.Column<Api.Alert>[]} */
  const member = ownMember ? [["Member", (alert) => alert.member, "optional"]] : [];
  return table(
    [
      ["Time", (alert) => time(alert.timestamp), "optional"],
      ["Severity", (alert) => severity(alert.alert.severity)],
      ["Signature", about, "text"],
      ["Source", (alert) => end(alert, "src"), "optional"],
      ["Destination", (alert) => end(alert, "dest"), "optional"],
      ["Chain", (alert) => alert.chain, "optional"],
      ...member,
      ["Action", (alert) => badge(alert.alert.action)],
      ["", (alert) => !isElsewhere(alert) && connectionLink(alert), "optional"],
      [
        "",
        (alert) =>
          tick(!alert.acknowledged, `alert ${alert.id}`, String(alert.id), () => toggle(alert)),
      ],
    ],
    alerts,
  );
}

/**
 * A group's tick acknowledges its new alerts. If it has none, it reopens the others.
 * @param {Api.AlertGroups} found
 * @param {AddressFilter} filter
 * @param {(group: Api.AlertGroup, done: boolean) => unknown} change
 */
export function groupTable({ groups, signatures, partial }, filter, change) {
  /** @param {Api.AlertGroup} group */
  const fresh = (group) => group.count - group.acknowledged;
  /** @param {Api.AlertGroup} group */
  const groupTick = (group) => {
    const [done, { gid, sid }] = [fresh(group) > 0, group];
    const alerts = partial ? "the alerts" : plural(fresh(group) || group.count, "alert");
    return tick(done, `${alerts} of SID ${sid}`, `${gid}:${sid}`, () => change(group, done));
  };
  /** @param {Api.AlertGroup} group */
  const link = ({ gid, sid, signature }) => {
    const isShared = groups.some((each) => each.sid === sid && each.gid !== gid);
    const href = filter.address({ view: "", sid, gid: isShared ? gid : "" });
    return h("a", { href }, signature || `SID ${sid}`);
  };
  /** @type {Ui.Column<Api.AlertGroup>[]} */
  const ofBoth =
    filter.state().acknowledged === "any" ? [["New", (each) => count(fresh(each)), "number"]] : [];
  return [
    table(
      [
        ["Severity", (group) => severity(group.severity)],
        ["Signature", link, "text"],
        ["SID", (group) => group.sid, "mono.optional"],
        ["Alerts", (group) => count(group.count), "number"],
        ...ofBoth,
        ["Blocked", (group) => count(group.blocked), "number"],
        ["Last", (group) => time(group.last), "optional"],
        ["", groupTick],
      ],
      groups,
    ),
    signatures > groups.length &&
      h("p.muted", `These are the top ${groups.length} of ${count(signatures)} signatures.`),
  ];
}
