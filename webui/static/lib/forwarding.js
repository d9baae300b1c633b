// The Settings page's forwarding targets: how each is doing, its test, and its form.

import { ApiError, FieldError, get, path, post, send } from "./api.js";
import { dialog } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { count, messageOf, plural, time } from "./format.js";
import {
  badge,
  button,
  card,
  checkbox,
  facts,
  field,
  input,
  notice,
  repeat,
  select,
} from "./widgets.js";

const REFRESH_SECONDS = 2;
const NAME = /^[a-z0-9][a-z0-9_-]{0,31}$/;

/** @type {Record<keyof Api.Target, string>} */
const LABELS = {
  protocol: "Protocol",
  kinds: "Kinds",
  host: "Host",
  port: "Port",
  message_bytes: "Longest message",
  server_name: "Name in its certificate",
  ca: "CA certificate",
  client_certificate: "Client certificate",
  file_mb: "Rotate at",
};

/** @type {[Api.Target["protocol"], string][]} */
const PROTOCOLS = [
  ["tls", "Syslog over TLS"],
  ["tcp", "Syslog over TCP"],
  ["udp", "Syslog over UDP"],
  ["file", "A file of EVE"],
];

/** @type {Api.Target} */
const NEW = {
  protocol: "tls",
  kinds: ["all"],
  host: "",
  port: null,
  message_bytes: 8000,
  server_name: "",
  ca: "",
  client_certificate: "",
  file_mb: 64,
};

/**
 * @param {string} label
 * @param {string} name
 * @param {string} value
 * @param {string} help
 */
const pem = (label, name, value, help) =>
  field(
    label,
    h("textarea", { name, value, rows: 3, spellcheck: "false", autocomplete: "off" }),
    help,
  );

/**
 * A part that is switched off is hidden, and its fields are not sent.
 * @param {HTMLFieldSetElement} part
 * @param {boolean} isOn
 */
function toggle(part, isOn) {
  part.disabled = !isOn;
  part.hidden = !isOn;
}

/**
 * @param {string[]} chosen
 * @param {string[]} kinds
 */
function kindFields(chosen, kinds) {
  const boxes = kinds.map((kind) =>
    checkbox(kind, "kinds", { value: kind, checked: chosen.includes(kind) }),
  );
  const some = h("fieldset", h(".row", boxes));
  toggle(some, !chosen.includes("all"));
  const all = checkbox("Every kind of record", "kinds", {
    value: "all",
    checked: chosen.includes("all"),
    onchange: ({ target }) => toggle(some, !target.checked),
  });
  return [all, some];
}

/** @param {Api.Target} settings */
function protocolFields(settings) {
  /** @param {"message_bytes" | "file_mb"} name */
  const number = (name) => ({ type: "number", required: true, value: settings[name] });
  const syslog = h(
    "fieldset",
    h(
      ".fields",
      input("Host", "host", { required: true, value: settings.host }),
      input(
        "Port",
        "port",
        { type: "number", value: settings.port ?? "" },
        "514, or 6514 for TLS.",
      ),
      input(
        "Longest message, in bytes",
        "message_bytes",
        number("message_bytes"),
        "At most the collector's limit. Longer records lose their packet.",
      ),
    ),
  );
  const tls = h(
    "fieldset",
    h(
      ".stack",
      input(
        "Name in its certificate",
        "server_name",
        { value: settings.server_name },
        "Empty if that is the host.",
      ),
      pem("CA certificate", "ca", settings.ca, "In PEM. Empty to trust the system's CAs."),
      pem(
        "Client certificate",
        "client_certificate",
        settings.client_certificate,
        "In PEM, if the collector asks for one.",
      ),
      pem(
        "Client key",
        "client_key",
        "",
        settings.client_certificate ? "Empty to keep the stored one." : "It is never shown again.",
      ),
    ),
  );
  const file = h("fieldset", input("Rotate at, in MB", "file_mb", number("file_mb")));
  /** @param {string} protocol */
  const show = (protocol) => {
    toggle(syslog, protocol !== "file");
    toggle(tls, protocol === "tls");
    toggle(file, protocol === "file");
  };
  show(settings.protocol);
  const choice = select(PROTOCOLS, {
    name: "protocol",
    value: settings.protocol,
    onchange: ({ target }) => show(target.value),
  });
  return [field("Protocol", choice), syslog, tls, file];
}

/**
 * The settings that differ, with their new values.
 * @param {Api.Target} before
 * @param {Api.Target} after
 */
function changes(before, after) {
  const keys = /** @type {(keyof Api.Target)[]} */ (Object.keys(LABELS));
  /** @param {unknown} value */
  const shown = (value) =>
    String(value).includes("-----") ? "another one" : String(value || "none");
  return facts(
    keys.map(
      (key) => String(before[key]) !== String(after[key]) && [LABELS[key], shown(after[key])],
    ),
  );
}

/**
 * @param {Api.Targets} present
 * @param {Api.TargetState} [target]
 */
