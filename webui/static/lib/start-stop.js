// Starting and stopping a chain, with what that does to its traffic.

import { get, path, post } from "./api.js";
import { applyChain } from "./changes.js";
import { dialog, report } from "./dialogs.js";
import { h, may, ownMember } from "./dom.js";
import { count, listed } from "./format.js";
import { bullets, button, notice } from "./widgets.js";

/** @param {Api.ChainStatus} chain */
function effectOnTraffic({ ports }) {
  if (ports.span)
    return `The chain only gets a copy of the traffic, on ${ports.span}. Traffic goes on, but is no longer inspected.`;
  const names = listed(Object.values(ports).flat().map(String));
  return `The traffic that it carries between ${names} stops. It does not fail open: nothing passes until you start the chain again, and open connections may break.`;
}

/**
 * Where in a cluster the chain stops.
 * @param {string} name
 */
async function reach(name) {
  if (!ownMember) return "";
  /** @type {Api.Cluster} */
  const { members } = await get("/cluster");
  const own = members.find((each) => each.is_self);
  if (!own?.chains.find((each) => each.name === name)?.is_clustered)
    return "It is this host's own chain, so the other members are not changed.";
  return own.is_draining
    ? "This host is drained, so it stops here alone, and the other members go on carrying its traffic."
    : "It stops on every member of the cluster, so none takes its traffic over. To take only this host out, drain it.";
}

/**
 * Asks first. Resolves to something only if the chain was stopped.
 * @param {string} name
 */
export async function stopChain(name) {
  /** @type {[Api.Status, Api.ChainList, string]} */
  const [status, list, where] = await Promise.all([get("/status"), get("/chains"), reach(name)]);
  const [chain, saved] = [
    status.chains.find((each) => each.name === name),
    list.chains.find((each) => each.name === name),
  ];
  const title = `Stop ${name}`;
  if (!chain) return dialog(title, h("p", `${name} is stopped already.`));
  if (saved?.administered)
    return dialog(
      title,
      notice(
        `${name} cannot be stopped here, since \`${saved.file}\` keeps it up. To stop it, remove that file.`,
      ),
    );
  const blocks = chain.addresses_blocked;
  const result = await dialog(
    title,
    [
      notice(effectOnTraffic(chain)),
      bullets(
        [
          where,
          blocks ? `Its address blocks end. It has ${count(blocks)}.` : "",
          "It stays stopped until you start it. Its versions and alerts are kept.",
        ].filter(Boolean),
      ),
    ],
    "Stop",
    (_, wait) => wait(post(path`/chains/${name}/stop`)),
  );
  if (result) await report(`${name} is stopped`, result);
  return result;
}

/**
 * One button that is Start or Stop, so that it keeps the focus when the chain's state changes.
 * @param {string} name
 */
export function startOrStop(name) {
  let isUp = false;
  const node = button("", () => (isUp ? stopChain(name) : applyChain(name)), "", {
    hidden: true,
    "data-key": `start or stop ${name}`,
  });
  /** @param {boolean | null} up Null while that is not known. */
  function show(up) {
    node.hidden = up === null || !may("operator");
    isUp = Boolean(up);
    const label = isUp ? "Stop" : "Start";
    if (node.textContent === label) return;
    node.textContent = label;
    node.ariaLabel = `${label} ${name}`;
    node.classList.toggle("primary", !isUp);
  }
  return { node, show };
}
