// How a trained model fits the rows that it has seen: its errors, its boundary, and what it relies on.

import { get } from "../api/client.js";
import { boundaryChart, hasPlane } from "../charts/boundary.js";
import { errorsOf, residualChart } from "../charts/errors.js";
import { h, swap } from "../ui/dom.js";
import { count, figure } from "../ui/format.js";
import { card, clipped, empty, hint, table } from "../ui/parts.js";
import { load } from "../ui/waiting.js";
/** @import { Fit, Job } from "../api/types.js" */

const SHOWN_COLUMNS = 10;
/** Each column costs a pass of the model, so more than this are measured only when asked for. */
const CHEAP_COLUMNS = 32;

/** @type {(job: Job, signal: AbortSignal) => HTMLElement[]} */
export function fitCards({ id, spec }, signal) {
  const isRegression = spec.task === "regression";
  const extra = h("div", { class: "contents" });
  const errors = async () => {
    /** @type {Fit} */
    const fit = await get(`/jobs/${id}/fit`, { signal });
    if (hasPlane(fit)) {
      const boundary = load(() => boundaryChart(id, fit, signal));
      swap(extra, card(isRegression ? "What it predicts" : "Decision boundary", null, boundary));
    } else if (fit.validation && fit.features.length > 1 && !spec.features.image_shape) {
      swap(extra, importanceCard(id, fit.features.length, signal));
    }
    if (!fit.validation) return empty("This job holds out no validation rows.");
    return [isRegression && residualChart(fit.validation_sample), errorsOf(fit.validation)];
  };
  const title = isRegression ? "Residuals" : "Confusion matrix";
  return [card(title, h("small", {}, "On the validation rows"), load(errors)), extra];
}

/** @type {(id: string, nColumns: number, signal: AbortSignal) => HTMLElement} */
function importanceCard(id, nColumns, signal) {
  const ranking = async () => {
    /** @type {Fit} */
    const fit = await get(`/jobs/${id}/fit`, { query: { importance: true }, signal });
    const top = fit.validation?.importance?.slice(0, SHOWN_COLUMNS) ?? [];
    const most = Math.max(Number.MIN_VALUE, ...top.map((it) => it.loss_increase));
    /** @param {number} rise */
    const bar = (rise) => h("i", { class: "bar", style: { "--share": Math.max(0, rise / most) } });
    const list = table(
      "Importance",
      [
        { title: "Column", cell: (it) => clipped(it.column) },
        { title: "Rise in loss when shuffled", cell: (it) => bar(it.loss_increase) },
        { title: "Rise", numeric: true, cell: (it) => figure(it.loss_increase) },
      ],
      top,
    );
    return [list, nColumns > top.length && hint(`The first ${top.length} of ${count(nColumns)}.`)];
  };
  const measure = () => load(ranking, "Measuring…", box);
  const offer = `This shuffles each of the ${count(nColumns)} columns in turn.`;
  const box = h(
    "div",
    { class: "stack" },
    empty(offer, h("button", { onclick: measure }, "Measure")),
  );
  if (nColumns <= CHEAP_COLUMNS) measure();
  return card("Which columns matter", h("small", {}, "On the validation rows"), box);
}
