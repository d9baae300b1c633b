// Makes a form from a JSON Schema. It edits a document in place, and leaves defaults out of it.

import { resolve, titled } from "./chain-schema.js";
import { h } from "./dom.js";
import { button, checkbox, field, prose, select } from "./widgets.js";

export { titled };

/** @typedef {Api.Json | undefined} Value */
/** @typedef {(value: Value) => void} Setter */
/**
 * A field that is about to be drawn. `group` makes one that has several controls.
 * @typedef {object} Place
 * @property {Api.Location} location
 * @property {string} title
 * @property {string} help
 * @property {Value} value
 * @property {Setter} set
 * @property {(...children: Ui.Content[]) => HTMLElement} group
 */
/**
 * @typedef {object} Hooks
 * @property {() => void} onChange
 * @property {() => void} onReshape Items have come or gone, so the form must be drawn again.
 * @property {(location: Api.Location) => string[] | undefined} suggest A field's choices, if any.
 * @property {(place: Place) => HTMLElement | undefined} custom Draws a field in its own way.
 */

/**
 * @param {string} choice
 * @returns {[string, string]}
 */
const labelled = (choice) => [
  choice,
  { "": "None", open: "Fail open", closed: "Fail closed" }[choice] ?? titled(choice),
];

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
   * @param {Hooks} hooks
   */
  constructor(root, hooks) {
    this.root = root;
    this.hooks = hooks;
  }

  /**
   * The fields that most users need, and then the rest in folds. A fold is open if it has a value.
   * @param {Api.Schema} schema
   * @param {Value} value
   * @param {() => Api.JsonObject} open
   * @param {Api.Location} location
   */
  folded(schema, value, open, location, keys = Object.keys(schema.properties ?? {})) {
    const groups = schema.groups ?? [];
    const usual = keys.filter((key) => !groups.some((group) => group.keys.includes(key)));
    const folds = groups.map((group) =>
      h(
        "details",
        { open: group.keys.some((key) => asObject(value)[key] != null) },
        h("summary", group.title),
        this.fields(schema, value, open, location, group.keys),
      ),
    );
    return h(
      ".stack",
      this.fields(schema, value, open, location, usual),
      folds.length > 0 && h(".folds", folds),
    );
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
          this.hooks.onChange();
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
      schema.title ?? titled(String(location.at(-1))),
      schema.description ?? "",
    ];
    const hint = help && h("small", prose(help));
    /** @param {Ui.Content[]} children */
    const group = (...children) =>
      h(".field.wide", { role: "group", "aria-label": title }, title, children);
    const own = this.hooks.custom({ location, title, help, value, set, group });
    if (own) return own;
    const choices = this.hooks.suggest(location);
    const chosen = [value ?? []].flat().map(String);
    /** @type {Setter} */
    const setOrClear = (ticked) => set(asList(ticked).length ? ticked : undefined);
    if (schema.properties) {
      const onChange = () => (Object.keys(open()).length ? this.hooks.onChange() : set(undefined));
      const inner = new SchemaForm(this.root, { ...this.hooks, onChange });
      return group(hint, h(".nested", inner.folded(schema, value, open, location)));
    }
    if (schema.type === "boolean") {
      const box = checkbox(title, "", {
        checked: Boolean(value ?? schema.default),
        onchange: ({ target }) =>
          set(target.checked === schema.default ? undefined : target.checked),
      });
      return h(".field", box, hint);
    }
    if (schema.enum) {
      const all = schema.default == null ? ["", ...schema.enum] : schema.enum;
      const menu = select(all.map(labelled), {
        value: asScalar(value ?? schema.default),
        onchange: ({ target }) =>
          set(target.value === (schema.default ?? "") ? undefined : target.value),
      });
      return field(title, menu, help);
    }
    if (schema.type === "array" && choices) {
      if (!schema.list_kinds) return group(this.ticks(choices, chosen, set));
      const text = choices.length ? "See the lists" : "No stored list fits: add one";
      const link = h("a", { href: "/lists", target: "_blank" }, text);
      return group(this.ticks(choices, chosen, setOrClear), h("small", prose(help), " ", link));
    }
    const itemSchema = resolve(this.root, schema.items);
    if (itemSchema.enum)
      return group(this.ticks(itemSchema.enum, chosen, setOrClear, titled), hint);
    if (itemSchema.properties)
      return group(
        hint,
        this.objects(itemSchema, asList(value).map(asObject), set, location, title),
      );
    if (schema.type === "array" || schema.type === "object" || location.at(-1) === "elements") {
      const node = field(title, this.lines(schema, value, set), help);
      node.classList.add("wide");
      return node;
    }
    const numeric = schema.type === "integer" || schema.type === "number";
    const box = h("input", {
      value: asScalar(value),
      placeholder: asScalar(schema.default),
      inputmode: numeric && "decimal",
      spellcheck: "false",
      oninput: ({ target: { value: text } }) =>
        set(
          text.trim() === ""
            ? undefined
            : numeric && /^-?\d{1,15}$/.test(text)
              ? Number(text)
              : text,
        ),
    });
    return field(title, box, help);
  }

  /**
   * @param {string[]} choices
   * @param {string[]} chosen
   * @param {Setter} set
   * @param {(choice: string) => string} label
   */
  ticks(choices, chosen, set, label = String) {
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
      checkbox(label(name), "", {
        value: name,
        checked: chosen.includes(name),
        onchange: ({ target }) => tick(name, target.checked),
      }),
    );
    return h(".row.ticks", boxes);
  }

  /**
   * @param {Api.Schema} schema
   * @param {Api.JsonObject[]} items
   * @param {Setter} set
   * @param {Api.Location} location
   * @param {string} title
   */
  objects(schema, items, set, location, title) {
    /** @param {Api.JsonObject[]} next */
    const reshape = (next) => {
      set(next.length ? next : undefined);
      this.hooks.onReshape();
    };
    /** @type {(item: Api.JsonObject, index: number) => HTMLElement} */
    const row = (item, index) =>
      h(
        ".nested.row.bottom",
        { "data-location": JSON.stringify([...location, index]) },
        h(
          ".grow",
          this.fields(schema, item, () => item, [...location, index]),
        ),
        button("Remove", () => reshape(items.toSpliced(index, 1)), "quiet", {
          "aria-label": `Remove item ${index + 1} of ${title}`,
        }),
        h("p.error"),
      );
    const add = button("Add", () => reshape([...items, {}]), "", {
      "aria-label": `Add to ${title}`,
    });
    return h(".stack", items.map(row), h("div", add));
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
