import { FieldError, get, post, send } from "../lib/api.js";
import { dialog, form } from "../lib/dialogs.js";
import { fill, h, may, ROLES } from "../lib/dom.js";
import { time } from "../lib/format.js";
import {
  badge,
  button,
  card,
  facts,
  field,
  heading,
  input,
  notice,
  page,
  select,
  table,
  toast,
} from "../lib/widgets.js";

/** Each is drawn by itself, so that a change to one keeps what is typed in the other. */
const [passwordPart, tokensPart] = [h(".stack"), h(".stack")];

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
  await drawTokens();
}

/** @param {Api.Token} token */
const roleOf = (token) => token.role ?? "the same as yours";

/** @param {Api.Token} token */
function expiry({ expires }) {
  if (!expires) return "never";
  return expires * 1000 < Date.now() ? badge("expired", "warn") : time(expires);
}

/** @param {Api.Token} token */
async function revoke(token) {
  const content = [
    facts([
      ["Role", roleOf(token)],
      ["Created", time(token.created)],
    ]),
    h("p", "A program that uses this token loses its access at once. This cannot be undone."),
  ];
  await dialog(`Revoke the token for ${token.label}`, content, "Revoke", () =>
    send("DELETE", `/account/tokens/${token.id}`),
  );
  await drawTokens();
}

async function drawTokens() {
  /** @type {{tokens: Api.Token[]}} */
  const { tokens } = await get("/account/tokens");
  /** @param {Api.Token} token */
  const revokeButton = (token) =>
    button("Revoke", () => revoke(token), "quiet", {
      "aria-label": `Revoke ${token.label}`,
      "data-key": `token ${token.id}`,
    });
  fill(
    tokensPart,
    tokens.length
      ? table(
          [
            ["For", (token) => token.label, "text"],
            ["Role", roleOf],
            ["Expires", expiry],
            ["", revokeButton],
          ],
          tokens,
        )
      : h("p.muted", "None. A token lets a program or Prometheus use the API."),
    h(
      ".row",
      button("New token", addToken),
      h("a", { href: "/api/v1/openapi.json" }, "The OpenAPI description"),
    ),
  );
}

/** @param {Api.Session} session */
function drawPassword({ user, may_reset_until: until }) {
  /** @param {string} autocomplete */
  const secret = (autocomplete) => ({ type: "password", required: true, autocomplete });
  const present = input("Present password", "old_password", secret("current-password"));
  const reset = notice(
    `You logged in with a one-time link, so until ${time(until ?? 0)} you can set a new password without the old one.`,
    "good",
  );
  const proof = h(
    ".stack",
    { hidden: !user.has_password },
    user.has_password && (until ? reset : present),
  );
  /** @type {Ui.Submit<void>} */
  const save = async ({ again, ...given }) => {
    if (again !== given.password) throw new FieldError("again", "The two passwords differ.");
    if (reset.isConnected && !(await readSession()).may_reset_until) {
      fill(proof, present);
      throw new FieldError(
        "old_password",
        "The time for this is over. Give your present password, or log in with a new link.",
      );
    }
    await send("PUT", "/account/password", given);
    toast("Your password is set, and your other sessions have ended.");
    drawPassword(await readSession());
  };
  const fields = [
    proof,
    input(
      "New password",
      "password",
      { ...secret("new-password"), minlength: 12 },
      "At least 12 characters. Your other sessions end.",
    ),
    input("Type it again", "again", secret("new-password")),
  ];
  fill(passwordPart, form(fields, "Set password", save));
}

/** @returns {Promise<Api.Session>} */
const readSession = () => get("/session");

page(async () => {
  await drawTokens();
  const session = await readSession();
  drawPassword(session);
  return [
    heading([session.user.name, " ", badge(session.user.role)]),
    h(".columns", card("Password", passwordPart), card("API tokens", tokensPart)),
  ];
});
