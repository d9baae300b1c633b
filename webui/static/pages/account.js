import { get, post, send } from "../lib/api.js";
import { dialog, form } from "../lib/dialogs.js";
import { h, may, ROLES } from "../lib/dom.js";
import { time } from "../lib/format.js";
import {
  badge,
  button,
  card,
  field,
  heading,
  input,
  page,
  select,
  table,
  toast,
} from "../lib/widgets.js";

async function addToken() {
  /** @type {{token: string} | undefined} */
  const made = await dialog(
    "New API token",
    h(
      ".fields",
      input("What it is for", "label", { required: true }),
      field("Role", select(ROLES.filter(may), { name: "role" })),
      input("Days until it expires", "days", { type: "number", min: 1 }, "Empty for never."),
    ),
    "Create",
    (given) => post("/account/tokens", { ...given, days: given.days || null }),
  );
  if (!made) return;
  await dialog(
    "Copy it now: it is not shown again",
    h("pre.wrap", `Authorization: Bearer ${made.token}`),
  );
  await page(build);
}

async function build() {
  /** @type {[Api.Session, {tokens: Api.Token[]}]} */
  const [{ user }, { tokens }] = await Promise.all([get("/session"), get("/account/tokens")]);
  /** @param {string} autocomplete */
  const secret = (autocomplete) => ({ type: "password", required: true, autocomplete });
  /** @param {number} id */
  const revoke = (id) => async () => {
    await send("DELETE", `/account/tokens/${id}`);
    await page(build);
  };
  return [
    heading([user.name, " ", badge(user.role)]),
    h(
      ".columns",
      card(
        "Password",
        form(
          [
            user.has_password &&
              input("Present password", "old_password", secret("current-password")),
            input(
              "New password",
              "password",
              { ...secret("new-password"), minlength: 12 },
              "At least 12 characters. Your other sessions end.",
            ),
          ],
          "Set password",
          async (given) => {
            await send("PUT", "/account/password", given);
            toast("Your password is set");
            await page(build);
          },
        ),
      ),
      card(
        "API tokens",
        tokens.length
          ? table(
              [
                ["For", (token) => token.label, "text"],
                ["Role", (token) => token.role],
                ["Expires", (token) => (token.expires ? time(token.expires) : "never")],
                ["", (token) => button("Revoke", revoke(token.id), "quiet")],
              ],
              tokens,
            )
          : h("p.muted", "None. A token lets a program or Prometheus use the API."),
        h(
          ".row",
          button("New token", addToken),
          h("a", { href: "/api/v1/openapi.json" }, "The OpenAPI description"),
        ),
      ),
    ),
  ];
}

page(build);
