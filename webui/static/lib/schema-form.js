// Makes a form from a JSON Schema. It edits a document in place, and leaves defaults out of it.

import { resolve } from "./chain-schema.js";
import { element, h } from "./dom.js";
import { capitalised, sentence } from "./format.js";
import { button, checkbox, field, select } from "./widgets.js";

/** @typedef {Api.Json | undefined} Value */
/** @typedef {(value: Value) => void} Setter */

const ACRONYMS = /\b(mtu|mb|kb|cpu|vlan|ip|nat|mac|sid)(?=s?\b)/gi;

/** @param {string} key */
export const titled = (key) =>
  capitalised(key.replaceAll("_", " ")).replace(ACRONYMS, (w) => w.toUpperCase());

/** @param {Value} value */
const asObject = (value) =>
  typeof value === "object" && value && !Array.isArray(value) ? value : {};

/** @param {Value} value */
const asList = (value) => (Array.isArray(value) ? value : []);

/** @param {Value} value */
const asScalar = (value) => (typeof value === "object" ? undefined : value);

/** @param {string} text */
const splitLines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

/** @param {string} line */
function splitPair(line) {
  const [, key = "", value = ""] = line.match(/^([^:=]*?)\s*(?:[:=]\s*(.*))?$/) ?? [];
  return [key, value];
}

/**
 * How a value of each type is edited as lines of text.
 * @type {Record<string, {write: (value: Value) => string, read: (text: string) => Value, hint?: string}>}
 */
const TEXT_FORMS = {
  array: { write: (items) => asList(items).join("\n"), read: splitLines, hint: "one on each line" },
  object: {
    write: (map) =>
      Object.entries(asObject(map))
        .map((entry) => entry.join(": "))
        .join("\n"),
    read: (text) => Object.fromEntries(splitLines(text).map(splitPair)),
    hint: "key: value",
  },
  string: { write: String, read: String },
};

export class SchemaForm {
  /**
   * @param {Api.Schema} root
   * @param {() => void} onChange
   * @param {() => void} onReshape Called when the form must be drawn again.
   * @param {(location: Api.Location) => string[] | undefined} suggest A field's choices, if any.
   */
  constructor(root, onChange, onReshape, suggest) {
    this.root = root;
    this.onChange = onChange;
    this.onReshape = onReshape;
    this.suggest = suggest;
  }

  /**
   * The fields of an object. open() returns it, and creates it when it is first written to.
   * @param {Api.Schema} schema
   * @param {Value} value
   * @param {() => Api.JsonObject} open
   * @param {Api.Location} location
   * @returns {HTMLElement}
   */
  fields(schema, value, open, location, keys = Object.keys(schema.properties ?? {})) {
    return h(
      ".fields",
      keys.map((key) => {
        /** @type {Setter} */
        const set = (given) => {
          if (given === undefined) delete open()[key];
          else open()[key] = given;
          this.onChange();
        };
        const inner = () => {
          open()[key] ??= {};
          return asObject(open()[key]);
        };
        const own = resolve(this.root, schema.properties?.[key]);
        const node = this.field(own, asObject(value)[key], set, inner, [...location, key]);
        node.dataset.location = JSON.stringify([...location, key]);
        node.append(h("p.error"));
        return node;
      }),
    );
  }

