// A text area with line numbers.

import { fill, h } from "./dom.js";

/** @type {WeakMap<HTMLTextAreaElement, (line: number | null) => void>} */
const markers = new WeakMap();

/**
 * @param {number} from
 * @param {number} to
 */
const numbers = (from, to) =>
  Array.from({ length: Math.max(to - from + 1, 0) }, (_, index) => `${from + index}\n`).join("");

/** @param {HTMLTextAreaElement} area */
export function editor(area) {
  const column = h("div");
  const gutter = h(".line-numbers", { "aria-hidden": "true" }, column);
  /** @type {number | null} */
  let marked = null;
  let drawn = "";
  const follow = () => (column.style.translate = `0 ${-area.scrollTop}px`);
  function draw() {
    const last = area.value.split("\n").length;
    if (drawn === `${last} ${marked}`) return;
    drawn = `${last} ${marked}`;
    gutter.style.width = `${Math.max(String(last).length, 2) + 2}ch`;
    if (marked === null || marked > last) fill(column, numbers(1, last));
    else fill(column, numbers(1, marked - 1), h("mark", marked), numbers(marked + 1, last));
  }
  // A script that sets the value raises no event.
  Object.defineProperty(area, "value", {
    configurable: true,
    get: () => Reflect.get(HTMLTextAreaElement.prototype, "value", area),
    set(text) {
      Reflect.set(HTMLTextAreaElement.prototype, "value", text, area);
      draw();
    },
  });
  area.wrap = "off";
  area.addEventListener("input", draw);
  area.addEventListener("scroll", follow);
  new ResizeObserver(follow).observe(area);
  markers.set(area, (line) => {
    marked = line;
    draw();
    if (line === null || document.activeElement === area) return;
    const height = Number.parseFloat(getComputedStyle(area).lineHeight);
    area.scrollTop = (line - 1) * height - area.clientHeight / 2;
  });
  draw();
  return h(".editor", gutter, area);
}

/**
 * Marks the line that has an error, or none.
 * @param {HTMLTextAreaElement} area
 * @param {number | null} line
 */
export const markLine = (area, line) => markers.get(area)?.(line);
