// What is shown while a call is under way, and when it fails.

import { Problem, getFile } from "../api/client.js";
import { byId, h, swap } from "./dom.js";
import { capitalised } from "./format.js";
import { icon, prose } from "./parts.js";
/** @import { Call } from "../api/client.js" */
/** @import { Child } from "./dom.js" */

/** @param {string} text */
export const spinner = (text) => h("p", { class: "spinner", role: "status" }, text);

/** Of a call whose view has been left. @param {unknown} error */
const isAbort = (error) => error instanceof DOMException && error.name === "AbortError";

/** @type {(error: unknown, retry?: () => void) => HTMLElement} */
export function failure(error, retry) {
  const isProblem = error instanceof Problem;
  if (!isProblem && !isAbort(error)) reportError(error);
  return h(
    "p",
    { class: "notice bad", role: "alert" },
    h("strong", {}, isProblem ? error.title : "A fault in the page"),
    " ",
    prose(capitalised(isProblem ? error.message : `${error}`)),
    isProblem && error.mayPass && retry && h("button", { onclick: retry }, "Try again"),
  );
}

/** For a failure that has no place of its own. @param {unknown} error */
export function toast(error) {
  if (isAbort(error)) return;
  const close = h("button", { onclick: () => swap(byId("toast")) }, "Dismiss");
  swap(byId("toast"), failure(error), close);
}

/** Each box's latest load, so that a slow answer never replaces a newer one. */
const loads = new WeakMap();

/**
 * Fills `box` with a spinner, and then with the content or the failure.
 * @param {() => Promise<Child>} content
 */
export function load(content, text = "Loading…", box = h("div", { class: "stack" })) {
  const loading = content().catch((error) => failure(error, () => load(content, text, box)));
  loads.set(box, loading);
  swap(box, spinner(text));
  loading.then((child) => loads.get(box) === loading && swap(box, child));
  return box;
}

/**
 * A button that ignores presses while its work is under way. It is not disabled, which would take
 * the focus from it.
 * @param {Child} label
 * @param {() => Promise<unknown>} work
 * @param {string} [look]
 */
export function action(label, work, look) {
  const button = h("button", { type: "button", class: look }, label);
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    await work().catch(toast);
    button.ariaBusy = null;
  });
  return button;
}

/**
 * A plain link would not carry the token.
 * @type {(label: string, fileName: string, path: string, call?: Call) => HTMLElement}
 */
export const download = (label, fileName, path, call) =>
  action([icon("download"), label], async () => {
    const href = URL.createObjectURL(await getFile(path, call));
    h("a", { href, download: fileName }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
