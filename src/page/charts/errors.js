// Where a model goes wrong: the confusion matrix for classes, and the residuals for numbers.

import { h } from "../ui/dom.js";
import { count, figure, percent } from "../ui/format.js";
import { clipped, hint, scrolling, table } from "../ui/parts.js";
import { figureChart } from "./figure.js";
import { linearAxis } from "./scales.js";
/** @import { Evaluation, Sample } from "../api/types.js" */

/** With more classes than this, the commonest mistakes say more than the whole matrix. */
const MAX_CLASSES = 30;
const MAX_MISTAKES = 12;
const QUANTILES = /** @type {const} */ ([
  ["min", "Least"],
  ["p05", "5%"],
  ["p25", "25%"],
  ["median", "Median"],
  ["p75", "75%"],
  ["p95", "95%"],
  ["max", "Most"],
]);

/** @param {Evaluation} evaluation */
export function errorsOf({ classes = [], confusion = [], residuals }) {
  if (!residuals) return (classes.length > MAX_CLASSES ? mistakes : matrix)(classes, confusion);
  const columns = QUANTILES.map(([name, title]) => {
    return { title, numeric: true, cell: () => figure(residuals[name]) };
  });
  return [hint("Actual less predicted, by quantile:"), table("Residuals", columns, [residuals])];
}

/** @type {(classes: string[], confusion: number[][]) => Element[]} */
function matrix(classes, confusion) {
  const rows = confusion.map((counts, actual) => {
    const total = counts.reduce((sum, n) => sum + n, 0);
    const cells = counts.map((n, predicted) => {
      const look = n === 0 ? "none" : predicted === actual ? "right" : "wrong";
      const title = `${classes[actual]} taken for ${classes[predicted]}: ${count(n)} of ${count(total)}`;
      // The root keeps a rare mistake visible.
      const style = { "--share": Math.sqrt(n / (total || 1)) };
      return h("td", { class: look, title, style }, count(n));
    });
    const recall = h(
      "td",
      { class: "recall" },
      percent(total ? (counts[actual] ?? 0) / total : null),
    );
    return h("tr", {}, h("th", { scope: "row" }, clipped(classes[actual] ?? "")), cells, recall);
  });
  const titles = classes.map((name) => h("th", { scope: "col" }, clipped(name)));
  const head = h("tr", {}, h("td"), titles, h("th", { scope: "col", class: "recall" }, "Recall"));
  const grid = h("table", { class: "matrix", style: { "--classes": classes.length } });
  grid.append(h("thead", {}, head), h("tbody", {}, rows));
  const isCrowded = grid.classList.toggle("crowded", classes.length > 5);
  grid.classList.toggle("upright", isCrowded && classes.some((name) => name.length > 3));
  return [
    scrolling("Confusion matrix", grid),
    hint("A row for each actual class, and a column for each predicted one."),
  ];
}

/** @type {(classes: string[], confusion: number[][]) => Element[]} */
function mistakes(classes, confusion) {
  const all = confusion.flatMap((counts, actual) =>
    counts.flatMap((n, predicted) => (n && actual !== predicted ? [{ actual, predicted, n }] : [])),
  );
  const commonest = all.sort((a, b) => b.n - a.n).slice(0, MAX_MISTAKES);
  if (commonest.length === 0) return [hint("Every row is right.")];
  const list = table(
    "Commonest mistakes",
    [
      { title: "Actual", cell: ({ actual }) => clipped(classes[actual] ?? "") },
      { title: "Taken for", cell: ({ predicted }) => clipped(classes[predicted] ?? "") },
      { title: "Rows", numeric: true, cell: ({ n }) => count(n) },
    ],
    commonest,
  );
  return [list, hint(`The commonest mistakes among ${count(classes.length, "class")}.`)];
}

/** @param {Sample} sample */
export function residualChart({ actual, predicted }) {
  const points = predicted.map((x, row) => ({ x, y: (actual[row] ?? x) - x }));
  const x = linearAxis("Predicted", predicted);
  const y = linearAxis("Actual − predicted", [0, ...points.map((point) => point.y)]);
  const level = x.range.map((end) => ({ x: end, y: 0 }));
  const series = [
    { name: "No error", role: "aside", mark: "dashes", points: level },
    { name: count(points.length, "validation row"), role: "validation", mark: "specks", points },
  ];
  return figureChart({ title: "Residuals by prediction", x, y, series, zones: [] }, 260);
}
