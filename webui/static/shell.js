// The bar at the top of every page, and the banner of changes that are not yet applied.

import { get, send } from "./lib/api.js";
import { applyChain } from "./lib/changes.js";
import { fill, h, may } from "./lib/dom.js";
import { button, guarded, notice, repeat } from "./lib/widgets.js";

document.querySelector("#theme").onclick = () => {
  const { dataset } = document.documentElement;
  localStorage.theme = dataset.theme = dataset.theme === "dark" ? "light" : "dark";
  dispatchEvent(new Event("tandem-theme"));
};

document.querySelector("#log-out").onclick = guarded(async () => {
  await send("DELETE", "/session");
  location.assign("/login");
});

const banner = document.querySelector("#unapplied");
let shown;

async function refresh() {
  let pending;
  try {
    pending = (await get("/chains")).chains.filter((chain) => chain.unapplied.length);
  } catch (error) {
    shown = null;
    return fill(banner, notice(error.message, "bad"));
  }
  if (shown === (shown = JSON.stringify(pending))) return;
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
