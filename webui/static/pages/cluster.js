import { get, send, withQuery } from "../lib/api.js";
import { dialog, report } from "../lib/dialogs.js";
import { fill, h, may } from "../lib/dom.js";
import { count, duration, plural } from "../lib/format.js";
import { keepFresh, update } from "../lib/refreshing.js";
import {
  badge,
  button,
  card,
  checkbox,
  empty,
  facts,
  heading,
  notice,
  page,
  table,
} from "../lib/widgets.js";

const POLL_SECONDS = 2;
/** A cluster that has lost members takes some seconds to find that out. */
const STALE_SECONDS = 8;

/** @type {Record<string, string>} */
const TONES = {
  up: "good",
  joining: "warn",
  starting: "warn",
  current: "good",
  changing: "warn",
  unknown: "warn",
  stopped_here: "warn",
  own: "muted",
};

/** @type {Record<string, string>} */
const WORDS = { down: "stopped", current: "applied", behind: "not applied" };

/** @param {string} name */
const words = (name) => WORDS[name] ?? name.replaceAll("_", " ");

/** @param {string} state */
const stateBadge = (state) => badge(words(state), TONES[state] ?? "bad");

/** @param {Api.Member} member */
const answers = ({ state }) => state === "up" || state === "degraded";

/** @param {Api.MemberChain} chain */
function pathOf({ path }) {
  if (!path) return false;
  if (path.state === "in") return [badge("in", "good"), path.role === "active" && " active"];
  return [badge("out", "warn"), ` ${path.meaning}`];
}

/** @param {Api.MemberChain} chain */
function deploymentOf({ deployment, is_clustered: isClustered }) {
  if (!isClustered) return h("span.muted", "that host's own");
  if (!deployment) return false;
  const { state, revision, cluster_revision: newest } = deployment;
  return [
    stateBadge(state),
    revision !== null && ` revision ${revision}`,
    newest !== null && newest !== revision && h("span.muted", ` (the cluster has ${newest})`),
  ];
}

/** @param {Api.MemberChain[]} chains */
const chainTable = (chains) =>
  table(
    [
      ["Chain", (chain) => chain.name],
      ["State", (chain) => stateBadge(chain.state)],
      ["Version", deploymentOf],
      ["Path", pathOf, "text"],
      ["Active flows", (chain) => count(chain.flows), "number"],
      ["Packets received", (chain) => count(chain.packets_in), "number"],
    ],
    chains,
  );

/** @param {Api.Member} member */
function about({ address, port, release, silent_seconds: silence }) {
  return [
    address.includes(":") ? `[${address}]:${port}` : `${address}:${port}`,
    release && `release ${release}`,
    silence !== null && `last heard ${duration(silence)} ago`,
  ]
    .filter(Boolean)
    .join(", ");
}

/** @param {string} name */
const drain = (name) =>
  dialog(
    `Drain ${name}`,
    [
      h(
        "p",
        "This host leaves the path of the cluster's chains, and the other members take its traffic over until you bring it back. A chain that is its own, or is on a SPAN port, goes on as it is.",
      ),
      checkbox("Drain even if no other member can take the traffic, which may then stop", "force"),
    ],
    "Drain",
    (fields, wait) =>
      wait(
        /** @type {Promise<Api.Job<Api.Drain>>} */ (
          send("POST", "/cluster/drain", { force: "force" in fields })
        ),
      ),
  );

/** @param {string} name */
const bringBack = (name) =>
  dialog(
    `Bring back ${name}`,
    h(
      "p",
      "Its chains go into the path again, or stand by. Those that were stopped on this host alone are started.",
    ),
    "Bring back",
    (_, wait) =>
      wait(/** @type {Promise<Api.Job<Api.Drain>>} */ (send("DELETE", "/cluster/drain"))),
  );

/** @param {Api.Member} member */
function drainButton({ name, is_draining: isDrained }) {
  async function act() {
    const result = await (isDrained ? bringBack(name) : drain(name));
    await refresh();
    if (result) await report(`${name} is ${isDrained ? "back" : "drained"}`, result);
  }
  return button(isDrained ? "Bring back" : "Drain", act, "", { "data-key": "drain" });
}

/** @param {Api.Member} member */
const hasChains = (member) => !member.is_witness && answers(member);

/** @param {Api.Member} member */
const memberHeading = (member) => [
  h("h2", member.name),
  stateBadge(member.state),
  member.is_self && badge("this host", "blue"),
  member.is_witness && badge("witness"),
  member.is_draining && badge("drained", "warn"),
  h("span.muted.grow.member-about", about(member)),
  hasChains(member) && [
    member.is_self && may("operator") && drainButton(member),
    h("a.button", { href: withQuery("/alerts", { member: member.name }) }, "Alerts"),
  ],
];

/** @param {Api.Member} member */
function memberDetails(member) {
  const { chains, problems } = member;
  return [
    problems.map((problem) => notice(problem, "bad")),
    hasChains(member) && (chains.length ? chainTable(chains) : h("p.muted", "It has no chain.")),
    chains.map((chain) => chain.problems.map((each) => notice(`${chain.name}: ${each}`, "bad"))),
  ];
}

/** @param {Api.Cluster} cluster */
function summaryOf(cluster) {
  if (!cluster.member)
    return card(
      "",
      empty(
        "This host is not a member of a cluster",
        "Make one with `tandem cluster create --address IP`.",
      ),
    );
  const answering = cluster.members.filter(answers).length;
  return [
    cluster.problems.map((each) => notice(each, "bad")),
    cluster.warnings.map((each) => notice(each)),
    card(
      "",
      facts([
        ["State", stateBadge(cluster.state)],
        ["Members", `${answering} of ${cluster.voters} answer`],
        ["Changes", cluster.has_quorum ? "possible" : h("strong.bad", "not possible")],
        cluster.has_quorum && ["It can lose", plural(cluster.can_lose, "member")],
      ]),
    ),
  ];
}

const body = h(".stack");

/** @type {Map<string, HTMLElement>} */
const cards = new Map();

/**
 * A member's heading is drawn apart from its counters, so that its buttons hold still.
 * @param {Api.Member} member
 */
function memberCard(member) {
  const { name } = member;
  const attributes = { "aria-label": `Member ${name}`, "data-key": name };
  const node =
    cards.get(name) ?? h("section.card.stack", attributes, h(".row"), h(".stack.problems"));
  cards.set(name, node);
  update(node.children[0], memberHeading(member));
  update(node.children[1], memberDetails(member));
  return node;
}

const summary = h(".stack");

/** @param {HTMLElement[]} nodes */
function place(nodes) {
  if (nodes.length !== body.children.length || nodes.some((each) => !body.contains(each)))
    fill(body, nodes);
}

async function refresh() {
  /** @type {Api.Cluster} */
  const cluster = await get("/cluster");
  update(summary, summaryOf(cluster));
  place([summary, ...cluster.members.map(memberCard)]);
}

/** @param {string} why */
function lose(why) {
  update(summary, notice(`The cluster's state is not known: ${why}`, "bad"));
  place([summary]);
}

page(async () => {
  await keepFresh(POLL_SECONDS, refresh, lose, STALE_SECONDS);
  return [heading("Cluster"), body];
});
