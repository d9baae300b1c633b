// Asks for the password where the user is, so that a log-in that expires loses nothing.

import { post, refreshSession, withQuery } from "./api.js";
import { dialog } from "./dialogs.js";
import { h, userName } from "./dom.js";
import { input, prose } from "./widgets.js";

/** Resolves to whether the same user is logged in again. */
export async function logInAgain() {
  const elsewhere = withQuery("/login", { next: location.pathname + location.search });
  const content = [
    h("p", "Your log-in has ended. Log in again to go on. Nothing on this page is lost."),
    input("Name", "name", { value: userName, readonly: true, autocomplete: "username" }),
    input("Password", "password", {
      type: "password",
      autocomplete: "current-password",
      autofocus: true,
    }),
    h(
      "p.muted",
      prose("No password? Open the link from `sudo tandem users link` in another tab, then press "),
      "Log in here. Or ",
      h("a", { href: elsewhere }, "log in as someone else"),
      ".",
    ),
  ];
  const done = await dialog("Log in again", content, "Log in", async ({ password }) => {
    if ((await refreshSession())?.name !== userName)
      await post("/session", { name: userName, password });
    return true;
  });
  return Boolean(done);
}
