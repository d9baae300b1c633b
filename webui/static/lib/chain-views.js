// The composer's views besides its forms: the templates, the diagram's boxes and the YAML.

import { titled } from "./chain-schema.js";
import { download, fill, h, may } from "./dom.js";
import { editor, markLine } from "./editor.js";
import { plural } from "./format.js";
import { whyBusy } from "./port-picker.js";
import { described } from "./problems.js";
import { button, card, guarded, heading, notice } from "./widgets.js";

/**
 * A new chain gets the first two free interfaces.
 * @param {Api.Composer} composer
 * @param {(document: Api.ChainDocument) => void} begin
 */
export function templateCards({ templates, ports }, begin) {
  const [inside, outside] = ports.filter((port) => !whyBusy(port, "")).map((port) => port.name);
  /** @param {Api.Template} template */
  const choice = ({ title, about, ...chain }) =>
    button([h("strong", title), h("span.muted", about)], () =>
      begin({
        name: "edge",
        ...(outside && { ports: { inside, outside } }),
        ...structuredClone(chain),
      }),
    );
  return [
    heading("New chain"),
    card("Start from a template", h(".templates", templates.map(choice))),
  ];
}

/** @param {Api.Json | undefined} value */
function brief(value) {
  if (!Array.isArray(value)) return value;
  const isShort = value.join().length < 40 && typeof value[0] !== "object";
  return isShort ? value.join(", ") : plural(value.length, "item");
}

/**
 * @param {Api.Step} step
 * @param {number} index
 * @param {Api.Problem[]} problems The chain's.
 * @returns {Ui.StepBox}
 */
export function stepBox(step, index, problems) {
  const [[kind, settings]] = Object.entries(step);
  const given = Object.entries(settings ?? {}).filter(([, value]) => value?.constructor !== Object);
  const wrong = problems.some(({ location }) => location[0] === "steps" && location[1] === index);
  const lines = given
    .slice(0, 3)
    .map(([key, value]) => `${titled(key)}: ${brief(value)}`.slice(0, 60));
  return { title: titled(kind), lines, tone: wrong ? "bad" : "good" };
}

/**
 * Unlike Blob.text(), a FileReader also reads the UTF-16 that Windows tools save.
 * @param {Blob} file
 * @returns {Promise<string>}
 */
function readText(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });
}

/**
 * @param {string} value
 * @param {string} name The chain's.
 * @param {(yaml: string) => void} onEdit
 */
export function yamlEditor(value, name, onEdit) {
  /** @type {HTMLTextAreaElement} */
  const text = h("textarea", {
    rows: 22,
    spellcheck: "false",
    "aria-label": "The chain as YAML",
    "aria-describedby": "yaml-faults",
    readonly: !may("operator"),
    value,
    oninput: () => onEdit(text.value),
  });
  const file = h("input", { type: "file", hidden: true, accept: ".yaml,.yml,.json" });
  file.onchange = guarded(async () => {
    if (!file.files?.length) return;
    text.value = await readText(file.files[0]);
    file.value = "";
    onEdit(text.value);
  });
  const faults = h(".stack.yaml-faults", { id: "yaml-faults", role: "status" });
  const node = card(
    "",
    editor(text),
    faults,
    h(
      ".row",
      may("operator") && button("Open a file", () => file.click()),
      button("Download", () => download(`${name || "chain"}.yaml`, text.value)),
      file,
    ),
  );
  /**
   * Returns those that it has no place for, which is none.
   * @param {Api.Problem[]} problems
   * @returns {Api.Problem[]}
   */
  function show(problems) {
    /** @param {Api.Problem} each */
    const line = (each) => (each.line && each.location.length ? `Line ${each.line}. ` : "");
    fill(
      faults,
      problems.map((each) => notice(line(each) + described(each), "bad")),
    );
    markLine(text, problems.find((each) => each.line)?.line ?? null);
    text.ariaInvalid = problems.length ? "true" : null;
    return [];
  }
  return { node, show };
}
