// Several jobs side by side: their curves, their scores, and the settings in which they differ.

import { followTrace, readTrace } from "../api/follow.js";
import { comparedLoss } from "../api/loss.js";
import { jobName } from "../api/names.js";
import { differences, flatten } from "../api/settings.js";
import { curvesCard } from "../charts/curves.js";
import { paint } from "../charts/frame.js";
import { h, whenChanged } from "../ui/dom.js";
import { count, score, setting, words } from "../ui/format.js";
import { idsIn, link } from "../ui/links.js";
import { badge, card, clipped, empty, heading, hint, table } from "../ui/parts.js";
import { took } from "../ui/runs.js";
/** @import { Job } from "../api/types.js" */
/** @import { Child } from "../ui/dom.js" */
/** @import { View } from "../ui/links.js" */

/** Past this, colours cannot be told apart. */
export const MAX_COMPARED = 10;

/** @typedef {[label: Child, cell: (job: Job) => Child]} Row */

/** @type {View} */
export async function compareView(place) {
  const ids = idsIn(place.query, "jobs").slice(0, MAX_COMPARED);
  if (ids.length === 0) {
    const list = h("a", { href: link("/jobs") }, "Tick some in the list");
    return [heading("Compare"), empty("No jobs are picked.", list)];
  }
  const traces = await Promise.all(ids.map((id) => readTrace(id, place.signal)));
  const loss = comparedLoss(traces.map(({ job }) => job));
  const curves = curvesCard(place, traces, loss, (metric) => ({
    lines: traces.flatMap(({ job, curves }, colour) => {
      const [name, ringed] = [jobName(job), curves.best_epoch];
      return [
        { name, colour, ringed, values: curves.validation?.[metric] ?? [] },
        { name: `${name}, training`, colour, dashed: true, values: curves.train?.[metric] ?? [] },
      ];
    }),
  }));

  const scores = h("div");
  const showScores = whenChanged(scores);
  const update = () => {
    const jobs = traces.map(({ job }) => job);
    showScores(jobs, () => sideBySide("Scores", jobs, scoreRows(jobs, loss)));
  };
  update();
  for (const trace of traces) followTrace(trace, place.signal, () => (curves.draw(), update()));

  const jobs = traces.map(({ job }) => job);
  /** @type {Row[]} */
  const settings = differences(jobs.map((job) => job.spec)).map((path) => [
    h("code", {}, path),
    (job) => clipped(setting(flatten(job.spec).get(path))),
  ]);
  const differing = settings.length ? sideBySide("Settings", jobs, settings) : hint("None do.");
  const caution =
    "These jobs were scored on different rows or targets, so their losses cannot be compared.";
  return [
    heading(`Comparing ${count(jobs.length, "job")}`),
    new Set(jobs.map((job) => job.split_id)).size > 1 && h("p", { class: "notice warn" }, caution),
    curves.element,
    card("Scores", null, scores),
    card("Settings that differ", null, differing),
  ];
}

/** @type {(jobs: Job[], loss: string) => Row[]} */
function scoreRows(jobs, loss) {
  const metrics = new Set(jobs.flatMap((job) => Object.keys(job.result?.validation ?? {})));
  const others = [...metrics].filter((metric) => metric !== loss && metric !== "weighted_loss");
  /** @type {(side: "train" | "validation", metric: string) => Row} */
  const row = (side, metric) => [
    `${words(metric)}, ${words(side).toLowerCase()}`,
    (job) => score(metric, job.result?.[side]?.[metric]),
  ];
  return [
    ["Outcome", (job) => badge(job.verdict ?? job.status)],
    row("train", loss),
    row("validation", loss),
    ...others.map((metric) => row("validation", metric)),
    ["Best epoch", ({ result, progress }) => `${setting(result?.best_epoch)} of ${progress.epoch}`],
    ["Took", took],
  ];
}

/** @type {(label: string, jobs: Job[], rows: Row[]) => HTMLElement} */
function sideBySide(label, jobs, rows) {
  const columns = jobs.map((job, colour) => ({
    title: [
      h("i", { class: "key dots", style: paint(colour) }),
      clipped(jobName(job), link(`/jobs/${job.id}`)),
    ],
    numeric: true,
    /** @param {Row} row */
    cell: ([, cell]) => cell(job),
  }));
  return table(
    label,
    [{ title: h("span", { class: "unseen" }, label), cell: ([name]) => name }, ...columns],
    rows,
  );
}
