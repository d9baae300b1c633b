// An alert that a list has raised: which entry matched, and the two ways to let such traffic pass.

import { explainedChoice, forEveryHost, partiesOf } from "./alert-actions.js";
import { ApiError, get } from "./api.js";
import { storedList } from "./differences.js";
import { h, may } from "./dom.js";
import { address } from "./format.js";
import { listPath } from "./links.js";
import { addTo, allowDialog, verdict } from "./list-entries.js";
import { changeAndApply } from "./versions.js";
import { badge, button, card, facts, field, select } from "./widgets.js";

/** As in appliance/rules/step_lists.py. Snort's alerts have no metadata to name the list. */
const [FIRST_SID, MESSAGE] = [2_000_000_000, /^Tandem list ([\w-]+): /];
const LOOKUPS_MAX = 6;

/** @type {Record<Api.ListKind, (alert: Api.Alert) => (string | undefined)[]>} */
const SEEN = {
  addresses: (alert) => [
    alert.alert.signature.includes(": traffic from") ? alert.src_ip : alert.dest_ip,
  ],
  domains: ({ dns, tls, quic, http }) => [
    ...(dns?.queries ?? []).map((query) => query.rrname),
    (tls ?? quic)?.sni,
    http?.hostname,
  ],
  urls: ({ http }) => [http?.url?.startsWith("/") ? `${http.hostname}${http.url}` : http?.url],
  ja3: ({ tls, quic }) => [(tls ?? quic)?.ja3?.hash],
  ja4: ({ tls, quic }) => [(tls ?? quic)?.ja4],
  hashes: ({ files = [] }) => files.flatMap((file) => [file.sha256, file.sha1, file.md5]),
  ports: () => [],
};

/** @param {Api.Alert} alert */
export const listOf = ({ alert }) =>
  alert.signature_id >= FIRST_SID ? alert.signature.match(MESSAGE)?.[1] : undefined;

/**
 * What the list now says of the values in the alert. Of several, those that it knows.
 * @param {Ui.Stored} stored
 * @param {(string | undefined)[]} values
 */
async function lookUp(stored, values) {
  const asked = [...new Set(values)].filter(Boolean).slice(0, LOOKUPS_MAX);
  /** @type {Api.FoundEntries[]} */
  const found = await Promise.all(
    asked.map((q) => get(`${stored.address}/entries`, { q, limit: 1 })),
  );
  const lookups = found.flatMap((each) => each.lookup ?? []);
  const known = lookups.filter((each) => each.matches.length);
  return known.length ? known : lookups;
}

/**
 * @param {Ui.Stored} stored
 * @param {Api.Lookup[]} listed
 */
function allow(stored, listed) {
  const entries = listed.flatMap(({ item, matches }) => [item, ...matches.map((m) => m.entry)]);
  return allowDialog(stored, field("Entry", select([...new Set(entries)], { name: "entry" })));
}

/**
 * @param {Ui.Stored} stored
 * @param {Api.Alert} alert
 * @param {string[]} hosts
 */
async function exempt(stored, alert, hosts) {
  const { parties } = await partiesOf(alert);
  const choice = explainedChoice("Host", "host", hosts, (host) => [
    h("p", `The list ${stored.name} will not be applied to any traffic from or to ${host}.`),
    h("p.muted", "Exempting a server exempts every client's traffic with it."),
    parties.some((each) => each.address === host && each.role === "own") && forEveryHost(host),
  ]);
  return changeAndApply(stored, "Exempt this host", choice, ({ host }) =>
    addTo(stored, "exempt", [host]),
  );
}

/**
 * @param {Api.Alert} alert
 * @param {string} name The list's.
 * @param {() => unknown} redraw
 */
export async function listCard(alert, name, redraw) {
  const stored = storedList(name);
  /** @type {Api.List} */
  let list;
  try {
    list = await get(stored.address);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return card(
      "List",
      h("p.muted", `It is from the list ${name}, which cannot be shown: ${error.message}`),
    );
  }
  const seen = SEEN[list.kind](alert);
  const lookups = await lookUp(stored, seen);
  const listed = lookups.filter((each) => each.listed);
  const ends = [alert.src_ip, alert.dest_ip];
  const hosts = (alert.direction === "to_client" ? ends.toReversed() : ends)
    .filter((host) => host && !seen.includes(host))
    .map((host) => address(host));
  const spared = hosts.filter((host) => list.exempt.includes(host));
  return card(
    "List",
    facts([
      ["Name", h("a", { href: listPath(name) }, name)],
      ["On a match", badge(list.action)],
      lookups.length > 0 && ["Now", lookups.map((each) => h("p", verdict(each)))],
      spared.length > 0 && ["Exempt", spared.join(", ")],
    ]),
    may("operator") &&
      h(
        ".row",
        listed.length > 0 &&
          button("Allow this entry", async () => (await allow(stored, listed)) && redraw()),
        hosts.length > 0 &&
          button("Exempt this host", async () => (await exempt(stored, alert, hosts)) && redraw()),
      ),
  );
}
