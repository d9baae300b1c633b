import { get, path } from "../lib/api.js";
import { h, may } from "../lib/dom.js";
import { badge, card, empty, heading, page, table } from "../lib/widgets.js";

const compose = () => may("operator") && h("a.button.primary", { href: "/compose" }, "New chain");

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
                  badge(chain.live ? "live" : "stopped"),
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
