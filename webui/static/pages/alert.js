import { acknowledge } from "../lib/acknowledging.js";
import { block, tuningButtons } from "../lib/alert-actions.js";
import { signatureOf } from "../lib/alert-tables.js";
import { get, path, post, withQuery } from "../lib/api.js";
import { captureOf, captureOffer } from "../lib/capture.js";
import { isElsewhere } from "../lib/cluster.js";
import { liveFlow, sidesOf } from "../lib/connection.js";
import { form } from "../lib/dialogs.js";
import { fill, h, may, subject } from "../lib/dom.js";
import { draft, keep } from "../lib/drafts.js";
import { asText, hexDump, secondsOf, time } from "../lib/format.js";
import { bothSides, connectionPath, hostLink, hostUntil } from "../lib/links.js";
import { listCard, listOf } from "../lib/list-alerts.js";
import { ruleFacts } from "../lib/rule-list.js";
import {
  badge,
  button,
  card,
  facts,
  guarded,
  heading,
  page,
  severity,
  tabs,
} from "../lib/widgets.js";

const [summary, said, record] = [h(".contents"), h(".stack"), h("pre.wrap")];

/** A newer alert's packets may not have reached the capture's files. */
const FRESH_SECONDS = 10;

const OUTCOMES = {
  blocked: "The packet was dropped.",
  allowed: "This rule did not stop the packet.",
  unconfirmed:
    "The engine would have dropped it, but its step was letting packets pass uninspected at the time.",
};

/** @param {Api.AlertDetail} alert */
function actions(alert) {
  const { rule, id, acknowledged } = alert;
  const toggle = () => acknowledge({ ids: [id] }, !acknowledged, redraw);
  return h(
    ".row",
    button(acknowledged ? "Reopen" : "Acknowledge", toggle, "primary", { "data-key": "state" }),
    rule?.set && tuningButtons(alert, { ...rule, set: rule.set }, redraw),
    Boolean(alert.src_ip || alert.dest_ip) && button("Block the address", () => block(alert)),
  );
}

/**
 * An engine sees one side of a NAT. This names the hosts as the connection arrived at the chain.
 * @param {Api.Alert} alert
 * @param {Api.ConnectionSide[]} sides
 */
function hosts(alert, [arrived, left]) {
  if (!arrived?.src_ip) return false;
  const before = hostUntil(arrived.src_ip, secondsOf(alert.timestamp));
  return [
    facts([
      ["Client", bothSides(arrived, left, "src")],
      ["Server", bothSides(arrived, left, "dest")],
    ]),
    h("p", h("a", { href: before }, "What the client did before")),
  ];
}

/**
 * It is filled in later, since the capture is read from disk.
 * @param {Api.Alert} alert
 */
function connection(alert) {
  const { chain, flow_id: flowId } = alert;
  if (flowId === undefined)
    return card(
      "Connection",
      h("p.muted", "This alert has no flow ID, so its connection is not known."),
    );
  if (isElsewhere(alert))
    return card(
      "Connection",
      h("p.muted", `Its records and packets are in the web UI of ${alert.member}.`),
    );
  const [ends, offer] = [h(".stack"), h(".stack", h("p.muted", "Looking in the capture…"))];
  const look = guarded(async () => {
    /** @type {[Api.ConnectionTimeline, Api.Flow | string]} */
    const [stored, flow] = await Promise.all([
      get(connectionPath(chain, flowId), { limit: 1 }),
      liveFlow(chain, flowId),
    ]);
    fill(ends, hosts(alert, sidesOf(flow, stored)));
    const capture = await captureOf(chain, flowId);
    fill(offer, captureOffer(chain, flowId, capture));
    const age = Date.now() / 1000 - secondsOf(alert.timestamp);
    const isWhole = typeof capture !== "string" && capture.whole;
    if (!isWhole && Math.abs(age) < FRESH_SECONDS) setTimeout(look, 2000);
  });
  look();
  const open = h("a.button", { href: connectionPath(chain, flowId) }, "Open the connection");
  return card("", h(".row", h("h2.grow", "Connection"), open), h(".columns", ends, offer));
}

