// The bar at the top of every page, and the banner of changes that are not yet applied.

import { get, send } from "./lib/api.js";
import { applyChain } from "./lib/changes.js";
import { element, fill, h, may } from "./lib/dom.js";
import { messageOf } from "./lib/format.js";
import { button, guarded, notice, repeat } from "./lib/widgets.js";

element("#theme").onclick = () => {
  const { dataset } = document.documentElement;
  localStorage.theme = dataset.theme = dataset.theme === "dark" ? "light" : "dark";
  dispatchEvent(new Event("tandem-theme"));
};

element("#log-out").onclick = guarded(async () => {
  await send("DELETE", "/session");
  location.assign("/login");
});

const banner = element("#unapplied");
let shown = "";

async function refresh() {
  /** @type {Api.ChainSummary[]} */
  let pending;
  try {
    /** @type {Api.ChainList} */
    const { chains } = await get("/chains");
    pending = chains.filter((chain) => chain.unapplied.length);
  } catch (error) {
    shown = "";
    return fill(banner, notice(messageOf(error), "bad"));
  }
  const latest = JSON.stringify(pending);
  if (latest === shown) return;
  shown = latest;
  /** @param {string} name */
  const apply = async (name) =>
    (await applyChain(name)) && dispatchEvent(new Event("tandem-applied"));
  fill(
    banner,
    pending.map(({ name, unapplied }) =>
      h(
        ".notice",
        h("span.grow", h("strong", name), ` does not yet run ${unapplied.join(", ")}.`),
        may("operator") && button("Review changes", () => apply(name)),
      ),
    ),
  );
}

addEventListener("tandem-change", refresh);
repeat(5, refresh);