  /**
   * @param {Api.Schema} schema
   * @param {Value} value
   * @param {Setter} set
   * @param {() => Api.JsonObject} open
   * @param {Api.Location} location
   */
  field(schema, value, set, open, location) {
    const [title, help] = [
      titled(String(location.at(-1))),
      schema.description?.replaceAll("`", ""),
    ];
    /** @param {Ui.Content[]} children */
    const group = (...children) =>
      h(".field.wide", { role: "group", "aria-label": title }, title, children);
    const choices = this.suggest(location);
    /** @type {Setter} */
    const setOrClear = (ticked) => set(asList(ticked).length ? ticked : undefined);
    if (schema.properties) {
      const tidy = () => (Object.keys(open()).length ? this.onChange() : set(undefined));
      const inner = new SchemaForm(this.root, tidy, this.onReshape, this.suggest);
      return group(
        help && h("small", help),
        h(".nested", inner.fields(schema, value, open, location)),
      );
    }
    if (schema.type === "boolean") {
      const box = checkbox(title, "", {
        checked: Boolean(value ?? schema.default),
        onchange: ({ target }) =>
          set(target.checked === schema.default ? undefined : target.checked),
      });
      return h(".field", box, help && h("small", help));
    }
    if (schema.enum) {
      const all = schema.default == null ? ["", ...schema.enum] : schema.enum;
      const menu = select(all, {
        value: asScalar(value ?? schema.default),
        onchange: ({ target }) =>
          set(target.value === (schema.default ?? "") ? undefined : target.value),
      });
      return field(title, menu, help);
    }
    if (schema.type === "array" && choices) {
      const chosen = (typeof value === "string" ? [value] : asList(value)).map(String);
      const isOpen = location[0] === "ports"; // a VM that is off has no port to offer
      if (schema.list_kinds) {
        const link = h(
          "a",
          { href: "/lists", target: "_blank" },
          choices.length ? "See the lists" : "No stored list fits: add one",
        );
        return group(this.ticks(choices, chosen, setOrClear, false), h("small", help, " ", link));
      }
      return group(this.ticks(choices, chosen, set, isOpen), isOpen && h("small", help));
    }
    const itemSchema = resolve(this.root, schema.items);
    if (itemSchema.enum) {
      const chosen = (typeof value === "string" ? [value] : asList(value)).map(String);
      return group(this.ticks(itemSchema.enum, chosen, setOrClear, false), h("small", help));
    }
    if (itemSchema.properties) {
      return group(this.objects(itemSchema, asList(value).map(asObject), set, location));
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
        value: asScalar(value),
        placeholder: asScalar(schema.default),
        inputmode: numeric && "decimal",
        list: list?.id,
        spellcheck: "false",
        oninput: ({ target: { value: text } }) =>
          set(
            text === "" ? undefined : numeric && !Number.isNaN(Number(text)) ? Number(text) : text,
          ),
      }),
      help,
    );
    if (list) node.append(list);
    return node;
  }

  /**
   * @param {string[]} choices
   * @param {string[]} chosen
   * @param {Setter} set
   * @param {boolean} isOpen Whether a name can be added that is not among the choices.
   */
  ticks(choices, chosen, set, isOpen) {
    let ticked = chosen; // a new one comes last, so the others keep their places
    /**
     * @param {string} name
     * @param {boolean} on
     */
    const tick = (name, on) => {
      ticked = [...ticked.filter((each) => each !== name), ...(on ? [name] : [])];
      set(ticked);
    };
    const boxes = [...new Set([...chosen, ...choices])].map((name) =>
      checkbox(name, "", {
        value: name,
        checked: chosen.includes(name),
        onchange: ({ target }) => tick(name, target.checked),
      }),
    );
    const other = h("input", {
      "aria-label": "Another port",
      placeholder: "tap, or vhost-user:NAME",
      spellcheck: "false",
    });
    const add = () => {
      const name = other.value.trim();
      if (!name || ticked.includes(name)) return;
      tick(name, true);
      this.onReshape();
    };
    other.onkeydown = ({ key }) => key !== "Enter" || add();
    return h(".stack", h(".row", boxes), isOpen && h(".row", other, button("Add port", add)));
  }

  /**
   * @param {Api.Schema} schema
   * @param {Api.JsonObject[]} items
   * @param {Setter} set
   * @param {Api.Location} location
   */
  objects(schema, items, set, location) {
    /** @param {Api.JsonObject[]} next */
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

  /**
   * A list has an item on each line, and a map has `key: value`.
   * @param {Api.Schema} schema
   * @param {Value} value
   * @param {Setter} set
   */
  lines(schema, value, set) {
    const { write, read, hint } = TEXT_FORMS[schema.type ?? "string"];
    const text = value == null ? "" : write(value);
    const placeholder =
      (schema.default ? write(schema.default) : "") || schema.examples?.flat().join("\n") || hint;
    return h("textarea", {
      value: text,
      placeholder,
      spellcheck: "false",
      rows: Math.min(14, Math.max(2, (text || placeholder || "").split("\n").length)),
      oninput: ({ target }) => set(target.value.trim() ? read(target.value) : undefined),
    });
  }
}

/**
 * Puts each problem at the nearest field. Returns those that have none.
 * @param {HTMLElement} root
 * @param {Api.Problem[]} problems
 */
export function showProblems(root, problems) {
  const places = new Map(
    [...root.querySelectorAll("[data-location]")].map((n) => [n.getAttribute("data-location"), n]),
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
    element(":scope > .error", node).textContent +=
      `${rest.join("")}${rest.length ? message : sentence(message)}\n`;
    node
      .querySelector(":scope > :is(input, textarea, select)")
      ?.setAttribute("aria-invalid", "true");
    node.closest("details")?.setAttribute("open", "");
    return false;
  });
}
