// The pieces that views are built from.

import { h, svg } from "./dom.js";
import { words } from "./format.js";
/** @import { Note } from "../api/types.js" */
/** @import { Child, Children } from "./dom.js" */

/** @type {Record<string, string>} */
const TONES = {
  running: "busy",
  failed: "bad",
  good_fit: "good",
  underfit: "cold",
  overfit: "bad",
  underfit_and_overfit: "bad",
  data_limited: "warn",
  low: "good",
  high: "bad",
};

/** Paths in a square of 24. */
const ICONS = {
  upload: "M12 16V4M7 9l5-5 5 5M4 16v3a1 1 0 0 0 1 1h14a1 1 0 0 0 1-1v-3",
  download: "M12 4v12M7 11l5 5 5-5M5 20h14",
  play: "M8 5v14l11-7z",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4a8.5 8.5 0 1 0 10.5 10.5z",
};

/** @param {keyof typeof ICONS} name */
export const icon = (name) =>
  svg(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: ICONS[name] }),
  );

/** The class that colours a status, a verdict or a level. @param {string} code */
export const tone = (code) => TONES[code] ?? "plain";

/** @param {string} code */
export const badge = (code) => h("span", { class: `badge ${tone(code)}` }, words(code));

/** @type {(title: string, more?: {beside?: Child, below?: Child, actions?: Child}) => HTMLElement} */
export const heading = (title, { beside, below, actions } = {}) =>
  h(
    "div",
    { class: "heading" },
    h("div", {}, h("div", { class: "row" }, h("h1", { tabindex: -1 }, title), beside), below),
    h("div", { class: "row" }, actions),
  );

/** Short facts on one line. @param {Children} items */
export const facts = (...items) =>
  h(
    "p",
    { class: "facts" },
    items.filter(Boolean).map((item) => h("span", {}, item)),
  );

/** @type {(title: string, tools: Child, ...content: Children) => HTMLElement} */
export const card = (title, tools, ...content) =>
  h(
    "section",
    { class: "card", "aria-label": title },
    h("header", {}, h("h2", {}, title), h("div", { class: "row" }, tools)),
    content,
  );

/** @type {(text: string, ...more: Children) => HTMLElement} */
export const empty = (text, ...more) => h("div", { class: "empty" }, h("p", {}, text), more);

/** @param {Children} content */
export const hint = (...content) => h("p", { class: "hint" }, content);

/** @type {(summary: string, ...content: Children) => HTMLDetailsElement} */
export const folded = (summary, ...content) =>
  h("details", {}, h("summary", {}, summary), h("div", { class: "stack" }, content));

/** The API's sentences put names between backticks. @param {string} text */
export const prose = (text) =>
  text.split(/`([^`]*)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** Warnings or findings. @param {Note[]} list */
export const notes = (list) =>
  list.map(({ code, detail }) =>
    h("p", { class: "notice warn" }, h("strong", {}, words(code)), " ", prose(detail)),
  );

/** Users' text, cut short to fit. @type {(text: string, href?: string) => HTMLElement} */
export const clipped = (text, href) =>
  h(href ? "a" : "span", { class: "clipped", title: text, href }, text);

/**
 * @template Row
 * @typedef {object} TableColumn
 * @property {Child} title
 * @property {(row: Row, index: number) => Child} cell
 * @property {boolean} [numeric]
 * @property {"ascending" | "descending"} [sorted]
 */

/**
 * @template Row
 * @param {string} label
 * @param {(TableColumn<Row> | false)[]} given
 * @param {Row[]} rows
 */
export function table(label, given, rows) {
  const columns = given.filter((column) => column !== false);
  const titles = columns.map(({ title, numeric, sorted }) =>
    h("th", { scope: "col", class: numeric && "numeric", "aria-sort": sorted }, title),
  );
  const lines = rows.map((row, index) => {
    const cells = columns.map(({ cell, numeric }) =>
      h("td", { class: numeric && "numeric" }, cell(row, index)),
    );
    return h("tr", {}, cells);
  });
  return scrolling(
    label,
    h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, lines)),
  );
}

/** A box that the keyboard can scroll too. @type {(label: string, content: Child) => HTMLElement} */
export const scrolling = (label, content) =>
  h("div", { class: "scrolling", role: "group", tabindex: 0, "aria-label": label }, content);
