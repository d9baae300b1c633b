import { get, send, withQuery } from "../lib/api.js";
import { dialog } from "../lib/dialogs.js";
import { fill, h, may } from "../lib/dom.js";
import { count, duration, messageOf, plural } from "../lib/format.js";
import {
  badge,
  button,
  card,
  empty,
  facts,
  heading,
  notice,
  page,
  repeat,
  table,
} from "../lib/widgets.js";

const POLL_SECONDS = 2;

/** @type {Record<string, string>} */
const TONES = {
  up: "good",
  joining: "warn",
  starting: "warn",
  current: "good",
  changing: "warn",
  unknown: "warn",
  stopped_here: "warn",
};

/** @param {string} name */
const words = (name) => name.replaceAll("_", " ");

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
      ["Deployment", deploymentOf],
      ["Path", pathOf, "text"],
      ["Flows", (chain) => count(chain.flows), "number.optional"],
      ["Packets", (chain) => count(chain.packets_in), "number.optional"],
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

/** @param {Api.Member} member */
function drainButton({ name, is_draining: isDrained }) {
  const [label, text] = isDrained
    ? ["Bring back", "Its chains go into the path again, and the neighbours send it traffic."]
    : ["Drain", "The other members take its traffic over until you bring it back."];
  /** @returns {Promise<Api.Job<unknown>>} */
  const ask = () =>
    isDrained ? send("DELETE", "/cluster/drain") : send("POST", "/cluster/drain", {});
  return button(label, async () => {
    await dialog(`${label} ${name}`, h("p", text), label, (_, wait) => wait(ask()));
    await refresh();
  });
}

/** @param {Api.Member} member */
function memberCard(member) {
  const { name, state, chains, is_witness: isWitness } = member;
  const hasChains = !isWitness && answers(member);
  return h(
    "section.card.stack",
    { "aria-label": `Member ${name}` },
    h(
      ".row",
      h("h2", name),
      stateBadge(state),
      member.is_self && badge("this host", "blue"),
      isWitness && badge("witness"),
      member.is_draining && badge("drained", "warn"),
      h("span.muted.grow", about(member)),
      hasChains && member.is_self && may("operator") && drainButton(member),
      hasChains && h("a.button", { href: withQuery("/alerts", { member: name }) }, "Alerts"),
    ),
    member.problems.map((problem) => notice(problem, "bad")),
    hasChains && (chains.length ? chainTable(chains) : h("p.muted", "It runs no chain.")),
    chains.map((chain) => chain.problems.map((each) => notice(`${chain.name}: ${each}`, "bad"))),
  );
}

/** @param {Api.Cluster} cluster */
function view(cluster) {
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
    cluster.members.map(memberCard),
  ];
}

const body = h(".stack");
let shown = "";

async function refresh() {
  try {
    /** @type {Api.Cluster} */
    const cluster = await get("/cluster");
    const latest = JSON.stringify(cluster);
    if (latest !== shown) fill(body, view(cluster));
    shown = latest;
  } catch (error) {
    shown = "";
    fill(body, notice(`The cluster's state is not known: ${messageOf(error)}`, "bad"));
  }
}

page(async () => {
  await repeat(POLL_SECONDS, refresh);
  return [heading("Cluster"), body];
});