function edit({ kinds }, target) {
  const settings = target?.settings ?? NEW;
  let basedOn = target?.revision ?? "";
  const meanwhile = h(".stack");

  /** Shows what someone else has saved, after which saving again replaces it knowingly. */
  async function showConflict() {
    /** @type {Api.Targets} */
    const { targets } = await get("/settings/forwarding");
    const now = targets.find((each) => each.name === target?.name);
    basedOn = now?.revision ?? "";
    fill(
      meanwhile,
      now
        ? [
            notice("Save again to replace these settings of theirs:"),
            changes(settings, now.settings),
          ]
        : notice("Save again to add it as a new target."),
    );
  }

  return dialog(
    target ? `Change ${target.name}` : "Add a target",
    [
      !target && input("Name", "name", { required: true }, "Small letters, digits, - and _."),
      protocolFields(settings),
      kindFields(settings.kinds, kinds),
      target && h("p.muted", "Waiting records of a kind that you take away are not sent."),
      meanwhile,
    ],
    target ? "Save" : "Add",
    async ({ name = target?.name ?? "", port, ...given }, _follow, data) => {
      if (!NAME.test(name))
        throw new FieldError("name", "Use up to 32 small letters, digits, - and _.");
      if (!data.has("kinds")) throw new FieldError("kinds", "Choose at least one kind of record.");
      const body = { ...given, port: port || null, kinds: data.getAll("kinds"), based_on: basedOn };
      try {
        return await send("PUT", path`/settings/forwarding/${name}`, body);
      } catch (error) {
        if (target && error instanceof ApiError && error.status === 409) await showConflict();
        throw error;
      }
    },
  );
}

/** @param {Api.TargetState} target */
function health({ failing_since, last_success }) {
  if (failing_since) return badge("failing", "bad");
  return last_success ? badge("works", "good") : badge("nothing sent yet");
}

/** @param {Api.TargetState} target */
const details = (target) => [
  facts([
    ["Sends to", `${target.destination} (${target.settings.protocol})`],
    ["Kinds", target.settings.kinds.join(", ")],
    ["Sent", count(target.sent)],
    ["Behind", plural(target.behind, "record")],
    ["Last success", target.last_success ? time(target.last_success) : "never"],
    target.last_error_time !== null && [
      "Last error",
      `${time(target.last_error_time)}: ${target.last_error}`,
    ],
  ]),
  target.lost > 0 &&
    notice(`Retention removed ${plural(target.lost, "record")} that had not been sent.`, "bad"),
  target.shortened > 0 &&
    notice(
      `${plural(target.shortened, "record")} lost fields to fit a message. ` +
        "Raise the collector's limit, and then this target's.",
    ),
];

/** @param {Api.TargetState} [target] */
const whatGoes = (target) =>
  target && [
    h(
      "p",
      `Nothing more is sent to ${target.destination}, and the settings of ${target.name} are deleted.`,
    ),
    target.behind > 0 &&
      notice(`It will never get the ${plural(target.behind, "waiting record")}.`),
    target.settings.client_certificate && h("p", "Its client key is deleted too."),
    target.settings.protocol === "file" && h("p.muted", "The files that it has written stay."),
  ];

export async function forwardingCard() {
  /** @type {Api.Targets} */
  let present;
  const [list, trouble] = [h(".stack"), h("div")];
  /** The parts of each target that change. Its buttons stay, and so keep the focus. */
  const shown = new Map();

  /** @param {() => Promise<unknown>} ask */
  const then = (ask) => async () => (await ask()) && refresh();

  /** @param {string} name */
  function section(name) {
    const [state, body, result] = [h("span"), h(".stack"), h("div", { role: "status" })];
    const address = path`/settings/forwarding/${name}`;
    async function test() {
      fill(result, h("p.muted", "Testing…"));
      /** @type {Promise<Api.TargetTest>} */
      const asked = post(`${address}/test`);
      const { ok, message } = await asked.catch((error) => ({
        ok: false,
        message: messageOf(error),
      }));
      fill(
        result,
        notice(`The test ${ok ? "passed" : "failed"}: ${message}.`, ok ? "good" : "bad"),
      );
    }
    const latest = () => present.targets.find((each) => each.name === name);
    const change = () => {
      fill(result);
      if (!latest()) throw new Error(`Someone else has removed ${name}.`);
      return edit(present, latest());
    };
    const remove = () =>
      dialog(`Remove ${name}`, whatGoes(latest()), "Remove", () => send("DELETE", address));
    shown.set(name, { state, body });
    return h(
      "section.stack",
      { "aria-label": `Target ${name}` },
      h(
        ".row",
        h("h3", name),
        h(".grow", state),
        button("Test", test, "", { "aria-label": `Test ${name}` }),
        button("Change", then(change), "quiet", { "aria-label": `Change ${name}` }),
        button("Remove", then(remove), "quiet", { "aria-label": `Remove ${name}` }),
      ),
      result,
      body,
    );
  }

  /** @param {boolean} isAsked Otherwise no target comes or goes under the pointer. */
  async function refresh(isAsked = true) {
    present = await get("/settings/forwarding");
    const names = present.targets.map((each) => each.name);
    const isPointedAt = list.matches(":hover") && !isAsked;
    if (names.join() !== [...shown.keys()].join() && !isPointedAt) {
      shown.clear();
      fill(list, names.map(section));
    }
    for (const target of present.targets.filter((each) => shown.has(each.name))) {
      fill(shown.get(target.name).state, health(target));
      fill(shown.get(target.name).body, details(target));
    }
    fill(trouble);
  }

  await refresh();
  const update = () =>
    refresh(false).catch((error) => fill(trouble, notice(messageOf(error), "bad")));
  repeat(REFRESH_SECONDS, update, false);
  return card(
    "Forwarding",
    h(
      "p.muted",
      "A target gets each new alert and record of the kinds that you choose, and catches up after an outage.",
    ),
    trouble,
    list,
    h(
      "div",
      button(
        "Add a target",
        then(() => edit(present)),
      ),
    ),
  );
}
