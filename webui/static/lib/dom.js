// Pages are built from nodes and never from markup, so whatever a rule or a packet says stays text.

import "./double-click.js";
import { keepingPlace } from "./place.js";

/**
 * @param {Ui.Content} content
 * @returns {(Node | string)[]}
 */
function nodes(content) {
  if (Array.isArray(content)) return content.flatMap(nodes);
  if (content instanceof Node) return [content];
  return content === 0 || (content && content !== true) ? [String(content)] : [];
}

/**
 * @template Target
 * @param {Ui.Attributes<Target> | Ui.Content} given
 * @returns {given is Ui.Attributes<Target>}
 */
const isAttributes = (given) => given?.constructor === Object;

/**
 * h("a.quiet", {href, onclick}, ...children). The attributes are optional.
 * @template {string} Name
 * @param {Name} name
 * @param {Ui.Attributes<Ui.ElementOf<Name>> | Ui.Content} [first]
 * @param {Ui.Content[]} children
 */
export function h(name, first, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  if (node.matches("pre, .scroll")) node.tabIndex = 0; // so that the keyboard can scroll it
  node.append(...nodes(isAttributes(first) ? children : [first, children]));
  for (const [key, value] of Object.entries(isAttributes(first) ? first : {})) {
    if (key.startsWith("on") || key === "value" || key === "checked")
      Object.assign(node, { [key]: value ?? "" });
    else if (value !== false && value != null)
      node.setAttribute(key, value === true ? "" : String(value));
  }
  return /** @type {Ui.ElementOf<Name>} */ (node);
}

/**
 * Replaces an element's content, and keeps the user's place in it.
 * @param {Element} node
 * @param {Ui.Content[]} children
 */
export const fill = (node, ...children) =>
  keepingPlace(node, () => node.replaceChildren(...nodes(children)));

/**
 * An element that must be there.
 * @param {string} selector
 * @param {ParentNode} within
 */
export function element(selector, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`The page has no ${selector}.`);
  return found;
}

/**
 * Has the browser save a text.
 * @param {string} name
 * @param {string} text
 */
export const download = (name, text) =>
  h("a", { href: URL.createObjectURL(new Blob([text])), download: name }).click();

export const main = element("main");

/** The chain, rule set, alert, host or CHAIN/FLOW_ID that the page's address names. */
export const subject = document.body.dataset.subject ?? "";

/** This host's name in its cluster. It is empty on a host that is no member. */
export const ownMember = document.body.dataset.member ?? "";

export const userName = document.body.dataset.user ?? "";

/** @type {Api.Role[]} */
export const ROLES = ["viewer", "operator", "admin"];

/** @param {Api.Role} role */
export const may = (role) =>
  ROLES.slice(ROLES.indexOf(role)).some((each) => each === document.body.dataset.role);

/** @param {() => unknown} action */
export function debounced(action, milliseconds = 300) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}
