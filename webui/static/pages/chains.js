import { get, path } from "../lib/api.js";
import { fill, h, may } from "../lib/dom.js";
import { stateOf, watchChains } from "../lib/health.js";
import { badge, card, empty, heading, page, table } from "../lib/widgets.js";

const compose = () => may("operator") && h("a.button.primary", { href: "/compose" }, "New chain");

/** @type {Map<string, HTMLElement>} */
const states = new Map();

/**
 * The place of a live chain's state, which outlasts the table around it.
 * @param {string} name
 */
function stateCell(name) {
  const cell = states.get(name) ?? h("span");
  states.set(name, cell);
  return cell;
}

/** @param {Api.ChainStatus[]} chains */
function showStates(chains) {
  for (const cell of states.values()) fill(cell, badge("stopped"));
  for (const chain of chains) {
    const problems = chain.causes.map((cause) => h(".muted", cause.problem));
    fill(stateCell(chain.name), stateOf(chain), problems);
  }
}

function loseStates() {
  for (const cell of states.values()) fill(cell, badge("unknown", "warn"));
}

async function build() {
  /** @type {Api.ChainList} */
  const { chains } = await get("/chains");
  /** @param {Api.ChainSummary} chain */
  const saved = (chain) => (chain.version ? `version ${chain.version}` : "");
  return [
    heading("Chains", chains.length > 0 && compose()),
    card(
      "",
      chains.length
        ? table(
            [
              ["Name", (chain) => h("a", { href: path`/chains/${chain.name}` }, chain.name)],
              [
                "State",
                (chain) => [
                  chain.live ? stateCell(chain.name) : badge("stopped"),
                  " ",
                  chain.unapplied.length > 0 && badge("unapplied"),
                ],
              ],
              ["Saved", saved],
              [
                "Runs",
                (chain) =>
                  chain.file ?? (chain.live && chain.applied ? `version ${chain.applied}` : ""),
                "text",
              ],
            ],
            chains,
          )
        : empty("No chains yet", "Start from a template, or paste a chain file.", compose()),
    ),
  ];
}

addEventListener("tandem-applied", () => page(build));
page(build);
watchChains(showStates, loseStates).catch(console.error);
