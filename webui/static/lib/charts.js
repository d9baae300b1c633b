// Charts over time, by Chart.js. Each says in words what it shows, for those who cannot see it.

import { h } from "./dom.js";
import { compact, time, zone } from "./format.js";

/** @typedef {{start: number, end: number}} Period In seconds since 1970. */
/** @typedef {{time: number, seconds: number}} Point It covers so many seconds up to its time. */
/** @typedef {(value: number) => string} Unit */

const TICK_SECONDS = [60, 300, 900, 3600, 6 * 3600];
const TICKS_MAX = 6;
/** Times are rounded, so two points that meet may be this far apart. */
const ROUNDING_SECONDS = 0.1;
/** The newest point may be this old while all is well. */
const LAG_SECONDS = 8;

/** @param {string} name */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** @param {number} moment */
export const timeOfDay = (moment) => time(moment).slice(11, 19);

/**
 * @param {string} title
 * @param {"line" | "bar"} type
 * @param {Record<string, string>} series
 * @param {Unit} unit
 * @param {import("chart.js").Plugin[]} plugins
 */
function drawing(title, type, series, unit, plugins = []) {
  const canvas = h("canvas", { role: "img", "aria-label": title });
  const ticks = { color: () => colour("muted"), maxTicksLimit: TICKS_MAX, maxRotation: 0 };
  const caption = { display: true, text: `Time (${zone()})`, color: colour("muted"), padding: 0 };
  /** @type {import("chart.js").ChartDataset<"line" | "bar">[]} */
  const datasets = Object.entries(series).map(([label, tone], index) => ({
    label,
    data: [],
    pointRadius: 0,
    borderJoinStyle: "round",
    // A line that lies on an earlier one is narrower, so that both can be seen.
    borderWidth: type === "bar" ? 0 : index ? 1.5 : 3,
    order: -index,
    fill: index === 0,
    borderColor: () => colour(tone),
    backgroundColor: () => colour(tone) + (type === "bar" ? "" : "22"),
  }));
  /** @type {import("chart.js").ChartOptions<"line" | "bar">} */
  const options = {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: "index", intersect: false },
    plugins: {
      legend: {
        display: type === "line" || datasets.length > 1,
        reverse: true,
        labels: { boxWidth: 10, color: "#7b8898" },
      },
      tooltip: {
        itemSort: (a, b) => a.datasetIndex - b.datasetIndex,
        callbacks: {
          label: ({ dataset, parsed }) => `${dataset.label}: ${unit(parsed.y)}`,
          ...(type === "line" && { title: ([item]) => (item ? time(item.parsed.x) : "") }),
        },
      },
    },
    scales: {
      x: {
        ...(type === "line" && { type: "linear", afterBuildTicks: placeTicks }),
        ticks: {
          ...ticks,
          ...(type === "line" && { callback: (value) => timeOfDay(Number(value)).slice(0, 5) }),
        },
        title: caption,
        grid: { display: false },
      },
      y: {
        beginAtZero: true,
        suggestedMax: 4,
        grid: { color: () => colour("line") },
        ticks: { ...ticks, precision: 0, callback: (value) => unit(Number(value)) },
      },
    },
  };
  const node = h(".chart", canvas);
  const drawn = new Chart(canvas, { type, data: { datasets }, options, plugins });
  addEventListener("tandem-theme", () => {
    Object.assign(drawn.options.scales?.x?.title ?? {}, { color: colour("muted") });
    drawn.update();
  });
  return { node, canvas, datasets, drawn };
}

/**
 * At round times of the browser's zone.
 * @param {import("chart.js").Scale} axis
 */
function placeTicks(axis) {
  const step = TICK_SECONDS.find((each) => (axis.max - axis.min) / each < TICKS_MAX) ?? 86400;
  const offset = new Date(axis.max * 1000).getTimezoneOffset() * 60;
  axis.ticks = [];
  const first = Math.ceil((axis.min - offset) / step) * step + offset;
  for (let value = first; value <= axis.max; value += step) axis.ticks.push({ value });
}

