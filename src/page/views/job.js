// A job: its curves as they grow, then its diagnosis and its model. `?over=JOB` lays the curves over
// those of an earlier job.

import { get, unlessGone } from "../api/client.js";
import { SIDES, followTrace, hasEnded, readTrace } from "../api/follow.js";
import { comparedLoss } from "../api/loss.js";
import { datasetNames, shortId } from "../api/names.js";
import { curvesCard } from "../charts/curves.js";
import { augmentedCard } from "../job/augmented.js";
import { diagnosisPanel, otherRowsCard, remediesCard } from "../job/diagnosis.js";
import { fitCards } from "../job/fit.js";
import { predictCard } from "../job/predict.js";
import { scoresCard } from "../job/scores.js";
import { changeSince, jobHeading, jobProgress } from "../job/summary.js";
import { studyCard } from "../study/start.js";
import { h, swap, whenChanged } from "../ui/dom.js";
import { words } from "../ui/format.js";
import { idsIn } from "../ui/links.js";
import { card, empty, folded, scrolling } from "../ui/parts.js";
import { remarks } from "../ui/runs.js";
import { download, load } from "../ui/waiting.js";
/** @import { Trace } from "../api/follow.js" */
/** @import { Diagnosis, Job } from "../api/types.js" */
/** @import { Line } from "../charts/lines.js" */
/** @import { View } from "../ui/links.js" */

/** @type {View} */
export async function jobView(place) {
  const { id, query, signal } = place;
  const [over] = idsIn(query, "over");
  const [trace, earlier] = await Promise.all([
    readTrace(id, signal),
    over ? readTrace(over, signal).catch(unlessGone) : undefined,
  ]);
  const nameOf = await datasetNames([trace.job.spec.dataset], signal);
  /** @type {Diagnosis | undefined} */
  let diagnosis;
  const loss = comparedLoss(earlier ? [earlier.job, trace.job] : [trace.job]);
  /** @param {string} metric */
  const faint = (metric) => {
    if (!earlier) return [];
    // A loss in other units would flatten this job's curves, or be flattened by them.
    const isRescaled = earlier.job.spec.target_transform !== trace.job.spec.target_transform;
    return isRescaled && metric === "loss" ? [] : lines(earlier, metric, true);
  };
  const curves = curvesCard(place, [trace], loss, (metric) => ({
    lines: [...faint(metric), ...lines(trace, metric, false)],
    bestEpoch: trace.curves.best_epoch,
    reference: diagnosis?.metric === metric ? diagnosis.losses.reference : null,
  }));

  const [top, verdict, remedies, model] = [0, 1, 2, 3].map(() => h("div", { class: "stack wide" }));
  const [showTop, showProgress] = [whenChanged(top), whenChanged(verdict)];
  const diagnose = async () => {
    const found = (diagnosis = await get(`/jobs/${id}/diagnosis`, { signal }));
    curves.draw();
    swap(remedies, remediesCard(trace.job, found), otherRowsCard(trace.job, found));
    return diagnosisPanel(trace.job, found);
  };
  const update = () => {
    const { job } = trace;
    showTop(job.status, () => [
      jobHeading(job, nameOf),
      remarks(job),
      earlier && changeSince(earlier.job, job),
    ]);
    if (!hasEnded(job)) return showProgress(job.progress, () => jobProgress(job));
    if (job.status === "succeeded") load(diagnose, "Loading…", verdict);
    else swap(verdict, empty("Only a job that runs to its end is diagnosed."));
    if (!job.result) return;
    const cards = [scoresCard(job), fitCards(job, signal), predictCard(job), studyCard(job)];
    swap(model, h("div", { class: "cards" }, cards));
  };
  update();
  followTrace(trace, signal, () => (curves.draw(), update()));

  return [
    top,
    h("div", { class: "columns" }, curves.element, card("Diagnosis", null, verdict)),
    remedies,
    trace.job.spec.features.image_shape && augmentedCard(trace.job, signal),
    model,
    filesCard(trace.job),
  ];
}

/** @type {(trace: Trace, metric: string, faint: boolean) => Line[]} */
const lines = ({ curves }, metric, faint) =>
  SIDES.map((side) => ({
    name: words(side) + (faint ? " before" : ""),
    colour: side,
    values: curves[side]?.[metric] ?? [],
    faint,
    ringed: side === "validation" && !faint ? curves.best_epoch : null,
  }));

/** @param {Job} job */
function filesCard({ id, spec }) {
  const [path, name] = [`/jobs/${id}`, `job-${shortId(id)}`];
  const files = [
    download("Curves as SVG", `${name}.svg`, `${path}/curves.svg`),
    download("Curves as JSON", `${name}-curves.json`, `${path}/curves`),
    download("Job as JSON", `${name}.json`, path),
  ];
  const settings = scrolling("Settings", h("pre", {}, JSON.stringify(spec, null, 2)));
  return card(
    "Settings and files",
    files,
    folded("Every setting, as it can be posted again", settings),
  );
}
