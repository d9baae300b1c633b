import { post } from "../lib/api.js";
import { element } from "../lib/dom.js";
import { messageOf, sentence } from "../lib/format.js";

const form = document.forms[0];

/** @param {object} credentials */
async function logIn(credentials) {
  try {
    /** @type {Api.Session["user"]} */
    const user = await post("/session", credentials);
    // Whoever has a password and needs a link has most likely forgotten it.
    const start = "link" in credentials && user.has_password ? "/account" : "/";
    const wanted = new URLSearchParams(location.search).get("next") ?? start;
    const next = new URL(wanted, location.origin);
    location.replace(next.origin === location.origin ? next : "/");
  } catch (error) {
    element(".error", form).textContent = sentence(messageOf(error));
  }
}

function followLink() {
  const link = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  if (link.startsWith("tdm_")) logIn({ link });
}

form.onsubmit = (event) => {
  event.preventDefault();
  logIn(Object.fromEntries(new FormData(form)));
};
addEventListener("hashchange", followLink);
followLink();
