// The service's token: asking for it, keeping it and forgetting it. It is never put in an address.

import { h } from "../ui/dom.js";
import { modal } from "../ui/modal.js";

const KEY = "fitwell-token";

export const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

export const signOutButton = h(
  "button",
  { class: "quiet", hidden: !token(), onclick: () => (forget(), location.reload()) },
  "Sign out",
);

/** @type {Promise<void> | undefined} */
let asking;

/** Calls that are refused together share one prompt. */
export function askForToken() {
  return (asking ??= prompt().finally(() => (asking = undefined)));
}

function forget() {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(KEY);
  signOutButton.hidden = true;
}

async function prompt() {
  const wasRefused = Boolean(token());
  forget();
  // No other characters can be sent in a header.
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+" });
  const remember = h("input", { type: "checkbox" });
  const content = [
    h("p", {}, "If it made its own, ", h("code", {}, "fitwell token"), " prints it."),
    wasRefused && h("p", { class: "notice bad", role: "alert" }, "That token was refused."),
    h("label", { class: "field" }, "Token", input),
    h("label", { class: "check" }, remember, "Remember it in this browser"),
    h("div", { class: "row end" }, h("button", { class: "primary", value: "yes" }, "Sign in")),
  ];
  // Nothing can be shown without it, so closing the prompt only brings it back.
  while (!(await modal("This service needs a token", content)));
  (remember.checked ? localStorage : sessionStorage).setItem(KEY, input.value.trim());
  signOutButton.hidden = false;
}
