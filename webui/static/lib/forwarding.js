// The Settings page's forwarding targets: how each is doing, its test, and its form.

import { get, path, post, send } from "./api.js";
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
 * @param {Api.Targets} present
 * @param {Api.TargetState} [target]
 */
function edit({ targets, kinds }, target) {
  const settings = target?.settings ?? NEW;
  const naming = { required: true, pattern: "[a-z0-9][a-z0-9_\\-]{0,31}" };
  return dialog(
    target ? `Change ${target.name}` : "Add a target",
    [
      !target && input("Name", "name", naming, "Small letters, digits, - and _."),
      protocolFields(settings),
      kindFields(settings.kinds, kinds),
    ],
    target ? "Save" : "Add",
    async ({ name = target?.name ?? "", port, ...given }, _follow, data) => {
      if (!target && targets.some((each) => each.name === name))
        throw new Error(`There is a target named ${name}. Choose another name.`);
      if (!data.has("kinds")) throw new Error("Choose at least one kind of record.");
      const body = { ...given, port: port || null, kinds: data.getAll("kinds") };
      return send("PUT", path`/settings/forwarding/${name}`, body);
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
    const change = () => {
      fill(result);
      return edit(
        present,
        present.targets.find((each) => each.name === name),
      );
    };
    const remove = () =>
      dialog(`Remove ${name}`, h("p", "Records that wait for it are not sent."), "Remove", () =>
        send("DELETE", address),
      );
    shown.set(name, { state, body });
    return h(
      "section.stack",
      { "aria-label": `Target ${name}` },
      h(
        ".row",
        h("h3", name),
        h(".grow", state),
        button("Test", test),
        button("Change", then(change), "quiet"),
        button("Remove", then(remove), "quiet"),
      ),
      result,
      body,
    );
  }

  async function refresh() {
    present = await get("/settings/forwarding");
    const names = present.targets.map((each) => each.name);
    if (names.join() !== [...shown.keys()].join()) {
      shown.clear();
      fill(list, names.map(section));
    }
    for (const target of present.targets) {
      fill(shown.get(target.name).state, health(target));
      fill(shown.get(target.name).body, details(target));
    }
    fill(trouble);
  }

  await refresh();
  const update = () => refresh().catch((error) => fill(trouble, notice(messageOf(error), "bad")));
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
