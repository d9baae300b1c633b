// Whether a list is in force, the steps that use it, and adding it to another.

import { get, path, send } from "./api.js";
import { listKindsOf, stepSchemas } from "./chain-schema.js";
import { applyChain } from "./changes.js";
import { dialog } from "./dialogs.js";
import { fill, h, may } from "./dom.js";
import { badge, button, card, field, notice, select, table } from "./widgets.js";

/**
 * A step that could use a list. One without an `index` would be a new step.
 * @typedef {{chain: Api.Chain, kind: string, index?: number, settings: Api.JsonObject}} Place
 */

/** @param {string} name */
const chainPath = (name) => path`/chains/${name}`;

/**
 * @param {string[]} names
 * @returns {Promise<Api.Chain[]>}
 */
const readChains = (names) => Promise.all([...new Set(names)].map((name) => get(chainPath(name))));

/**
 * What a step does with the list's matches.
 * @param {Api.ListSummary} list
 * @param {string} kind
 * @param {Api.JsonObject} settings
 */
function effect({ name, action }, kind, settings = {}) {
  if (kind === "firewall" || ![settings.lists].flat().includes(name)) return `names it as @${name}`;
  if (kind === "blocklist") return "drops, without an alert";
  if (action === "off") return "offers it to your own rules";
  if (action === "alert") return "alerts";
  return String(settings.mode).toLowerCase() === "ids"
    ? "only alerts, as it is in ids mode"
    : "drops and alerts";
}

/**
 * @param {Api.ListSummary} list
 * @param {Api.JsonObject} settings
 */
const including = ({ name }, settings) => ({
  ...settings,
  lists: [...[settings.lists ?? []].flat(), name],
});

/**
 * The steps that a chain has come before new ones. A list that is not set to drop is offered to
 * blocklist steps last, so that the first choice never drops by surprise.
 * @param {Api.ListSummary} list
 * @param {Api.Chain[]} chains
 * @param {string[]} kinds Those of step that take such a list.
 */
function placesFor(list, chains, kinds) {
  /** @type {Place[]} */
  const places = chains.flatMap((chain) => {
    const steps = (chain.document?.steps ?? []).flatMap((step, index) =>
      Object.entries(step).map(([kind, settings]) => ({ chain, kind, index, settings })),
    );
    return [
      ...steps.filter(
        ({ kind, settings }) =>
          kinds.includes(kind) && ![settings.lists].flat().includes(list.name),
      ),
      ...kinds
        .filter((kind) => !steps.some((step) => step.kind === kind))
        .map((kind) => ({ chain, kind, settings: {} })),
    ];
  });
  /** @param {Place} place */
  const rank = ({ chain, kind, index }) =>
    4 * Number(kind === "blocklist" && list.action !== "drop") +
    2 * Number(!chain.live) +
    Number(index === undefined);
  return places.toSorted((one, other) => rank(one) - rank(other));
}

/**
 * A new step comes first, where it sees the addresses that hosts really have.
 * @param {Api.ListSummary} list
 * @param {Place} place
 */
async function saveWith(list, { chain, kind, index, settings }) {
  const steps = (chain.document?.steps ?? []).toSpliced(index ?? 0, index === undefined ? 0 : 1, {
    [kind]: including(list, settings),
  });
  await send("PUT", chainPath(chain.name), {
    document: { ...chain.document, steps },
    based_on: chain.version,
    note: `added the list ${list.name}`,
  });
  return chain;
}

