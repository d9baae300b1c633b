import { get, path, post, send } from "../lib/api.js";
import { dialog, form } from "../lib/dialogs.js";
import { h, ROLES } from "../lib/dom.js";
import { count, time } from "../lib/format.js";
import { forwardingCard } from "../lib/forwarding.js";
import {
  button,
  card,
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

/**
 * @param {string} title
 * @param {string} address
 * @param {string} about
 */
async function retentionCard(title, address, about) {
  /** @type {() => Promise<Api.Retention>} */
  const present = () => get(address);
  const { settings, bytes, totals } = await present();
  const { stored = 0, expired = 0, bytes_lost: lost = 0 } = totals;
  /** @param {"keep_days" | "keep_mb"} name */
  const number = (name) => ({ type: "number", step: "any", required: true, value: settings[name] });
  return card(
    title,
    form(
      [
        h(
          "p.muted",
          `${count(stored - expired)} are stored, in ${count(Math.ceil(bytes / 2 ** 20))} MB. `,
          about,
        ),
        lost > 0 &&
          notice(
            `${count(lost)} bytes of their logs were given up before they were stored.`,
            "bad",
          ),
        h(
          ".fields",
          input("Keep for days", "keep_days", number("keep_days")),
          input("Keep at most, in MB", "keep_mb", number("keep_mb"), "Their logs count too."),
        ),
      ],
      "Save",
      async (given) => {
        // The alerts' settings also describe two targets, which may have changed meanwhile.
        await send("PUT", address, { ...(await present()).settings, ...given });
        toast("The settings are saved");
      },
    ),
  );
}

/** It keeps itself up to date, so it is made once. */
const forwarding = forwardingCard();

async function build() {
  /** @type {[{users: Api.User[]}, ...HTMLElement[]]} */
  const [{ users }, ...cards] = await Promise.all([
    get("/users"),
    retentionCard("Alerts", "/settings/alerts", "The oldest go first."),
    retentionCard(
      "Records",
      "/settings/events",
      "These are drops and protocol records. They never push alerts out.",
    ),
    forwarding,
  ]);
  return [heading("Settings"), usersCard(users), cards];
}

page(build);
