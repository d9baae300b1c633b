import { post } from "../lib/api.js";
import { sentence } from "../lib/format.js";

const form = document.querySelector("form");

async function logIn(credentials) {
  try {
    await post("/session", credentials);
    const next = new URL(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
    location.replace(next.origin === location.origin ? next : "/");
  } catch (error) {
    form.querySelector(".error").textContent = sentence(error.message);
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
