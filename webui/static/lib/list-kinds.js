// The words for what a list holds, and for what it does.

import { count } from "./format.js";

/** @type {Record<Api.ListKind, {one: string, many: string, example: string}>} */
export const KINDS = {
  addresses: { one: "address or network", many: "addresses or networks", example: "192.0.2.0/24" },
  domains: { one: "domain", many: "domains", example: "bad.example" },
  urls: { one: "URL", many: "URLs", example: "bad.example/setup.exe" },
  ja3: { one: "JA3 fingerprint", many: "JA3 fingerprints", example: "32 hex digits" },
  ja4: { one: "JA4 fingerprint", many: "JA4 fingerprints", example: "t13d1516h2_…_…" },
  hashes: { one: "file hash", many: "file hashes", example: "MD5, SHA-1 or SHA-256" },
  ports: { one: "port or range", many: "ports or ranges", example: "8000-8080" },
};

/** @param {Api.ListSummary} list */
export const holdings = ({ kind, entries }) =>
  `${count(entries)} ${KINDS[kind][entries === 1 ? "one" : "many"]}`;

/** @type {[Api.ListAction, string][]} */
export const ACTIONS = [
  ["alert", "Alert"],
  ["drop", "Drop, and alert"],
  ["off", "Nothing: it only serves my own rules"],
];
