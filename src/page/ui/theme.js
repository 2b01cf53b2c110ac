// Light or dark: the system's choice, unless the user has made the other one.

import { h } from "./dom.js";
import { icon } from "./parts.js";

const KEY = "fitwell-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");
const theme = () => localStorage.getItem(KEY) ?? systemTheme();

export function themeButton() {
  const button = h("button", { class: "quiet", "aria-label": "Dark theme" }, icon("theme"));
  const apply = () => {
    document.documentElement.style.colorScheme = theme();
    button.ariaPressed = `${theme() === "dark"}`;
    dispatchEvent(new Event("themechange"));
  };
  button.addEventListener("click", () => {
    const other = theme() === "dark" ? "light" : "dark";
    if (other === systemTheme()) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, other);
    apply();
  });
  system.addEventListener("change", apply);
  apply();
  return button;
}

/** A colour of the style sheet as it is now, for a canvas. @param {string} name */
export function colour(name) {
  const probe = document.body.appendChild(h("span", { style: { color: `var(--${name})` } }));
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}
