// The verdict in plain words, and the remedies as buttons.

import { post } from "../api/client.js";
import { lossChart } from "../charts/losses.js";
import { h } from "../ui/dom.js";
import { words } from "../ui/format.js";
import { go, link } from "../ui/links.js";
import { card, icon, notes, prose, tone } from "../ui/parts.js";
import { action } from "../ui/waiting.js";
/** @import { Diagnosis, Job, Remedy } from "../api/types.js" */

/** @type {Record<string, string>} */
const HEADLINES = {
  good_fit: "It fits well",
  underfit: "It underfits",
  overfit: "It overfits",
  underfit_and_overfit: "It both underfits and overfits",
  data_limited: "The data is the limit",
  inconclusive: "No clear verdict",
};

/** @param {Diagnosis} diagnosis */
export function diagnosisPanel(diagnosis) {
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
    lossChart(diagnosis),
    notes(findings),
  );
}

/** @type {(job: Job, diagnosis: Diagnosis) => HTMLElement | false} */
export function remediesCard(job, { remedies }) {
  /** @type {(remedy: Remedy, index: number) => HTMLElement} */
  const item = ({ action: code, detail, job: body }, index) => {
    const name = words(code);
    const run = async () => {
      const { id } = await post("/jobs", { ...body, name });
      go(link(`/jobs/${id}`, { over: job.id }));
    };
    const title = body
      ? action([icon("play"), name], run, index === 0 ? "primary" : "")
      : h("b", {}, name);
    return h("li", {}, title, h("p", {}, prose(detail)));
  };
  const list = h("ol", { class: "remedies" }, remedies.map(item));
  return (
    remedies.length > 0 &&
    card("What to try next", h("small", {}, "The likeliest gain first"), list)
  );
}
