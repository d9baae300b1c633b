// Which of a set's rules cost the most on a capture.

import { post, send, withQuery } from "./api.js";
import { engineSelect } from "./chain-schema.js";
import { form } from "./dialogs.js";
import { fill, h, may } from "./dom.js";
import { capitalised, count, plural, share } from "./format.js";
import { sidOf } from "./rule-changes.js";
import { saveNow } from "./rule-saving.js";
import {
  badge,
  button,
  card,
  checkbox,
  empty,
  field,
  input,
  notice,
  table,
  toast,
} from "./widgets.js";

/**
 * It outlasts a visit to another tab, since it may have taken minutes.
 * @type {Api.RuleCosts | undefined}
 */
let latest;

/** @param {number} seconds */
const milliseconds = (seconds) =>
  (1000 * seconds).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

/** @param {Api.RuleCost} rule */
function fastPattern({ fast_pattern: pattern }) {
  if (!pattern) return "No fast pattern";
  return [
    "Fast pattern ",
    h("code", `${pattern.negated ? "!" : ""}"${pattern.content}"`),
    ` in ${pattern.buffer}`,
  ];
}

/**
 * @param {Api.RuleCosts} found
 * @param {(rule: Api.RuleCost) => Promise<void>} turnOff
 */
function results(found, turnOff) {
  /** @param {Api.RuleCost} rule */
  const action = (rule) => {
    if (!rule.state) return h("span.muted", "other source");
    if (rule.state === "off" || rule.state === "silent") return badge(rule.state);
    return button("Turn off", () => turnOff(rule), "quiet", { "data-key": sidOf(rule) });
  };
  const where = found.chain
    ? `in step ${found.step} of ${found.chain}`
    : "with its default settings";
  return card(
    "The costliest rules",
    h(
      "p",
      `${capitalised(found.engine)} ran version ${found.version} ${where}. It spent ${milliseconds(found.engine_seconds)} ms on ${plural(found.packets, "packet")}, and ${share(found.checks_seconds, found.engine_seconds)} of that on checking ${plural(found.rules_checked, "rule")}.`,
    ),
    found.warnings.map((line) => notice(line)),
    found.rules.length > 0 && [
      table(
        [
          ["Share", (rule) => share(rule.share, 1), "number"],
          ["Time, ms", (rule) => milliseconds(rule.seconds), "number.optional"],
          ["Checks", (rule) => count(rule.checks), "number.optional"],
          ["Alerts", (rule) => count(rule.alerts), "number"],
          ["SID", sidOf],
          ["Rule", (rule) => [h("div", rule.message), h(".muted", fastPattern(rule))], "text"],
          ["", action],
        ],
        found.rules,
      ),
      h(
        "p.muted",
        "A share is of the engine's time. Turn off a rule that you do not need, or copy it to Local and mark a rarer content as its fast_pattern. A silent rule runs for as long as another needs its flowbits.",
      ),
    ],
  );
}

/** @param {Ui.RuleSetPage} context */
export async function costsTab(context) {
  if (!may("operator"))
    return card("", empty("Nothing is measured", "An operator can time the rules on a capture."));
  const shown = h("div");
  const show = () => fill(shown, latest && results(latest, turnOff));

  /** @param {Api.RuleCost} rule */
  async function turnOff(rule) {
    const identity = `${rule.gid}:${rule.sid}`;
    const change = await saveNow(
      context,
      context.set.version,
      (basedOn) =>
        send("PUT", withQuery(`${context.address}/rules/${identity}`, basedOn), { action: "off" }),
      `Turn off ${sidOf(rule)}`,
    );
    if (!change) return;
    await context.refresh();
    rule.state = identity in context.set.silent_rules ? "silent" : "off";
    toast(`Saved as version ${change.version}.`);
    show();
  }

  const engine = await engineSelect(null);
  engine.prepend(h("option", { value: "" }, "the engine of this set's chain"));
  engine.value = "";
  const fields = [
    h(
      "p.muted",
      "A private copy of the chain inspects a capture of your usual traffic, and times each rule. Real traffic is not touched.",
    ),
    input("Capture", "file", { type: "file", required: true }, "pcap or pcapng, up to 256 MiB"),
    field("Engine", engine),
    checkbox("Repair bad checksums, as a capture from a host has", "fix_checksums"),
  ];
  /** @type {Ui.Submit<void>} */
  const measure = async (_, wait, data) => {
    if (!engine.value) data.delete("engine");
    latest = await wait(post(`${context.address}/cost`, data));
    show();
  };
  show();
  return h(".stack", card("", form(fields, "Measure", measure)), shown);
}
