// The input for one setting. Until the user sets it, it shows the preset's value and sends nothing.

import { h } from "../ui/dom.js";
import { field, select, typed } from "../ui/inputs.js";
/** @import { Setting } from "./fields.js" */

/** Until a dry run has said what the preset chooses. */
const UNKNOWN = "Default";
/** @type {[string, string][]} */
const SWITCH = [
  ["true", "On"],
  ["false", "Off"],
];

export class Control {
  /** @param {Setting} setting */
  constructor({ path, label, input: kind, help }) {
    this.path = path;
    this.kind = kind;
    const options = kind === "switch" ? SWITCH : Array.isArray(kind) ? kind : null;
    this.input = options
      ? select(options, null, { class: "preset" })
      : h("input", { placeholder: UNKNOWN, autocomplete: "off", spellcheck: "false" });
    if (options)
      this.input.prepend(h("option", { value: "", hidden: true, selected: true }, UNKNOWN));
    this.input.addEventListener("input", () => this.input.classList.add("set"));
    this.element = field(label, this.input, help);
  }

  get #isSet() {
    return this.input.classList.contains("set");
  }

  /** `undefined` leaves it to the preset. */
  get value() {
    const text = this.input.value.trim();
    if (!this.#isSet || this.input.disabled || text === "") return undefined;
    return this.kind === "text" ? text : typed(text, this.kind === "list");
  }

  set value(value) {
    this.input.classList.add("set");
    this.input.value = this.#spelled(value) || (this.kind === "text" ? "" : "null");
  }

  /** @param {unknown} value What the setting comes to as things stand. */
  suggest(value) {
    if (this.input instanceof HTMLInputElement) this.input.placeholder = this.#spelled(value);
    else if (!this.#isSet) this.input.value = this.#spelled(value);
  }

  /** @param {unknown} value */
  #spelled(value) {
    if (this.kind === "switch") return `${value !== false}`;
    if (Array.isArray(value) && this.kind === "list" && value.length > 0) return value.join(", ");
    return value == null ? "" : typeof value === "string" ? value : JSON.stringify(value);
  }
}
