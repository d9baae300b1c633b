// Numbers, times and addresses, for people.

const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");

/** @param {number} number */
export const compact = (number) => short.format(number);

/**
 * For a label or a word of Tandem's own, and never for a name.
 * @param {string} text
 */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Words that start Tandem's messages. Any other first word may be somebody's name for a thing. */
const OPENERS = new Set(
  `a add after all an another any at before both by cannot choose could each either every for from
  give if in it its leave line log make most neither no none not nothing now of on one only over
  pick remove rule rules say send set since so some somebody someone step such that the their there
  these they this those to too two type under unknown until use version we what when which while
  with without write wrong you your`.split(/\s+/),
);

/**
 * A message of the API's, with a capital unless it may start with a name.
 * @param {string} text
 */
export const sentence = (text) =>
  OPENERS.has(text.match(/^[a-z]+(?= |$)/)?.[0] ?? "") ? capitalised(text) : text;

/**
 * @param {number} number
 * @param {string} noun
 */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string[]} names */
export const listed = (names) => new Intl.ListFormat("en").format(names);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {number} perSecond */
export function bits(perSecond) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(perSecond, 1)) / 3));
  return `${Number((perSecond / 1000 ** power).toPrecision(3))} ${["", "k", "M", "G"][power]}bit/s`;
}

/** @param {number} size */
export function bytes(size) {
  const [unit, name] = size >= 10 * 2 ** 20 ? [2 ** 20, "MB"] : [1024, "kB"];
  return `${count(Math.round(size / unit))} ${name}`;
}

/**
 * Like bytes(), for amounts that may be small.
 * @param {number} amount
 */
export const size = (amount) => (amount < 10 * 1024 ? `${count(amount)} B` : bytes(amount));

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds > 0 && seconds < 1) return `${Number((seconds * 1000).toPrecision(2))} ms`;
  if (seconds < 120) return `${Number(seconds.toPrecision(3))} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** @type {Record<string, string>} */
const PROTOCOLS = { 1: "ICMP", 6: "TCP", 17: "UDP", 58: "ICMPv6" };

/** @type {Ui.Choice[]} */
export const PROTOCOL_CHOICES = [
  ["", "Any"],
  ["tcp", "TCP"],
  ["udp", "UDP"],
  ["icmp", "ICMP"],
  ["icmpv6", "ICMPv6"],
];

/**
 * Takes a flow's number, or a record's name.
 * @param {number | string | null} [proto]
 */
export const protocol = (proto) => PROTOCOLS[proto ?? ""] ?? String(proto ?? "");

/**
 * Only none is 0%, and only all is 100%.
 * @param {number} part
 * @param {number} whole
 */
export function share(part, whole) {
  const percent = (100 * part) / (whole || 1);
  if (percent > 0 && percent < 0.1) return "under 0.1%";
  return percent > 99.9 && percent < 100 ? "over 99.9%" : `${Number(percent.toFixed(1))}%`;
}

const zones = new Intl.DateTimeFormat("en", { timeZoneName: "short" });
const clock = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium" });

/** The browser's time zone at that date, such as UTC, EST or GMT+1. */
export const zone = (date = new Date()) =>
  zones.formatToParts(date).find(({ type }) => type === "timeZoneName")?.value ?? "";

/**
 * Takes seconds since 1970, or EVE's text.
 * @param {number | string} moment
 */
export function time(moment, fraction = "") {
  const date = new Date(typeof moment === "number" ? moment * 1000 : moment);
  return Number.isNaN(date.getTime())
    ? "unknown"
    : `${clock.format(date)}${fraction} ${zone(date)}`;
}

/**
 * Keeps the microseconds, which a Date would lose.
 * @param {string} timestamp
 */
export const secondsOf = (timestamp) =>
  Math.floor(Date.parse(timestamp) / 1000) + Number(timestamp.match(/\.\d+/)?.[0] ?? 0);

/**
 * With milliseconds, which tell the order of a connection's records.
 * @param {number} seconds Since 1970.
 */
export const exactTime = (seconds) =>
  time(Math.floor(seconds), (seconds % 1).toFixed(6).slice(1, 5));

export function address(text = "") {
  const url = `http://[${text}]`;
  return text.includes(":") && URL.canParse(url) ? new URL(url).hostname.slice(1, -1) : text;
}

/**
 * @param {Api.Endpoints} alert
 * @param {Api.End} end
 */
export function endpoint(alert, end) {
  const [host, port] = [address(alert[`${end}_ip`]), alert[`${end}_port`]];
  return port == null ? host : `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** @param {string} hex */
export function hexDump(hex) {
  const lines = (hex.match(/.{1,32}/g) ?? []).map((line, index) => {
    const bytes = line.match(/../g) ?? [];
    const codes = bytes.map((each) => parseInt(each, 16));
    const text = String.fromCharCode(...codes.map((code) => (code < 32 || code > 126 ? 46 : code)));
    return `${(index * 16).toString(16).padStart(4, "0")}  ${bytes.join(" ").padEnd(47)}  ${text}`;
  });
  return lines.join("\n");
}

/** @param {string} hex */
export function asText(hex) {
  const text = (hex.match(/../g) ?? []).map((each) => String.fromCharCode(parseInt(each, 16)));
  return text
    .join("")
    .replaceAll("\r\n", "\n")
    .replace(/[^\n\t -~]/g, ".");
}