/**
 * Values at evenly spaced times. `series` maps each label to a colour's name. show() takes the
 * times, and values for each series.
 * @param {string} title
 * @param {"bar"} type
 * @param {Record<string, string>} series
 * @param {{unit?: Unit, onPick?: (index: number) => void}} options
 */
export function chart(title, type, series, { unit = compact, onPick } = {}) {
  const { node, canvas, datasets, drawn } = drawing(title, type, series, unit);
  drawn.options.onClick = (_, [bar]) => bar && onPick?.(bar.index);
  /**
   * @param {number[]} times
   * @param {number[][]} values
   */
  function show(times, ...values) {
    const [first, last] = [times[0], times[times.length - 1]];
    drawn.data.labels = times.map((each) =>
      last - first > 86400 ? time(each).slice(5, 16) : timeOfDay(each),
    );
    const words = datasets.map((dataset, index) => {
      const data = values[index] ?? [];
      dataset.data = data;
      const most = Math.max(0, ...data);
      const when = most ? `at most ${unit(most)}, at ${time(times[data.indexOf(most)])}` : "none";
      return `${dataset.label}: ${when}.`;
    });
    const span = times.length ? `, from ${time(first)} to ${time(last)}` : "";
    canvas.ariaLabel = `${title}${span}. ${words.join(" ")}`;
    drawn.update();
  }
  return { title, node, show };
}

/**
 * The times of which nothing is known, from the first point on.
 * @param {Point[]} points
 * @param {number} end
 * @returns {Period[]}
 */
export function gapsIn(points, end) {
  return points.flatMap(({ time: start }, index) => {
    const next = points[index + 1];
    const gap = { start, end: next ? next.time - next.seconds : end };
    return gap.end - start > (next ? ROUNDING_SECONDS : LAG_SECONDS) ? [gap] : [];
  });
}

/**
 * A line that starts where a point's seconds do, and breaks wherever two points do not meet.
 * @template {Point} Each
 * @param {Each[]} points
 * @param {(point: Each) => number | undefined} read
 */
const line = (points, read) =>
  points.flatMap((point, index) => {
    const [start, y] = [point.time - point.seconds, read(point) ?? Number.NaN];
    const meets = index > 0 && start - points[index - 1].time <= ROUNDING_SECONDS;
    const opening = [
      { x: start, y: Number.NaN },
      { x: start, y },
    ];
    return [...(meets ? [] : opening), { x: point.time, y }];
  });

/**
 * Lines on a true time axis, on which gaps are shaded.
 * @template {Point} Each
 * @param {string} title
 * @param {Record<string, [tone: string, read: (point: Each) => number | undefined]>} series
 * @param {Unit} unit
 */
export function timeChart(title, series, unit = compact) {
  /** @type {Period[]} */
  let gaps = [];
  /** @type {import("chart.js").Plugin} */
  const shading = {
    id: "gaps",
    beforeDatasetsDraw({ ctx, chartArea, scales: { x } }) {
      ctx.fillStyle = `${colour("muted")}33`;
      for (const { start, end } of gaps) {
        const [left, right] = [x.getPixelForValue(start), x.getPixelForValue(end)];
        ctx.fillRect(left, chartArea.top, Math.max(right - left, 2), chartArea.height);
      }
    },
  };
  const tones = Object.fromEntries(Object.entries(series).map(([label, [tone]]) => [label, tone]));
  const { node, canvas, datasets, drawn } = drawing(title, "line", tones, unit, [shading]);
  /**
   * @param {Period} span
   * @param {Each[]} points
   */
  function show({ start, end }, points) {
    gaps = gapsIn(points, end);
    Object.assign(drawn.options.scales?.x ?? {}, { min: start, max: end });
    const words = Object.entries(series).map(([label, [, read]], index) => {
      datasets[index].data = line(points, read);
      const values = points.map(read).filter((value) => value !== undefined);
      if (!values.length) return `${label}: no data.`;
      const [last, most] = [values[values.length - 1], Math.max(...values)];
      return `${label}: last ${unit(last)}, at most ${unit(most)}.`;
    });
    canvas.ariaLabel = `${title}, from ${time(start)} to ${time(end)}. ${words.join(" ")}`;
    drawn.update();
  }
  return { node: h(".stack", h("h3", title), node), show };
}
