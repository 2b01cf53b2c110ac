// Labelled inputs.

import { h } from "./dom.js";
import { icon } from "./parts.js";
/** @import { Attributes, Child } from "./dom.js" */

/** @type {(label: string, input: HTMLElement, help?: Child) => HTMLElement} */
export function field(label, input, help) {
  // Otherwise the help, and a list's options, would be read out as part of its name.
  input.ariaLabel = label;
  return h("label", { class: "field" }, label, input, help && h("small", {}, help));
}

/**
 * @param {(string | [value: string, label: string])[]} options
 * @param {string | null} [chosen]
 * @param {Attributes} [attributes]
 */
export function select(options, chosen, attributes) {
  const items = options.map((option) => {
    const [value, label] = typeof option === "string" ? [option, option] : option;
    return h("option", { value, selected: value === chosen }, label);
  });
  return h("select", attributes, items);
}

/**
 * Takes one file, dropped or chosen.
 * @param {string} label
 * @param {string} help
 * @param {(file: File) => void} take
 */
export function dropZone(label, help, take) {
  const input = h("input", { type: "file", class: "unseen", "aria-label": label });
  const zone = h("label", { class: "drop" }, input, icon("upload"));
  zone.append(h("strong", {}, label), h("small", {}, help));
  input.addEventListener("change", () => {
    if (input.files?.[0]) take(input.files[0]);
    // So that choosing the same file again counts as a change.
    input.value = "";
  });
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", ({ dataTransfer }) => {
    zone.classList.remove("over");
    if (dataTransfer?.files[0]) take(dataTransfer.files[0]);
  });
  return zone;
}

/**
 * What was typed, as JSON if it is that. Anything else goes as text, for the API to accept or to
 * refuse in its own words.
 * @type {(text: string, isList?: boolean) => unknown}
 */
export function typed(text, isList) {
  if (isList) {
    const list = [text, `[${text}]`].map((json) => typed(json)).find(Array.isArray);
    return list ?? text.split(",").map((item) => typed(item.trim()));
  }
  try {
    return JSON.parse(text);
  } catch {
    // Such as ".5", which JSON does not allow.
    return text !== "" && Number.isFinite(Number(text)) ? Number(text) : text;
  }
}
