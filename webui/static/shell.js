// The bar at the top of every page, and the banner of changes that are not yet applied.

import { ApiError, get, logBackIn, send, whenLoggedOut } from "./lib/api.js";
import { applyChain } from "./lib/changes.js";
import { dialog } from "./lib/dialogs.js";
import { element, fill, h, may } from "./lib/dom.js";
import { forgetDrafts, hasDrafts } from "./lib/drafts.js";
import { messageOf } from "./lib/format.js";
import { logInAgain } from "./lib/log-in-again.js";
import { button, guarded, notice, repeat } from "./lib/widgets.js";

whenLoggedOut(logInAgain);

const menu = element("#menu");
menu.onclick = () => {
  menu.ariaExpanded = String(menu.ariaExpanded !== "true");
};

element("#skip").onclick = (event) => {
  event.preventDefault(); // the address's # names a tab
  element("main").focus();
};

element("#theme").onclick = () => {
  const { dataset } = document.documentElement;
  localStorage.theme = dataset.theme = dataset.theme === "dark" ? "light" : "dark";
  dispatchEvent(new Event("tandem-theme"));
};

/** @param {unknown} error */
const isLoggedOut = (error) => error instanceof ApiError && error.status === 401;

element("#log-out").onclick = guarded(async () => {
  const warning = h("p", "This tab has text that you have not saved. Logging out discards it.");
  if (hasDrafts() && !(await dialog("Log out?", warning, "Discard and log out", () => true)))
    return;
  await send("DELETE", "/session").catch((error) => {
    if (!isLoggedOut(error)) throw error;
  });
  forgetDrafts();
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
    const node = notice(messageOf(error), "bad");
    if (isLoggedOut(error)) node.append(button("Log in", logBackIn));
    return fill(banner, node);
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
        { "data-key": name },
        h(
          "span.grow",
          h("strong", name),
          ` has changes that are not applied: ${unapplied.join(", ")}.`,
        ),
        may("operator") && button("Review changes", () => apply(name)),
      ),
    ),
  );
}

addEventListener("tandem-change", refresh);
repeat(5, refresh);
