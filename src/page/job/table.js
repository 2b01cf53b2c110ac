// A table of jobs.

import { comparedLoss } from "../api/loss.js";
import { datasetNames, jobName } from "../api/names.js";
import { h } from "../ui/dom.js";
import { count, figure, inSentence, moment, percent, setting } from "../ui/format.js";
import { link } from "../ui/links.js";
import { badge, clipped, table } from "../ui/parts.js";
import { predicts } from "../ui/runs.js";
/** @import { Job } from "../api/types.js" */
/** @import { TableColumn } from "../ui/parts.js" */

/**
 * @param {Job[]} jobs
 * @param {AbortSignal} signal
 * @param {TableColumn<Job> | false} first
 * @param {(title: string, sort: string) => Pick<TableColumn<Job>, "title" | "sorted">} titled
 *   Is given the order that a column is best read in.
 * @param {string} sort A list that is sorted by a loss shows that loss.
 */
export async function jobTable(
  jobs,
  signal,
  first = false,
  titled = (title) => ({ title }),
  sort = "",
) {
  const nameOf = await datasetNames(
    jobs.map((job) => job.spec.dataset),
    signal,
  );
  const loss = /(weighted_)?loss$/.exec(sort)?.[0] ?? comparedLoss(jobs);
  /** @param {string} task */
  const any = (task) => jobs.some((job) => job.spec.task === task);
  /** @type {(title: string, order: string, cell: (job: Job) => string) => TableColumn<Job>} */
  const scored = (title, order, cell) => ({ ...titled(title, order), numeric: true, cell });
  /** @param {Job} job */
  const named = (job) => [
    clipped(jobName(job), link(`/jobs/${job.id}`)),
    job.study && h("small", {}, h("a", { href: link(`/studies/${job.study}`) }, "study")),
  ];
  return table(
    "Jobs",
    [
      first,
      { title: "Job", cell: named },
      { title: "Outcome", cell: (job) => badge(job.verdict ?? job.status) },
      scored(`Val. ${inSentence(loss)}`, `validation.${loss}`, (job) =>
        figure(job.result?.validation?.[loss]),
      ),
      scored(`Train ${inSentence(loss)}`, `train.${loss}`, (job) =>
        figure(job.result?.train[loss]),
      ),
      any("classification") &&
        scored("Val. accuracy", "-validation.accuracy", (job) =>
          percent(job.result?.validation?.accuracy),
        ),
      any("regression") &&
        scored("Val. R²", "-validation.r2", (job) => figure(job.result?.validation?.r2)),
      { title: "λ", numeric: true, cell: ({ spec }) => setting(spec.regularization.lambda) },
      { title: "Epochs", numeric: true, cell: (job) => count(job.progress.epoch) },
      { title: "Predicts", cell: ({ spec }) => predicts(spec, nameOf) },
      { ...titled("Created", "-created_at"), cell: (job) => moment(job.created_at) },
    ],
    jobs,
  );
}
