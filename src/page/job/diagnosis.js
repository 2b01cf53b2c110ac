// The verdict in plain words, and the jobs that it offers as buttons.

import { post } from "../api/client.js";
import { lossChart } from "../charts/losses.js";
import { h } from "../ui/dom.js";
import { words } from "../ui/format.js";
import { go, link } from "../ui/links.js";
import { card, clipped, icon, notes, prose, tone } from "../ui/parts.js";
import { action } from "../ui/waiting.js";
/** @import { Diagnosis, Job, Json, Remedy } from "../api/types.js" */
/** @import { Child } from "../ui/dom.js" */

const REFIT = "Refit on all rows";

/** @type {Record<string, string>} */
const HEADLINES = {
  good_fit: "It fits well",
  underfit: "It underfits",
  overfit: "It overfits",
  underfit_and_overfit: "It both underfits and overfits",
  data_limited: "The data is the limit",
  inconclusive: "No clear verdict",
};

/** @type {(job: Job, diagnosis: Diagnosis) => HTMLElement} */
export function diagnosisPanel({ spec }, diagnosis) {
  const { verdict, summary, findings } = diagnosis;
  const headline = h(
    "h3",
    { class: `verdict ${tone(verdict)}` },
    HEADLINES[verdict] ?? words(verdict),
  );
  return h(
    "div",
    { class: "stack" },
    headline,
    h("p", {}, prose(summary)),
    lossChart(diagnosis, spec.task === "regression"),
    notes(findings),
  );
}

/** @type {(job: Job, diagnosis: Diagnosis) => HTMLElement | false} */
export function remediesCard(job, { remedies }) {
  /** @type {(remedy: Remedy, index: number) => HTMLElement} */
  const item = ({ action: code, detail, job: body }, index) => {
    const name = code === "refit" ? REFIT : words(code);
    const title = body
      ? action([icon("play"), name], () => runOver(job, body, name), index === 0 ? "primary" : "")
      : h("b", {}, name);
    return h("li", {}, title, h("p", {}, prose(detail)));
  };
  const list = h("ol", { class: "remedies" }, remedies.map(item));
  return (
    remedies.length > 0 &&
    card("What to try next", h("small", {}, "The likeliest gain first"), list)
  );
}

/**
 * The same settings on other rows: the refit, unless it is a remedy, and the other splits.
 * @type {(job: Job, diagnosis: Diagnosis) => HTMLElement | false}
 */
export function otherRowsCard(job, { refit, other_splits = [], remedies }) {
  /** @type {(label: Child, name: string, body: Json, detail: string) => HTMLElement} */
  const item = (label, name, body, detail) => {
    const button = action([icon("play"), label], () => runOver(job, body, name));
    return h("li", {}, button, h("p", {}, prose(detail)));
  };
  const items = other_splits.map(({ by, columns, detail, job: body }) => {
    const label = clipped(`Split by ${by === "rows" ? "shuffled rows" : columns.join(", ")}`);
    return item(label, `Split by ${by}`, body, detail);
  });
  if (refit && !remedies.some((remedy) => remedy.action === "refit")) {
    const detail = "Once the settings are final, let the model learn from the validation rows too.";
    items.unshift(item(REFIT, REFIT, refit, detail));
  }
  return items.length > 0 && card("On other rows", null, h("ul", { class: "remedies" }, items));
}

/**
 * Starts a job, and opens it over `earlier`.
 * @type {(earlier: Job, body: Json, name: string) => Promise<void>}
 */
async function runOver(earlier, body, name) {
  const { id } = await post("/jobs", { ...body, name });
  go(link(`/jobs/${id}`, { over: earlier.id }));
}
