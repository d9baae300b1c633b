import { get, path, post, send, withQuery } from "../lib/api.js";
import { captureOf, captureOffer } from "../lib/capture.js";
import { isElsewhere } from "../lib/cluster.js";
import { liveFlow, sidesOf } from "../lib/connection.js";
import { dialog, form, report } from "../lib/dialogs.js";
import { storedSet } from "../lib/differences.js";
import { fill, h, may, subject } from "../lib/dom.js";
import { address, asText, hexDump, secondsOf, time } from "../lib/format.js";
import { bothSides, connectionPath, hostLink, hostUntil } from "../lib/links.js";
import { listCard, listOf } from "../lib/list-alerts.js";
import { drops, exceptionCommentField, exceptionOffer } from "../lib/rule-exceptions.js";
import { ruleFacts } from "../lib/rule-list.js";
import { changeAndApply } from "../lib/versions.js";
import {
  badge,
  button,
  card,
  facts,
  field,
  guarded,
  heading,
  page,
  select,
  severity,
  tabs,
} from "../lib/widgets.js";

/** A newer alert's packets may not have reached the capture's files. */
const FRESH_SECONDS = 10;

const OUTCOMES = {
  blocked: "The packet was dropped.",
  allowed: "This rule did not stop the packet.",
  unconfirmed:
    "The engine would have dropped it, but its step was letting packets pass uninspected at the time.",
};

/** @type {[Api.End, string][]} */
const ENDS = [
  ["src", "source"],
  ["dest", "destination"],
];

/** @type {Ui.Choice[]} */
const DURATIONS = [
  [3600, "1 hour"],
  [600, "10 minutes"],
  [86400, "1 day"],
  [604800, "7 days"],
];

/**
 * Changes the alert's rule set, and applies that if asked.
 * @param {Api.Rule & {set: string}} rule
 * @param {string} title
 * @param {Ui.Content} content
 * @param {(set: string, given: Ui.Fields) => Promise<Api.Change>} change
 */
async function tune(rule, title, content, change) {
  const set = storedSet(rule.set);
  const about = h("p", `${rule.message} (${rule.sid}), in the set ${rule.set}.`);
  const result = await changeAndApply(set, title, [about, content], (given) =>
    change(set.address, given),
  );
  if (result) await page(build);
}

/**
 * The alert's addresses, to choose one from.
 * @param {Api.Alert} alert
 * @returns {[Api.End, string][]}
 */
const endsOf = (alert) =>
  ENDS.filter(([end]) => alert[`${end}_ip`]).map(([end, name]) => [
    end,
    `The ${name}, ${address(alert[`${end}_ip`])}`,
  ]);

/**
 * @param {Api.Alert} alert
 * @param {string} end
 */
const addressAt = (alert, end) => address(end === "src" ? alert.src_ip : alert.dest_ip);

/**
 * @param {Api.Alert} alert
 * @param {Api.Rule & {set: string}} rule
 */
function tuningButtons(alert, rule) {
  /**
   * @param {"off" | "drop"} action
   * @param {string} title
   * @param {string} text
   */
  const setTo = (action, title, text) => () =>
    tune(rule, title, h("p.muted", text), (set) =>
      send("PUT", `${set}/rules/${rule.gid}:${rule.sid}`, { action }),
    );
  const { gid, sid } = rule;
  /** @type {(set: string, given: Ui.Fields) => Promise<Api.Change>} */
  const addException = async (set, { end, comment }) => {
    if (!end) throw new Error("Choose the host to let through, or disable the rule.");
    return post(`${set}/exceptions`, { gid, sid, ip: addressAt(alert, end), comment });
  };
  const letThrough = () =>
    tune(
      rule,
      "Let a host through",
      [
        h("p.muted", "This rule will neither drop nor alert on packets from or to that host."),
        field("Host", select(endsOf(alert), { name: "end" })),
        exceptionCommentField(),
      ],
      addException,
    );
  const suppress = () =>
    tune(
      rule,
      "Suppress",
      [
        field("For", select([...endsOf(alert), ["", "Every address"]], { name: "end" })),
        drops(rule) && exceptionOffer(),
      ],
      (set, given) => {
        if (given.except) return addException(set, given);
        const { end } = given;
        const track = end === "src" ? "by_src" : "by_dst";
        return post(`${set}/suppressions`, {
          gid,
          sid,
          ...(end && { ip: addressAt(alert, end), track }),
        });
      },
    );
  return [
    drops(rule) && endsOf(alert).length > 0 && button("Let a host through", letThrough),
    button("Suppress", suppress),
    button("Disable the rule", setTo("off", "Disable the rule", "It will neither alert nor drop.")),
    rule.state !== "drop" &&
      button(
        "Make it drop",
        setTo("drop", "Make it drop", "Steps in ips mode will drop what it matches."),
      ),
  ];
}

/** @param {Api.AlertDetail} alert */
function actions(alert) {
  const { rule, id, acknowledged } = alert;
  const ends = endsOf(alert);
  const block = async () => {
    const done = await dialog(
      "Block an address",
      [
        h("p.muted", `${alert.chain} drops every packet from it and to it.`),
        h(
          ".fields",
          field("Address", select(ends, { name: "end" })),
          field("For", select(DURATIONS, { name: "seconds" })),
        ),
      ],
      "Block",
      ({ end, seconds }) =>
        post(path`/chains/${alert.chain}/blocks`, { address: addressAt(alert, end), seconds }),
    );
    if (done) await report("The address is blocked", done);
  };
  const toggle = async () => {
    await post("/alerts/acknowledge", { ids: [id], acknowledged: !acknowledged });
    await page(build);
  };
  return h(
    ".row",
    button(acknowledged ? "Reopen" : "Acknowledge", toggle, "primary"),
    rule?.set && tuningButtons(alert, { ...rule, set: rule.set }),
    ends.length > 0 && button("Block the address", block),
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

/** @param {Api.AlertDetail} alert */
function comments({ id, comments: found }) {
  const text = h("textarea", {
    name: "text",
    rows: 2,
    required: true,
    maxlength: 4000,
    "aria-label": "Comment",
  });
  return card(
    "Comments",
    found.map((each) =>
      h("div", h("p.muted", `${each.author}, ${time(each.time)}`), h("pre.wrap", each.text)),
    ),
    may("operator")
      ? form(text, "Comment", async (given) => {
          await post(`/alerts/${id}/comments`, given);
          await page(build);
        })
      : !found.length && h("p.muted", "There are none."),
  );
}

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

async function build() {
  /** @type {Api.AlertDetail} */
  const alert = await get(path`/alerts/${subject}`);
  const { rule, decoded, comments: _, ...eve } = alert;
  const list = !rule?.set && listOf(alert);
  /**
   * @param {Ui.Content} text
   * @param {Record<string, string | number>} query
   */
  const related = (text, query) =>
    h("a", { href: withQuery("/alerts", { since: "all", acknowledged: "any", ...query }) }, text);
  return [
    heading(alert.alert.signature || `SID ${alert.alert.signature_id}`),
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
          alert.acknowledged && ["State", badge("acknowledged", "good")],
        ]),
      ),
      list ? await listCard(alert, list, () => page(build)) : ruleCard(rule),
    ),
    connection(alert),
    packet(alert),
    comments(alert),
    h("details.card", h("summary", "The EVE record"), h("pre.wrap", JSON.stringify(eve, null, 2))),
  ];
}

page(build);