/** @param {Api.AlertDetail} alert */
function packet({ id, decoded }) {
  /** @param {string} hex */
  const dump = (hex) => (hex ? h("pre", hexDump(hex)) : h("p.muted", "There is none."));
  return card(
    "Packet",
    tabs({
      Payload: () => (decoded.payload ? h("pre.wrap", asText(decoded.payload)) : dump("")),
      "Payload in hex": () => dump(decoded.payload),
      Headers: () =>
        h(
          ".fields",
          decoded.layers.map(({ layer, fields }) =>
            h(".stack", h("h3", layer), h(".mono", facts(fields))),
          ),
        ),
      Frame: () => dump(decoded.packet),
    }),
    decoded.packet &&
      h("div", h("a.button", { href: `/api/v1/alerts/${id}/pcap` }, "Download this packet")),
  );
}

function commentForm() {
  const key = `comment ${subject}`;
  const text = h("textarea", {
    name: "text",
    rows: 2,
    required: true,
    maxlength: 4000,
    "aria-label": "Comment",
  });
  draft(key, text);
  return form(text, "Comment", async (given) => {
    const sent = text.value;
    await post(path`/alerts/${subject}/comments`, given);
    if (text.value.startsWith(sent)) text.value = text.value.slice(sent.length).trimStart();
    keep(key, text.value || null);
    await redraw();
  });
}

/** @param {Api.AlertDetail} alert */
const comments = ({ comments: found }) =>
  found.length
    ? found.map((each) =>
        h("div", h("p.muted", `${each.author}, ${time(each.time)}`), h("pre.wrap", each.text)),
      )
    : h("p.muted", "There are none.");

/** @param {Api.AlertRule | null} rule */
const ruleCard = (rule) =>
  card(
    "Rule",
    rule
      ? [
          ruleFacts(rule),
          rule.set
            ? h("a", { href: path`/rules/${rule.set}?q=${rule.sid}` }, `In the set ${rule.set}`)
            : h("p.muted", "It is from a file. Import that into a rule set to tune it here."),
        ]
      : h("p.muted", "No rule set has this rule now."),
  );

/**
 * Draws what can change. The comment that is being typed is no part of that.
 * @returns {Promise<Api.AlertDetail>}
 */
async function redraw() {
  /** @type {Api.AlertDetail} */
  const alert = await get(path`/alerts/${subject}`);
  const { rule, decoded, comments: _, ...eve } = alert;
  const list = !rule?.set && listOf(alert);
  const origin = list ? await listCard(alert, list, redraw) : ruleCard(rule);
  /**
   * @param {Ui.Content} text
   * @param {Record<string, string | number>} query
   */
  const related = (text, query) =>
    h("a", { href: withQuery("/alerts", { since: "all", acknowledged: "any", ...query }) }, text);
  fill(
    summary,
    heading(signatureOf(alert)),
    may("operator") && actions(alert),
    h(
      ".columns",
      card(
        "Alert",
        facts([
          ["Action", [badge(alert.alert.action), " ", OUTCOMES[alert.alert.action]]],
          ["Severity", [severity(alert.alert.severity), " ", alert.alert.category]],
          ["Time", time(alert.timestamp)],
          ["Chain", alert.chain],
          alert.member ? ["Member", h("a", { href: "/cluster" }, alert.member)] : false,
          ["Source", hostLink(alert, "src")],
          ["Destination", hostLink(alert, "dest")],
          ["Protocol", [alert.proto, alert.app_proto].filter(Boolean).join(", ")],
          ["SID", related(alert.alert.signature_id, { sid: alert.alert.signature_id })],
          ["State", alert.acknowledged ? badge("acknowledged", "good") : badge("new")],
        ]),
      ),
      origin,
    ),
  );
  fill(said, comments(alert));
  fill(record, JSON.stringify(eve, null, 2));
  return alert;
}

page(async () => {
  const alert = await redraw();
  return [
    summary,
    connection(alert),
    packet(alert),
    card("Comments", said, may("operator") && commentForm()),
    h("details.card", h("summary", "The EVE record"), record),
  ];
});
