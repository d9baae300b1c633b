// The dialogs in which one firewall rule is edited, or all of them as text.

import { FieldError, post } from "./api.js";
import { dialog } from "./dialogs.js";
import { h } from "./dom.js";
import { markLine } from "./editor.js";
import { partsOf, textOf } from "./firewall-rules.js";
import { checkbox, field, input, select } from "./widgets.js";

const FORM = "Such as `deny inbound tcp to any port 23 comment no telnet`.";

/**
 * The first fault in some rules, with the index of the rule.
 * @param {string[]} rules
 * @param {Api.Json | undefined} home The chain's `home_net`.
 */
async function faultIn(rules, home) {
  const document = { name: "draft", home_net: home, steps: [{ firewall: { rules } }] };
  /** @type {Api.Validation} */
  const { problems } = await post("/composer/validate", { document });
  const found = problems.find(({ location }) => location[0] === "steps");
  return found && { index: found.location[4], message: found.message };
}

/**
 * Resolves to the rule and its index, unless the user cancels.
 * @param {string[]} rules
 * @param {number} index That of the rule, or the one after the last for a new rule.
 * @param {Api.Json | undefined} home
 */
export function editRule(rules, index, home) {
  const isNew = index === rules.length;
  const last = rules.length + Number(isNew);
  const text = h("input.mono", { name: "rule", spellcheck: "false", required: true });
  const any = { placeholder: "any", spellcheck: "false" };
  const actions = [
    ["allow", "Allow"],
    ["deny", "Deny silently"],
    ["reject", "Reject with an answer"],
  ];
  const directions = [
    ["", "Both"],
    ["inbound", "Inbound"],
    ["outbound", "Outbound"],
  ];
  const parts = h(
    ".fields.rule-parts",
    field("Action", select(/** @type {Ui.Choice[]} */ (actions), { name: "action" })),
    field("Direction", select(/** @type {Ui.Choice[]} */ (directions), { name: "direction" })),
    input("Protocol", "protocol", { placeholder: "ip" }, "`tcp`, `udp`, `icmp`, or `ip` for all"),
    input("VLAN", "vlan", any),
    input("Source", "from", any, "Addresses, networks, `home`, `external` or `@list`"),
    input("Source port", "fromPort", any),
    input("Destination", "to", any),
    input("Destination port", "toPort", any, "Such as `80,443` or `8000-8080`"),
    input("ICMP type", "type", any),
    input("Comment", "comment"),
    checkbox("Log its flows", "log"),
  );
  const controls = /** @type {HTMLInputElement[]} */ ([...parts.querySelectorAll("[name]")]);
  /** @param {HTMLInputElement} each */
  const read = (each) => (each.name === "log" ? (each.checked ? "log" : "") : each.value.trim());
  parts.oninput = () => {
    text.value = textOf(Object.fromEntries(controls.map((each) => [each.name, read(each)])));
  };
  const showParts = () => {
    const found = partsOf(text.value);
    if (!found) return;
    for (const each of controls)
      if (each.name === "log") each.checked = Boolean(found.log);
      else each.value = found[each.name];
  };
  text.oninput = showParts;
  text.value = rules[index] ?? "allow tcp";
  showParts();
  const place = { type: "number", min: 1, max: last, value: index + 1, required: true };
  return dialog(
    isNew ? "Add a rule" : `Edit rule ${index + 1}`,
    [
      parts,
      field("The rule as text", text, FORM),
      input("Position", "position", place, "The first rule that matches decides."),
    ],
    isNew ? "Add" : "Change",
    async ({ rule, position }) => {
      const fault = await faultIn([rule], home);
      if (fault) throw new FieldError("rule", fault.message);
      return { rule: rule.trim(), index: Number(position) - 1 };
    },
  );
}

/**
 * Resolves to the new rules, unless the user cancels.
 * @param {string[]} rules
 * @param {Api.Json | undefined} home
 */
export function editAsText(rules, home) {
  const value = rules.map((rule) => `${rule.replace(/\s*\n\s*/g, " ")}\n`).join("");
  const area = h("textarea", { name: "rules", rows: 16, spellcheck: "false", "data-lines": true });
  area.value = value;
  return dialog(
    "Edit the rules as text",
    field("Rules", area, `One on each line. ${FORM}`),
    "Change",
    async () => {
      const lines = area.value.split("\n").map((line) => line.trim());
      const numbers = lines.flatMap((line, index) => (line ? [index + 1] : []));
      const fault = await faultIn(lines.filter(Boolean), home);
      if (!fault) return lines.filter(Boolean);
      const line = numbers[Number(fault.index)] ?? null;
      markLine(area, line);
      throw new FieldError("rules", line ? `Line ${line}: ${fault.message}` : fault.message);
    },
  );
}
