// The text of firewall rules: their parts, and which applied rule each one is.

const COMMENT = /(?:^| )(?:comment\b:?|#) ?(.*)/i;
/** @param {string} word */
const end = (word) => `(?: ${word} (?<${word}>.+?)(?: ports? (?<${word}Port>.+?))?)?`;
const PARTS = new RegExp(
  "^(?<action>allow|deny|reject)(?<logFirst> log)?(?: (?<direction>inbound|outbound))?" +
    "(?: vlan (?<vlanFirst>(?:not )?\\S+(?: except \\S+)?))? (?<protocol>.+?)" +
    `${end("from")}${end("to")}(?: type (?<type>.+?))?(?: vlan (?<vlan>.+?))?(?<log> log)?$`,
);

/**
 * A rule in one spelling, and its comment. A list's name keeps its case.
 * @param {string} text
 */
function split(text) {
  const line = text.trim().replace(/\s+/g, " ");
  const found = line.match(COMMENT);
  const rule = line
    .slice(0, found?.index)
    .replace(/@[^ ,]*|[A-Z]+/g, (word) => (word[0] === "@" ? word : word.toLowerCase()))
    .replace(/ ?! ?/g, " not ")
    .replace(/ ?([,-]) ?/g, "$1")
    .replace(/ not (from|to|ports?|vlan|type) /g, " $1 not ");
  return { rule, comment: found?.[1] ?? "" };
}

/**
 * Null for a text that does not have the form of a rule.
 * @param {string} text
 * @returns {Record<string, string> | null}
 */
export function partsOf(text) {
  const { rule, comment } = split(text);
  const found = rule.match(PARTS)?.groups;
  if (!found) return null;
  const { logFirst, vlanFirst, ...rest } = found;
  const parts = { ...rest, vlan: vlanFirst ?? rest.vlan, log: logFirst ?? rest.log, comment };
  return Object.fromEntries(Object.entries(parts).map(([key, part]) => [key, part?.trim() ?? ""]));
}

/** @param {Record<string, string>} parts */
export function textOf(parts) {
  /** @param {string} word */
  const named = (word, value = parts[word]) => value && `${word} ${value}`;
  /** @param {string} word */
  const side = (word) => {
    const port = named("port", parts[`${word}Port`]);
    return [named(word, parts[word] || (port && "any")), port];
  };
  return [
    [parts.action, parts.direction, named("vlan"), parts.protocol || "ip"],
    [...side("from"), ...side("to"), named("type"), parts.log && "log", named("comment")],
  ]
    .flat()
    .filter(Boolean)
    .join(" ");
}

/**
 * What tells each rule from the others, wherever it moves and whatever its comment.
 * @param {string[]} rules
 */
function identities(rules) {
  const seen = new Map();
  return rules.map((text) => {
    const parts = partsOf(text);
    const rule = parts ? textOf({ ...parts, log: "", comment: "" }) : text;
    seen.set(rule, (seen.get(rule) ?? 0) + 1);
    return `${seen.get(rule)} ${rule}`;
  });
}

/**
 * The hits of each firewall of a draft, from the applied one with which it shares most rules.
 * A rule that is not applied has none.
 * @param {{rules: string[], default: string}[]} drafts
 * @param {Api.FirewallHits[]} applied
 * @returns {{rules: (number | undefined)[], default: number | undefined}[]}
 */
export function hitsOf(drafts, applied) {
  const own = drafts.map((each) => identities(each.rules));
  const counts = applied.map(
    ({ rules, hits }) => new Map(identities(rules).map((rule, index) => [rule, hits[index]])),
  );
  const pairs = own.flatMap((rules, draft) =>
    counts.map((known, source) => {
      const shared = rules.filter((rule) => known.has(rule)).length;
      const isSame = shared === rules.length && shared === known.size;
      return { draft, source, fit: 2 * (shared + Number(isSame)) + Number(draft === source) };
    }),
  );
  const sources = new Map();
  for (const { draft, source, fit } of pairs.toSorted((one, other) => other.fit - one.fit))
    if (fit && !sources.has(draft) && ![...sources.values()].includes(source))
      sources.set(draft, source);
  return own.map((rules, draft) => {
    const source = applied[sources.get(draft)];
    return {
      rules: rules.map((rule) => counts[sources.get(draft)]?.get(rule)),
      default: source?.default === drafts[draft].default ? source.default_hits : undefined,
    };
  });
}
