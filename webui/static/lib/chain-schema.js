// What the chain file's JSON Schema says.

import { get } from "./api.js";
import { capitalised } from "./format.js";
import { select } from "./widgets.js";

const SPELLINGS = new Map(
  `CPU CPUs DNS FastClick HTTP ICMP ID IDS IP IPS IPv4 IPv6 KB MAC MB MTU NAT QUIC SID SIDs SSH TCP
  TLS UDP VLAN VLANs VM vhost-user`
    .split(/\s+/)
    .map((word) => [word.toLowerCase(), word]),
);

/**
 * A key or a choice of the chain file, as a label.
 * @param {string} key
 */
export const titled = (key) =>
  key
    .split(/[_ ]/)
    .map((word, index) => SPELLINGS.get(word) ?? (index ? word : capitalised(word)))
    .join(" ");

/**
 * Whether a port is one of the kernel's, and not a PCI device or a VM's socket.
 * @param {string} port
 */
export const isInterface = (port) => !port.includes(":");

/**
 * Follows references, and takes an optional value's own schema.
 * @param {Api.Schema} root
 * @param {Api.Schema} schema
 * @returns {Api.Schema}
 */
export function resolve(root, schema = {}) {
  const { $ref, anyOf, ...rest } = schema;
  if ($ref) return resolve(root, { ...root.$defs?.[$ref.replace("#/$defs/", "")], ...rest });
  if (anyOf) return resolve(root, { ...anyOf.find((each) => each.type !== "null"), ...rest });
  return schema;
}

/**
 * The schema of each kind of step's settings.
 * @param {Api.Schema} root
 */
export function stepSchemas(root) {
  const { properties = {} } = resolve(root, root.properties?.steps.items);
  return Object.fromEntries(
    Object.entries(properties).map(([kind, schema]) => [kind, resolve(root, schema)]),
  );
}

/**
 * The kinds of stored list that a step takes in its `lists`.
 * @param {Api.Schema} step
 */
export const listKindsOf = (step) => step.properties?.lists?.list_kinds ?? [];

/**
 * A form's choice among the engines that a step can run.
 * @param {string | null} value
 */
export async function engineSelect(value) {
  /** @type {Api.Composer} */
  const { schema } = await get("/composer");
  const engines = Object.values(stepSchemas(schema)).flatMap(
    (step) => resolve(schema, step.properties?.engine).enum ?? [],
  );
  return select(engines, { name: "engine", value });
}
