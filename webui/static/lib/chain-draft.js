// A chain as it is being edited in this tab, in the forms or as YAML. It outlasts a reload.

import { post } from "./api.js";
import { draftOf, keep } from "./drafts.js";

/** @typedef {{version: number, yaml: string}} Saved */

export class ChainDraft {
  /**
   * The version from which it was edited. A new chain has version 0.
   * @type {Saved}
   */
  origin;
  /** @type {Api.Draft} */
  content;
  /**
   * What the API last said of it.
   * @type {Api.Validation}
   */
  checked = { yaml: "", document: null, problems: [] };
  edits = 0;
  #editsChecked = 0;
  #snapshot = "";
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();

  /**
   * Takes up the tab's unsaved draft of this chain, if there is one.
   * @param {string} name Empty for a new chain.
   * @param {Saved} saved
   */
  constructor(name, { version, yaml }) {
    this.name = name;
    this.origin = { version, yaml };
    this.content = { yaml };
    this.checked.yaml = yaml;
    const kept = draftOf(this.#key);
    if (kept) this.restore(kept);
    else this.#store();
  }

  get #key() {
    return `chain ${this.name}`;
  }

  get isUnsaved() {
    return this.edits !== this.#editsChecked || this.checked.yaml !== this.origin.yaml;
  }

  /** All of it, for restore(). */
  get snapshot() {
    return this.#snapshot;
  }

  #store() {
    this.#snapshot = JSON.stringify({ origin: this.origin, content: this.content });
    keep(this.#key, this.isUnsaved ? this.#snapshot : null);
  }

  /** @param {string} snapshot */
  restore(snapshot) {
    const { origin, content } = JSON.parse(snapshot);
    this.origin = origin;
    this.edit(content);
  }

  /** Without an argument, its document has been changed in place. */
  edit(content = this.content) {
    this.content = content;
    this.edits += 1;
    this.#store();
  }

  /**
   * Takes another version for the one that it was edited from.
   * @param {Saved} saved
   */
  rebase({ version, yaml }, name = this.name) {
    keep(this.#key, null);
    this.name = name;
    this.origin = { version, yaml };
    this.#store();
  }

  /**
   * Drops what is unsaved.
   * @param {Saved} saved
   */
  reset(saved) {
    this.content = { yaml: saved.yaml };
    this.checked = { yaml: saved.yaml, document: null, problems: [] };
    this.#editsChecked = ++this.edits;
    this.rebase(saved);
  }

  /**
   * Has the API check it as it is now. Checks take turns, since each may build on the last.
   * @param {boolean} isReshaped Items have come, gone or moved. Later edits then start from the
   *   new text, so that no comment is taken for another item's.
   * @returns {Promise<Api.Validation>}
   */
  check(isReshaped = false) {
    const { content, edits } = this;
    const [yaml, document] = [content.yaml, structuredClone(content.document)];
    const ask = async () => {
      /** @type {Api.Validation} */
      const found = await post("/composer/validate", { yaml, document, base: content.base });
      if (isReshaped && document) content.base = { yaml: found.yaml, document };
      if (edits === this.edits) {
        this.checked = found;
        this.#editsChecked = edits;
        this.#store();
      }
      return found;
    };
    const turn = this.#queue.then(ask, ask);
    this.#queue = turn;
    return turn;
  }

  /** The document for the forms to edit in place. There is none while the YAML has a fault. */
  async document() {
    const { content, edits } = this;
    if (content.document) return content.document;
    const { yaml, document } = await this.check();
    if (!document || edits !== this.edits) return null;
    if (this.content === content)
      this.content = { document: structuredClone(document), base: { yaml, document } };
    return this.content.document ?? null;
  }
}
