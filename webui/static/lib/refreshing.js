// Keeps a page's figures current, or else says that they are not.

import { fill, h } from "./dom.js";
import { messageOf } from "./format.js";
import { repeat } from "./widgets.js";

/** A report that is older than this is no longer shown as true. */
const STALE_SECONDS = 4;

/**
 * Refreshes now, and then again and again while the page is in view.
 * @param {number} seconds
 * @param {() => Promise<unknown>} refresh
 * @param {(why: string) => void} lose Called if that fails or is late.
 */
export const keepFresh = (seconds, refresh, lose, staleSeconds = STALE_SECONDS) =>
  repeat(seconds, async () => {
    const late = setTimeout(() => lose("Tandem is slow to answer."), staleSeconds * 1000);
    try {
      await refresh();
    } catch (error) {
      lose(messageOf(error));
    } finally {
      clearTimeout(late);
    }
  });

/**
 * Like fill(), but content that has not changed is left alone. So its text can be selected, and a
 * screen reader does not say it again.
 * @param {Element} node
 * @param {Ui.Content[]} content
 */
export function update(node, ...content) {
  const [old, fresh] = [node, h("div", content)].map((each) => [...each.childNodes]);
  if (old.length !== fresh.length || old.some((each, at) => !each.isEqualNode(fresh[at])))
    fill(node, fresh);
}
