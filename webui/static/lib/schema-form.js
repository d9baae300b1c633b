// Makes a form from a JSON Schema. It edits a document in place, and leaves defaults out of it.

import { h } from "./dom.js";
import { sentence } from "./format.js";
import { button, checkbox, field, select } from "./widgets.js";

const ACRONYMS = /\b(mtu|mb|cpu|vlan|ip|nat|mac|sid)(?=s?\b)/gi;

export const titled = (key) =>
  sentence(key.replaceAll("_", " ")).replace(ACRONYMS, (w) => w.toUpperCase());

export class SchemaForm {
  /** `suggest` gives the choices for a location, if it has any. */
  constructor(root, onChange, onReshape, suggest) {
    Object.assign(this, { root, onChange, onReshape, suggest });
  }

  resolve(schema) {
    const { $ref, anyOf, ...rest } = schema;
    if ($ref) return this.resolve({ ...this.root.$defs[$ref.split("/").at(-1)], ...rest });
    if (anyOf) return this.resolve({ ...anyOf.find((each) => each.type !== "null"), ...rest });
    return schema;
  }

  /** The fields of an object. open() returns it, and creates it when it is first written to. */
  fields(schema, value, open, location, keys = Object.keys(schema.properties)) {
    return h(
      ".fields",
      keys.map((key) => {
        const set = (given) => {
          if (given === undefined) delete open()[key];
          else open()[key] = given;
          this.onChange();
        };
        const inner = () => (open()[key] ??= {});
        const own = this.resolve(schema.properties[key]);
        const node = this.field(own, value?.[key], set, inner, [...location, key]);
        node.dataset.location = JSON.stringify([...location, key]);
        node.append(h("p.error"));
        return node;
      }),
    );
  }

  field(schema, value, set, open, location) {
    const [title, help] = [titled(location.at(-1)), schema.description?.replaceAll("`", "")];
    const group = (...children) =>
      h(".field.wide", { role: "group", "aria-label": title }, title, children);
    const choices = this.suggest(location);
    if (schema.properties) {
      const tidy = () => (Object.keys(open()).length ? this.onChange() : set(undefined));
      const inner = new SchemaForm(this.root, tidy, this.onReshape, this.suggest);
      return group(h(".nested", inner.fields(schema, value, open, location)));
    }
    if (schema.type === "boolean") {
      const onchange = ({ target }) =>
        set(target.checked === schema.default ? undefined : target.checked);
      const box = checkbox(title, "", { checked: value ?? schema.default ?? false, onchange });
      return h(".field", box, help && h("small", help));
    }
    if (schema.enum) {
      const onchange = ({ target }) =>
        set(target.value === (schema.default ?? "") ? undefined : target.value);
      const all = schema.default == null ? ["", ...schema.enum] : schema.enum;
      return field(title, select(all, { value: value ?? schema.default, onchange }), help);
    }
    if (schema.type === "array" && choices) return group(this.ticks(choices, value ?? [], set));
    if (schema.type === "array" && this.resolve(schema.items).properties) {
      return group(this.objects(this.resolve(schema.items), value ?? [], set, location));
    }
    if (schema.type === "array" || schema.type === "object" || location.at(-1) === "elements") {
      const node = field(title, this.lines(schema, value, set), help);
      node.classList.add("wide");
      return node;
    }
    const numeric = schema.type === "integer" || schema.type === "number";
    const list =
      choices &&
      h(
        "datalist",
        { id: location.join("-") },
        choices.map((c) => h("option", c)),
      );
    const node = field(
      title,
      h("input", {
        value,
        placeholder: schema.default,
        inputmode: numeric && "decimal",
        list: list?.id,
        spellcheck: "false",
        oninput: ({ target: { value: text } }) =>
          set(text === "" ? undefined : numeric && !isNaN(text) ? Number(text) : text),
      }),
      help,
    );
    if (list) node.append(list);
    return node;
  }

  ticks(choices, chosen, set) {
    const boxes = [...new Set([...chosen, ...choices])].map((name) =>
      checkbox(name, "", {
        value: name,
        checked: chosen.includes(name),
        onchange: () => set([...row.querySelectorAll(":checked")].map((box) => box.value)),
      }),
    );
    const row = h(".row", boxes);
    return row;
  }

  objects(schema, items, set, location) {
    const reshape = (next) => {
      set(next.length ? next : undefined);
      this.onReshape();
    };
    return h(
      ".stack",
      items.map((item, index) =>
        h(
          ".nested.row.bottom",
          h(
            ".grow",
            this.fields(schema, item, () => item, [...location, index]),
          ),
          button("Remove", () => reshape(items.toSpliced(index, 1)), "quiet"),
        ),
      ),
      h(
        "div",
        button("Add", () => reshape([...items, {}])),
      ),
    );
  }

  /** A list has an item on each line, and a map has `key: value`. */
  lines(schema, value, set) {
    const split = (text) =>
      text
        .split("\n")
        .map((line) => line.trim())
        .filter(Boolean);
    const pair = (line) =>
      line
        .match(/^([^:=]*?)\s*(?:[:=]\s*(.*))?$/)
        .slice(1)
        .map((part) => part ?? "");
    const [write, read] = {
      array: [(items) => items.join("\n"), split],
      object: [
        (map) =>
          Object.entries(map)
            .map((entry) => entry.join(": "))
            .join("\n"),
        (text) => Object.fromEntries(split(text).map(pair)),
      ],
      string: [String, String],
    }[schema.type];
    const text = value == null ? "" : write(value);
    const hint = { array: "one on each line", object: "key: value" }[schema.type];
    const placeholder =
      (schema.default && write(schema.default)) || schema.examples?.flat().join("\n") || hint;
    return h("textarea", {
      value: text,
      placeholder,
      spellcheck: "false",
      rows: Math.min(14, Math.max(2, (text || placeholder || "").split("\n").length)),
      oninput: ({ target }) => set(target.value.trim() ? read(target.value) : undefined),
    });
  }
}

/** Puts each problem at the nearest field. Returns those that have none. */
export function showProblems(root, problems) {
  const places = new Map(
    [...root.querySelectorAll("[data-location]")].map((n) => [n.dataset.location, n]),
  );
  for (const node of root.querySelectorAll("[data-location] > .error")) node.textContent = "";
  for (const node of root.querySelectorAll("[aria-invalid]")) node.removeAttribute("aria-invalid");
  return problems.filter(({ location, message }) => {
    const length =
      location.findLastIndex((_, n) => places.has(JSON.stringify(location.slice(0, n + 1)))) + 1;
    const node = places.get(JSON.stringify(location.slice(0, length)));
    if (!node) return true;
    const rest = location
      .slice(length)
      .map((part) => `${typeof part === "number" ? `Item ${part + 1}` : part}: `);
    node.querySelector(":scope > .error").textContent +=
      `${rest.join("")}${rest.length ? message : sentence(message)}\n`;
    node
      .querySelector(":scope > :is(input, textarea, select)")
      ?.setAttribute("aria-invalid", "true");
    node.closest("details")?.setAttribute("open", "");
    return false;
  });
}