/** @param {Ui.ListPage} context */
async function addToChain({ list, rebuild }) {
  /** @type {[Api.Composer, Api.ChainList]} */
  const [{ schema }, { chains }] = await Promise.all([get("/composer"), get("/chains")]);
  const kinds = Object.entries(stepSchemas(schema))
    .filter(([, step]) => listKindsOf(step).includes(list.kind))
    .map(([kind]) => kind);
  const editable = chains.filter((chain) => !chain.administered).map((chain) => chain.name);
  const found = await readChains(editable);
  const places = placesFor(
    list,
    found.filter((chain) => chain.document),
    kinds,
  );
  const title = `Add ${list.name} to a chain`;
  if (!places.length)
    return dialog(title, [
      h("p", "No chain that can be changed here has another step for it."),
      h("p", h("a", { href: "/compose" }, "Compose a chain"), ", and tick the list in its step."),
    ]);
  const caution = h(".stack");
  const warn = () => {
    const { file } = places[Number(menu.value)].chain;
    fill(
      caution,
      file && notice(`It was started from ${file}, which is no longer used once you apply.`),
    );
  };
  const menu = select(
    places.map(({ chain, kind, index, settings }, number) => {
      const step = index === undefined ? `a new ${kind} step` : `step ${index + 1}, ${kind}`;
      return [number, `${chain.name}, ${step}: ${effect(list, kind, including(list, settings))}`];
    }),
    { name: "place", onchange: warn },
  );
  warn();
  const chain = await dialog(
    title,
    [
      field("Step", menu, "This saves the chain. You review the change before it is applied."),
      caution,
    ],
    "Save and review",
    ({ place }) => saveWith(list, places[Number(place)]),
  );
  if (!chain) return;
  await applyChain(chain.name);
  await rebuild();
}

/** @param {Api.ListSummary} list */
export function whyNotInForce({ users, running }) {
  if (running.length) return "";
  return users.length ? "no chain has it applied yet" : "no chain uses it";
}

/**
 * What each step that names a list does with its matches.
 * @param {Api.ListSummary} list
 */
export async function effectsOf(list) {
  const chains = await readChains(list.users.map((user) => user.chain));
  /** @param {Api.ListUser} user */
  return ({ chain, step, kind }) => {
    const steps = chains.find((each) => each.name === chain)?.document?.steps;
    const settings = steps?.[step - 1]?.[kind];
    const isNamed = JSON.stringify(settings ?? {}).includes(list.name);
    return isNamed ? effect(list, kind, settings) : "is not so in the chain's newest version";
  };
}

/**
 * Says that a change is saved, and which chains go on without it.
 * @param {Api.ListSummary} list
 */
export function whenApplied({ users }) {
  const up = new Set(users.filter((user) => user.running !== null).map((user) => user.chain));
  return up.size
    ? `It is not applied to ${[...up].join(", ")} until you choose Review and apply.`
    : "No chain that is up uses this list.";
}

/** @param {Ui.ListPage} context */
export async function useCard(context) {
  const { list } = context;
  const does = await effectsOf(list);
  /** @param {Api.ListUser} user */
  function state({ chain, running }) {
    if (running !== null)
      return badge(`version ${running} applied`, running === list.version ? "good" : "warn");
    const apply = async () => (await applyChain(chain)) && context.rebuild();
    return [
      badge("not applied"),
      may("operator") && button("Review", apply, "quiet", { "aria-label": `Review ${chain}` }),
    ];
  }
  const isGroup = list.kind === "ports";
  const why = whyNotInForce(list);
  const add =
    may("operator") &&
    !isGroup &&
    button("Add to a chain", () => addToChain(context), list.users.length ? "" : "primary");
  return card(
    "",
    h(".row", h("h2.grow", "Where it is used"), add),
    why && notice(`This list is not in force: ${why}.`),
    list.running.some((version) => version !== list.version) &&
      notice(`Version ${list.version}, which this page shows, is saved and not applied.`),
    list.users.length > 0 &&
      table(
        [
          ["Chain", ({ chain }) => h("a", { href: chainPath(chain) }, chain)],
          [
            "Use",
            (user) =>
              user.step
                ? `Step ${user.step}, ${user.kind}: ${does(user)}`
                : "Its capture's match names it",
            "text",
          ],
          ["State", state],
        ],
        list.users,
      ),
    (isGroup || list.kind === "addresses") &&
      h(
        "p.muted",
        "A firewall rule or a step's match can name it, as in ",
        h("code", isGroup ? `deny tcp to any port @${list.name}` : `deny ip from @${list.name}`),
      ),
  );
}
