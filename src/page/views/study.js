// A study: its plot as it fills in, what it found, and its jobs.

import { get } from "../api/client.js";
import { hasEnded, repeat } from "../api/follow.js";
import { studyLoss } from "../api/loss.js";
import { datasetNames, shortId } from "../api/names.js";
import { figureChart } from "../charts/figure.js";
import { jobTable } from "../job/table.js";
import { KINDS } from "../study/kinds.js";
import { h, whenChanged } from "../ui/dom.js";
import { count, duration, figure, inSentence, moment, words } from "../ui/format.js";
import { link } from "../ui/links.js";
import { badge, card, clipped, empty, facts, heading, table } from "../ui/parts.js";
import { cancelButton, deleteButton, predicts, progress, remarks, took } from "../ui/runs.js";
import { download } from "../ui/waiting.js";
/** @import { Figure, Json, Study } from "../api/types.js" */
/** @import { View } from "../ui/links.js" */
/** @import { TableColumn } from "../ui/parts.js" */

const LATEST_JOBS = 30;

/** @type {View} */
export async function studyView({ id, signal }) {
  const path = `/studies/${id}`;
  const boxes = [0, 1, 2, 3].map(() => h("div", { class: "stack wide" }));
  const [showTop, showAnswer, showPlot, showJobs] = boxes.map(whenChanged);
  let plotted = "";

  const refresh = async () => {
    /** @type {Study} */
    const study = await get(path, { query: { wait: plotted ? 0.5 : 0 }, signal });
    const state = `${study.status} ${study.progress.jobs_ended}`;
    if (state !== plotted) {
      /** @type {Figure} */
      const plot = await get(`${path}/curves`, { signal });
      const nothing = hasEnded(study)
        ? "Too few jobs succeeded to plot."
        : "Waiting for its first jobs…";
      const file = download("SVG", `study-${shortId(id)}.svg`, `${path}/curves.svg`);
      showPlot(state, () =>
        card(plot.title, file, plot.series.length ? figureChart(plot, 400) : empty(nothing)),
      );
      plotted = state;
    }
    const nameOf = await datasetNames([study.spec.job.dataset], signal);
    showTop(study.status, () => [studyHeading(study, nameOf), remarks(study)]);
    showAnswer([study.status, study.progress], () =>
      hasEnded(study) ? answer(study) : studyProgress(study),
    );

    const query = { study: id, limit: LATEST_JOBS };
    const members = study.result?.[KINDS[study.kind].members ?? ""];
    const jobs = members ? [] : (await get("/jobs", { query, signal })).items;
    const list = members ? memberTable(study, members) : await jobTable(jobs, signal);
    const all = h("a", { href: link("/jobs", { study: id }) }, "Sort and compare them");
    showJobs([state, jobs], () => card(members ? "Its jobs" : "Its latest jobs", all, list));
    return hasEnded(study);
  };
  if (!(await refresh())) repeat(signal, 400, refresh);
  return boxes;
}

/** @type {(study: Study, nameOf: (dataset: string) => string) => HTMLElement} */
function studyHeading(study, nameOf) {
  const path = `/studies/${study.id}`;
  const below = facts(
    KINDS[study.kind].question,
    predicts(study.spec.job, nameOf),
    took(study) && `${count(study.progress.jobs_ended, "job")} in ${took(study)}`,
    moment(study.created_at),
  );
  const actions = [
    cancelButton(study, path),
    deleteButton("study", path, "All its jobs and their models go with it.", link("/studies")),
  ];
  return heading(words(study.kind), { beside: badge(study.status), below, actions });
}

/** @param {Study} study */
function studyProgress({ progress: { jobs_ended, jobs, eta_s } }) {
  const done = jobs ? `${count(jobs_ended)} of ${count(jobs, "job")}` : count(jobs_ended, "job");
  return progress(
    `${done} ended${eta_s ? `, about ${duration(eta_s)} left` : ""}`,
    jobs_ended,
    jobs,
  );
}

/** @param {Study} study */
function answer({ kind, result, spec }) {
  const sentence = result && KINDS[kind].answer(result, spec);
  const best =
    result?.best && h("a", { href: link(`/jobs/${result.best.job_id}`) }, "Open the best job");
  return sentence && h("p", { class: "notice plain answer" }, sentence, " ", best);
}

/** @type {(study: Study, members: Json[]) => HTMLElement} */
function memberTable({ kind, spec, result }, members) {
  /** @type {TableColumn<Json>[]} */
  const own = (KINDS[kind].columns?.(spec) ?? []).map(([title, text], column) => ({
    title: clipped(title),
    cell: (member, index) =>
      clipped(
        text(member, index),
        column === 0 && member.job_id ? link(`/jobs/${member.job_id}`) : undefined,
      ),
  }));
  /** @param {Json} member */
  const outcome = ({ job_id, stopped_by, verdict, status, error }) => [
    h(
      "span",
      { title: error?.detail },
      badge(stopped_by === "pruned" ? stopped_by : (verdict ?? status)),
    ),
    job_id && job_id === result?.best?.job_id && [" ", h("b", { class: "good" }, "Best")],
  ];
  const loss = studyLoss(spec, result ?? {});
  /** @type {(title: string, side: string, metric: string) => TableColumn<Json>} */
  const scored = (title, side, metric) => ({
    title: `${title} ${inSentence(metric)}`,
    numeric: true,
    cell: (member) => figure(member[side]?.[metric]),
  });
  return table(
    "Its jobs",
    [
      ...own,
      { title: "Outcome", cell: outcome },
      scored("Val.", "validation", loss),
      scored("Train", "train", loss),
      members.some(({ validation }) => validation?.rmse != null) &&
        scored("Val.", "validation", "rmse"),
    ],
    members,
  );
}
