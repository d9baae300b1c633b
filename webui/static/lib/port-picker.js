// Picks ports from the host's interfaces and the VMs' sockets. Any other can be typed.

import { isInterface } from "./chain-schema.js";
import { fill, h } from "./dom.js";
import { button, field, prose, select } from "./widgets.js";

/** No port's name has a space. */
const ANOTHER = "another port";
const OTHERS = "Type an interface, a PCI address, or `vhost-user:NAME` for a VM.";

/**
 * What else uses a port. It is empty for a free one.
 * @param {Api.HostPort} port
 * @param {string} chain The name of the one that is being edited.
 */
export const whyBusy = (port, chain) =>
  [
    ...port.chains.filter((each) => each !== chain).map((each) => `is used by the chain ${each}`),
    ...port.host_uses,
  ].join(", ");

export class PortPicker {
  /**
   * @param {Api.Composer} composer
   * @param {string} chain
   */
  constructor({ ports, vm_sockets: sockets }, chain) {
    const all = ports.map((port) => ({ name: port.name, why: whyBusy(port, chain) }));
    /** Free ones first. */
    this.known = new Map([
      ...all.filter(({ why }) => !why).map(({ name }) => /** @type {const} */ ([name, ""])),
      ...sockets.map((name) => /** @type {const} */ ([name, ""])),
      ...all
        .filter(({ why }) => why)
        .map(({ name, why }) => /** @type {const} */ ([name, `Busy: it ${why}`])),
    ]);
  }

  /** @param {string} port */
  #note = (port) => this.known.get(port) ?? (isInterface(port) ? "Not on this host now" : "");

  /**
   * @param {string} title
   * @param {string} help
   * @param {string} value
   * @param {(port: string | undefined) => void} set
   */
  one(title, help, value, set) {
    const names = [...new Set([...this.known.keys(), value])].filter(Boolean);
    /** @type {(port: string) => Ui.Choice} */
    const choice = (port) => [port, this.#note(port) ? `${port} (${this.#note(port)})` : port];
    const menu = select([["", "None"], ...names.map(choice), [ANOTHER, "Another port…"]], {
      value,
    });
    const typed = h("input", {
      "aria-label": `Name of the port: ${title}`,
      placeholder: "tap0 or vhost-user:NAME",
      spellcheck: "false",
      hidden: true,
    });
    const note = h("p.warn", value && this.#note(value));
    const choose = () => {
      typed.hidden = menu.value !== ANOTHER;
      const port = typed.hidden ? menu.value : typed.value.trim();
      fill(note, port && this.#note(port));
      set(port || undefined);
    };
    menu.onchange = typed.oninput = choose;
    const node = field(title, menu, help);
    menu.after(typed, note);
    node.classList.add("wide");
    return node;
  }

  /**
   * A new port comes last, so the others keep their places.
   * @param {string[]} chosen
   * @param {(ports: string[] | string | undefined) => void} set
   */
  several(chosen, set) {
    let ticked = chosen;
    const listed = new Set([...this.known.keys(), ...chosen]);
    const boxes = h(".port-list");
    /**
     * @param {string} port
     * @param {boolean} on
     */
    const tick = (port, on) => {
      ticked = [...ticked.filter((each) => each !== port), ...(on ? [port] : [])];
      set(ticked.length > 1 ? ticked : ticked[0]);
    };
    /** @param {string} port */
    const box = (port) =>
      h(
        "label.check",
        h("input", {
          type: "checkbox",
          checked: ticked.includes(port),
          onchange: ({ target }) => tick(port, target.checked),
        }),
        h("span", port, this.#note(port) && [" ", h("small.warn", this.#note(port))]),
      );
    const other = h("input.grow", {
      "aria-label": "Another port",
      placeholder: "Another port",
      spellcheck: "false",
    });
    const add = () => {
      const port = other.value.trim();
      if (!port || ticked.includes(port)) return;
      tick(port, true);
      other.value = "";
      fill(boxes, [...listed.add(port)].map(box));
    };
    other.onkeydown = ({ key }) => key !== "Enter" || add();
    fill(boxes, [...listed].map(box));
    return [boxes, h(".row", other, button("Add port", add)), h("small", prose(OTHERS))];
  }
}
