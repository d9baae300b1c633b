// Pages are built from nodes and never from markup, so whatever a rule or a packet says stays text.

const nodes = (children) =>
  children.flat(9).filter((each) => each === 0 || (each && each !== true));

/** h("a.quiet", {href, onclick}, ...children). The attributes are optional. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  node.append(...nodes(children));
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on") || key === "value" || key === "checked") node[key] = value ?? "";
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  return node;
}

export const fill = (node, ...children) => node.replaceChildren(...nodes(children));
export const main = document.querySelector("main");
export const subject = document.body.dataset.subject;

const ROLES = ["viewer", "operator", "admin"];
export const may = (role) => ROLES.indexOf(document.body.dataset.role) >= ROLES.indexOf(role);

export function debounced(action, milliseconds = 300) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}
