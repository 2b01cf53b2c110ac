// What a dataset holds: its columns, and its first rows as they were understood.

import { get } from "../api/client.js";
import { h, swap } from "../ui/dom.js";
import { brief, count } from "../ui/format.js";
import { card, clipped, hint, table } from "../ui/parts.js";
import { load } from "../ui/waiting.js";
/** @import { Column, Dataset, Json, Page } from "../api/types.js" */

const COLUMNS_AT_ONCE = 100;
const PREVIEW = { rows: 8, columns: 40, images: 24, classes: 60 };

/**
 * @param {Dataset} dataset
 * @param {Set<string>} ignored Updated as the user ticks columns.
 * @param {() => void} changed
 */
export function columnsCard({ columns }, ignored, changed) {
  const box = h("div", { class: "stack" });
  /** @param {Column} column */
  const tick = ({ name, type, identifier }) => {
    const isUsable = !identifier && type !== "text" && type !== "empty";
    const checked = isUsable && !ignored.has(name);
    const onchange = () => (ignored.delete(name) || ignored.add(name), changed());
    const about = { type: "checkbox", "aria-label": `Use ${name}` };
    return h("input", { ...about, checked, disabled: !isUsable, onchange });
  };
  /** @param {number} shown */
  const draw = (shown) => {
    const list = table(
      "Columns",
      [
        { title: "Use", cell: tick },
        { title: "Name", cell: ({ name }) => clipped(name) },
        { title: "Read as", cell: readAs },
        { title: "Missing", numeric: true, cell: gaps },
        { title: "Values", cell: values },
      ],
      columns.slice(0, shown),
    );
    const more = h("button", { onclick: () => draw(4 * shown) }, "Show more columns");
    swap(box, list, shown < columns.length && more);
  };
  draw(COLUMNS_AT_ONCE);
  return card("Columns", null, box);
}

/** @param {Column} column */
function readAs({ identifier, type, unit, time_zone }) {
  const measure = unit ?? time_zone;
  return [h("code", {}, identifier ? "identifier" : type), measure && ` in ${measure}`];
}

/** @param {Column} column */
function gaps({ missing, missing_codes }) {
  return count(missing) + (missing_codes ? `, with ${missing_codes.join(" and ")}` : "");
}

/** @param {Column} column */
function values({ type, distinct, min, max, mean }) {
  if (min == null || max == null || mean == null)
    return distinct == null ? "" : `${count(distinct)} different`;
  if (type !== "datetime") return `${brief(min)} to ${brief(max)}, mean ${brief(mean, 4)}`;
  return [min, max].map((seconds) => new Date(1000 * seconds).toJSON()?.slice(0, 10)).join(" to ");
}

/** @type {(dataset: Dataset, signal: AbortSignal) => HTMLElement} */
export function rowsCard({ id, columns }, signal) {
  const content = async () => {
    /** @type {Page<Json>} */
    const page = await get(`/datasets/${id}/rows`, { query: { limit: PREVIEW.rows }, signal });
    const shown = columns.slice(0, PREVIEW.columns).map(({ name, type }) => ({
      title: clipped(name),
      numeric: type === "number",
      /** @param {Json} row */
      cell: (row) =>
        row[name] == null ? h("i", { class: "gap" }, "missing") : clipped(`${row[name]}`),
    }));
    const rest = columns.length - shown.length;
    return [
      table("First rows", shown, page.items),
      rest > 0 && hint(`And ${count(rest, "more column")}.`),
    ];
  };
  return card("First rows", null, load(content));
}

/** @type {(dataset: Dataset, signal: AbortSignal) => HTMLElement} */
export function imagesCard({ id, rows, classes = [] }, signal) {
  const content = async () => {
    // From all over the set, since a zip's first images are all of one class.
    const n = Math.min(rows, PREVIEW.images);
    const figures = Array.from({ length: n }, async (_, index) => {
      const query = { limit: 1, after: Math.floor((index * rows) / n) };
      const [{ image, label, file }] = (await get(`/datasets/${id}/rows`, { query, signal })).items;
      const picture = h("img", { src: image, alt: "", title: file });
      return h("figure", {}, picture, h("figcaption", {}, clipped(`${label ?? "no label"}`)));
    });
    return h("div", { class: "gallery" }, await Promise.all(figures));
  };
  const names = classes.slice(0, PREVIEW.classes).map((name) => h("code", {}, clipped(name)));
  const rest = classes.length - names.length;
  const all = h("div", { class: "row" }, names, rest > 0 && hint(`and ${count(rest)} more`));
  return card("Images", null, load(content), all);
}
