import { get, path, post, send } from "../lib/api.js";
import { dialog, form } from "../lib/dialogs.js";
import { h, ROLES } from "../lib/dom.js";
import { count, time } from "../lib/format.js";
import {
  button,
  card,
  checkbox,
  field,
  guarded,
  heading,
  input,
  notice,
  page,
  select,
  table,
  toast,
} from "../lib/widgets.js";

const password = () =>
  input(
    "Password",
    "password",
    { type: "password", required: true, minlength: 12, autocomplete: "new-password" },
    "At least 12 characters.",
  );

/** @param {() => Promise<unknown>} ask */
const then = (ask) => async () => (await ask()) && page(build);

/** @param {Api.User[]} users */
function usersCard(users) {
  /** @type {(name: string) => (event: {target: HTMLSelectElement}) => unknown} */
  const setRole = (name) =>
    guarded(({ target }) =>
      send("PATCH", path`/users/${name}`, { role: target.value }).finally(() => page(build)),
    );
  const add = () =>
    dialog(
      "Add a user",
      h(
        ".fields",
        input("Name", "name", { required: true }),
        field("Role", select(ROLES, { name: "role" })),
        password(),
      ),
      "Add",
      (given) => post("/users", given),
    );
  return card(
    "Users",
    h(
      "p.muted",
      "A viewer only looks. An operator changes chains, rules and alerts. An admin also manages users, feeds and these settings.",
    ),
    table(
      [
        ["Name", (user) => user.name, "text"],
        [
          "Role",
          ({ name, role }) =>
            select(ROLES, {
              value: role,
              "aria-label": `Role of ${name}`,
              onchange: setRole(name),
            }),
        ],
        ["Added", (user) => time(user.created), "optional"],
        [
          "",
          ({ name }) => [
            button(
              "Set password",
              then(() =>
                dialog(`A new password for ${name}`, password(), "Set", (given) =>
                  send("PATCH", path`/users/${name}`, given),
                ),
              ),
              "quiet",
            ),
            button(
              "Remove",
              then(() =>
                dialog(`Remove ${name}`, h("p", "Their sessions and tokens end."), "Remove", () =>
                  send("DELETE", path`/users/${name}`),
                ),
              ),
              "quiet",
            ),
          ],
        ],
      ],
      users,
    ),
    h("div", button("Add a user", then(add))),
  );
}

/** @param {Api.AlertSettings} alerts */
function alertsCard({ settings, bytes, totals, forwarders, file }) {
  const { stored = 0, expired = 0, bytes_lost: lost = 0 } = totals;
  /** @param {"keep_days" | "keep_mb" | "syslog_port"} name */
  const number = (name) => ({ type: "number", step: "any", required: true, value: settings[name] });
  return card(
    "Alerts",
    form(
      [
        h(
          "p.muted",
          `${count(stored - expired)} are stored, in ${count(Math.ceil(bytes / 2 ** 20))} MB.`,
        ),
        lost > 0 &&
          notice(
            `${count(lost)} bytes of the engines' logs were given up before they were stored.`,
            "bad",
          ),
        h(
          ".fields",
          input("Keep for days", "keep_days", number("keep_days")),
          input(
            "Keep at most, in MB",
            "keep_mb",
            number("keep_mb"),
            "The engines' own logs count too.",
          ),
        ),
        h("h3", "Forwarding"),
        Object.entries(forwarders).map(
          ([name, { error, behind }]) =>
            error && notice(`${name}: ${error}. ${count(behind)} alerts wait.`, "bad"),
        ),
        h(
          ".fields",
          input("Syslog host", "syslog_host", { value: settings.syslog_host }, "Empty for none."),
          input("Port", "syslog_port", number("syslog_port")),
          field(
            "Protocol",
            select(["udp", "tcp"], { name: "syslog_protocol", value: settings.syslog_protocol }),
          ),
        ),
        checkbox("Write EVE to a file, for Filebeat or Vector", "file", { checked: settings.file }),
        h("p.muted.mono", file),
      ],
      "Save",
      async (given) => {
        await send("PUT", "/settings/alerts", { ...given, file: "file" in given });
        toast("The settings are saved");
      },
    ),
  );
}

async function build() {
  /** @type {[{users: Api.User[]}, Api.AlertSettings]} */
  const [{ users }, alerts] = await Promise.all([get("/users"), get("/settings/alerts")]);
  return [heading("Settings"), usersCard(users), alertsCard(alerts)];
}

page(build);
