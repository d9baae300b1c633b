// Times as people type them, and as the pages show them.

import { zone } from "./format.js";

const TYPED = /^(\d{4}-\d\d-\d\d)(?:[ T]+(\d\d?):(\d\d)(?::(\d\d)(\.\d+)?)?)? *(.*)$/i;
const OFFSET = /^(?:Z|UTC|GMT|(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?)$/;
const HOUR = 3_600_000;

/** @type {Record<string, number>} */
const UNITS = { m: HOUR / 60, h: HOUR, d: 24 * HOUR };

/**
 * The start of a span such as 15m, 24h or 7d.
 * @param {string} text
 */
export function startOfSpan(text) {
  const [, number, unit] = text.match(/^(\d{1,4})([mhd])$/) ?? [];
  return unit ? new Date(Date.now() - Number(number) * UNITS[unit]) : null;
}

/**
 * Reads 2027-01-31 14:00, which is in the browser's zone unless another follows. Null if it is no time.
 * @param {string} text
 */
export function typedTime(text) {
  const [, day, hour = "0", minute = "00", second = "00", fraction = "", named] =
    text.trim().toUpperCase().match(TYPED) ?? [];
  const clock = `${day}T${hour.padStart(2, "0")}:${minute}:${second}`;
  const asUtc = new Date(`${clock}${fraction}Z`);
  if (!asUtc.toJSON()?.startsWith(clock)) return null; // a Date would take 30 February
  const [offset, sign, hours = 0, minutes = 0] = named.match(OFFSET) ?? [];
  if (offset) {
    const ahead = (sign === "-" ? -1 : 1) * (Number(hours) + Number(minutes) / 60);
    return Math.abs(ahead) < 24 ? new Date(asUtc.getTime() - ahead * HOUR) : null;
  }
  const local = new Date(clock + fraction);
  // When the clocks go back, an hour comes twice, and only its zone's name tells which is meant.
  const meant = [local, new Date(local.getTime() + HOUR)].find(
    (each) => each.getHours() === local.getHours() && (!named || zone(each) === named),
  );
  return meant ?? null;
}
