// A question that must be answered before anything else.

import { h } from "./dom.js";
/** @import { Child } from "./dom.js" */

/**
 * Whether it was closed by a button whose value is `yes`.
 * @type {(title: string, content: Child) => Promise<boolean>}
 */
export function modal(title, content) {
  const form = h("form", { method: "dialog", class: "stack" }, h("h2", {}, title), content);
  const dialog = h("dialog", { "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}
