// Charts over time, by Chart.js.

import { h } from "./dom.js";
import { compact, time } from "./format.js";

/** @param {string} name */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/**
 * `series` maps each label to a colour's name. show() takes times, and values for each.
 * @param {string} title
 * @param {"line" | "bar"} type
 * @param {Record<string, string>} series
 * @param {{unit?: (value: number) => string, onPick?: (index: number) => void}} options
 */
export function chart(title, type, series, { unit = compact, onPick } = {}) {
  const canvas = h("canvas", { role: "img", "aria-label": title });
  const ticks = { color: () => colour("muted"), maxTicksLimit: 5, maxRotation: 0 };
  /** @type {import("chart.js").ChartDataset<"line" | "bar", number[]>[]} */
  const datasets = Object.entries(series).map(([label, tone]) => ({
    label,
    data: [],
    pointRadius: 0,
    borderWidth: 2,
    fill: true,
    cubicInterpolationMode: "monotone",
    borderColor: () => colour(tone),
    backgroundColor: () => colour(tone) + (type === "bar" ? "" : "22"),
  }));
  /** @type {import("chart.js").ChartOptions<"line" | "bar">} */
  const options = {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: "index", intersect: false },
    onClick: (_, [bar]) => bar && onPick?.(bar.index),
    plugins: {
      legend: { display: datasets.length > 1, labels: { boxWidth: 10, color: "#7b8898" } },
    },
    scales: {
      x: { ticks, grid: { display: false } },
      y: {
        beginAtZero: true,
        suggestedMax: 4,
        grid: { color: () => colour("line") },
        ticks: { ...ticks, precision: 0, callback: (value) => unit(Number(value)) },
      },
    },
  };
  const node = h(".chart", canvas);
  const drawn = new Chart(canvas, { type, data: { datasets }, options });
  addEventListener("tandem-theme", () => drawn.update());
  /**
   * @param {number[]} times
   * @param {number[][]} values
   */
  function show(times, ...values) {
    const isLong = times[times.length - 1] - times[0] > 86400;
    drawn.data.labels = times.map((each) =>
      isLong ? time(each).slice(5, 16) : time(each).slice(11),
    );
    for (const [index, data] of values.entries()) datasets[index].data = data;
    drawn.update();
  }
  return { title, node, show };
}
