// The addresses that a chain blocks for a time.

import { get, path, post, send, withQuery } from "./api.js";
import { dialog } from "./dialogs.js";
import { fill, h, may } from "./dom.js";
import { count, messageOf, sentence, time } from "./format.js";
import { button, table } from "./widgets.js";

/** The API lists no more. */
const LISTED_MAX = 1000;

const now = () => Date.now() / 1000;

/**
 * An unblocked address keeps its row, so that no other moves under the pointer.
 * @param {string} chain
 * @param {string} address
 * @param {number} until
 */
function row(chain, address, until) {
  const blocks = path`/chains/${chain}/blocks`;
  const blocked = `until ${time(until)}`;
  const [state, error] = [h("span", { role: "status" }, blocked), h("p.error", { role: "alert" })];
  let isBlocked = true;
  async function toggle() {
    fill(error);
    const seconds = Math.round(until - now());
    if (!isBlocked && seconds < 1) return fill(error, "The block would have ended by now.");
    try {
      if (isBlocked) await send("DELETE", withQuery(blocks, { address }));
      else await post(blocks, { address, seconds });
    } catch (failure) {
      return fill(error, sentence(messageOf(failure)));
    }
    isBlocked = !isBlocked;
    fill(state, isBlocked ? blocked : "ended");
    fill(action, isBlocked ? "Unblock" : "Undo");
    action.ariaLabel = isBlocked ? `Unblock ${address}` : `Undo: block ${address} again`;
  }
  const action = button("Unblock", toggle, "", { "aria-label": `Unblock ${address}` });
  return { address, state: [state, error], action: may("operator") && action };
}

/** @param {string} chain */
export async function showBlocks(chain) {
  /** @type {{blocks: Api.Block[]}} */
  const { blocks } = await get(path`/chains/${chain}/blocks`);
  const rows = blocks
    .sort((a, b) => a.address.localeCompare(b.address, "en", { numeric: true }))
    .map(({ address, seconds }) => row(chain, address, now() + seconds));
  const list = table(
    [
      ["Address", (each) => each.address, "mono.text"],
      ["Block", (each) => each.state, "until"],
      ["", (each) => each.action, "action"],
    ],
    rows,
  );
  await dialog(`Addresses that ${chain} blocks`, [
    rows.length ? list : h("p", "None. You can block an address from an alert."),
    rows.length === LISTED_MAX &&
      h(
        "p.muted",
        `These are the first ${count(LISTED_MAX)}. `,
        h("code", "tandem blocks"),
        " lists all.",
      ),
    h("p.muted", "These blocks last for a time. What a firewall or a list drops is not here."),
  ]);
}
