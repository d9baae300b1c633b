// The Settings page's users.

import { get, path, post, send } from "./api.js";
import { dialog } from "./dialogs.js";
import { fill, h, ROLES, userName } from "./dom.js";
import { time } from "./format.js";
import {
  button,
  card,
  field,
  input,
  notice,
  savedChoice,
  select,
  table,
  toast,
} from "./widgets.js";

const password = () =>
  input(
    "Password",
    "password",
    { type: "password", required: true, minlength: 12, autocomplete: "new-password" },
    "At least 12 characters.",
  );

const add = () =>
  dialog(
    "Add a user",
    h(
      ".fields",
      input("Name", "name", { required: true, autocomplete: "off" }),
      field("Role", select(ROLES, { name: "role" })),
      password(),
    ),
    "Add",
    (given) => post("/users", given),
  );

/** @param {Api.User} user */
const setPassword = ({ name }) =>
  dialog(
    `A new password for ${name}`,
    [password(), h("p.muted", `This logs ${name} out everywhere. Their API tokens keep working.`)],
    "Set",
    async (given) => {
      await send("PATCH", path`/users/${name}`, given);
      toast(`The password of ${name} is set.`);
      return true;
    },
  );

/** @param {Api.User} user */
const remove = ({ name, role }) =>
  dialog(
    `Remove ${name}`,
    [
      h(
        "p",
        `The ${role} ${name} is logged out, and their API tokens stop working. This cannot be undone. Their entries in the audit log stay.`,
      ),
      name === userName && notice("This is your own account."),
    ],
    "Remove",
    () => send("DELETE", path`/users/${name}`),
  );

/**
 * Resolves to whether it was saved.
 * @param {Api.User} user
 * @param {string} role
 */
async function setRole({ name, role: old }, role) {
  const save = () => send("PATCH", path`/users/${name}`, { role, old_role: old });
  if (name !== userName) {
    await save();
    toast(`The role of ${name} is now ${role}.`);
    return true;
  }
  const loss = `You will have the role ${role}, and only another admin can change that back.`;
  if (await dialog("Give up the admin role", h("p", loss), "Change my role", save))
    location.assign("/");
  return false;
}

export async function usersCard() {
  const rows = h("div");

  /** @param {() => Promise<unknown>} ask */
  const then = (ask) => async () => (await ask()) && draw();

  /** @param {Api.User} user */
  async function removeAndDraw(user) {
    const isGone = await remove(user);
    if (isGone && user.name === userName) location.assign("/login");
    else await draw();
  }

  /** @param {Api.User} user */
  const roleChoice = (user) =>
    savedChoice(`Role of ${user.name}`, ROLES, user.role, (role) =>
      setRole(user, role).finally(() => user.name === userName || draw()),
    );

  /** @param {Api.User} user */
  const actions = (user) => [
    user.name === userName
      ? button("Set password", () => location.assign("/account"), "quiet", {
          "aria-label": "Set password of your own",
        })
      : button(
          "Set password",
          then(() => setPassword(user)),
          "quiet",
          { "aria-label": `Set password of ${user.name}` },
        ),
    button("Remove", () => removeAndDraw(user), "quiet", { "aria-label": `Remove ${user.name}` }),
  ];

  async function draw() {
    /** @type {{users: Api.User[]}} */
    const { users } = await get("/users");
    fill(
      rows,
      table(
        [
          ["Name", ({ name }) => [name, name === userName && h("span.muted", " (you)")], "text"],
          ["Role", roleChoice, "role"],
          ["Added", (user) => time(user.created), "optional"],
          ["", actions],
        ],
        users,
      ),
    );
  }

  await draw();
  return card(
    "Users",
    h(
      "p.muted",
      "A viewer only looks. An operator changes chains, rules and alerts. An admin also manages users, feeds and these settings.",
    ),
    rows,
    h("div", button("Add a user", then(add))),
  );
}
