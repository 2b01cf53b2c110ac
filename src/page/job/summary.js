// The top of a job's view: what it is, how far it has come, and what it changed.

import { comparedLoss, spokenLoss } from "../api/loss.js";
import { jobName, shortId } from "../api/names.js";
import { differences, flatten } from "../api/settings.js";
import { h } from "../ui/dom.js";
import { count, duration, figure, inSentence, moment, percent, setting } from "../ui/format.js";
import { link } from "../ui/links.js";
import { badge, clipped, facts, heading, hint } from "../ui/parts.js";
import { cancelButton, deleteButton, predicts, progress, took } from "../ui/runs.js";
import { download } from "../ui/waiting.js";
/** @import { Job } from "../api/types.js" */

const MAX_CHANGES = 3;

/** @type {Record<string, string>} */
const ENDINGS = {
  early_stopping: "stopped early",
  time_limit: "stopped at its time limit",
  pruned: "pruned",
};

/** @type {Record<string, string>} */
const PHASES = {
  queued: "Waiting for a worker…",
  preparing: "Splitting and encoding the rows…",
  diagnosing: "Measuring what can be reached on these rows",
};

/** @type {(job: Job, nameOf: (dataset: string) => string) => HTMLElement} */
export function jobHeading(job, nameOf) {
  const [{ id, spec, result }, path] = [job, `/jobs/${job.id}`];
  const form = link(`/datasets/${spec.dataset}`, { from: id });
  const below = facts(
    ["Predicts ", predicts(spec, nameOf)],
    job.study && h("a", { href: link(`/studies/${job.study}`) }, "part of a study"),
    result && `${count(result.epochs_run, "epoch")} in ${took(job)}`,
    result && ENDINGS[result.stopped_by],
    moment(job.created_at),
  );
  const actions = [
    cancelButton(job, path),
    h("a", { class: "button", href: form }, "Change and rerun"),
    result && download("ONNX model", `job-${shortId(id)}.onnx`, `${path}/model.onnx`),
    deleteButton("job", path, "Its curves and its model go with it.", link("/jobs")),
  ];
  return heading(jobName(job), { beside: badge(job.status), below, actions });
}

/** @param {Job} job */
export function jobProgress({ progress: { phase, epoch, epochs, eta_s } }) {
  const left = eta_s ? `, at most ${duration(eta_s)} left` : "";
  const text = (PHASES[phase] ?? `Epoch ${count(epoch)} of ${count(epochs)}`) + left;
  const bar = progress(text, epoch, phase === "training" ? epochs : null);
  return h("div", { class: "empty" }, bar, hint("The verdict comes once training has ended."));
}

/** @type {(earlier: Job, job: Job) => HTMLElement} */
export function changeSince(earlier, job) {
  const metric = spokenLoss(comparedLoss([earlier, job]), job.result?.validation);
  const [before, after] = [earlier, job].map(({ result }) => result?.validation?.[metric]);
  const isRescaled = earlier.spec.target_transform !== job.spec.target_transform;
  const isComparable = earlier.split_id === job.split_id;
  const gain = isComparable && before && after != null ? 1 - after / before : null;
  const outcome =
    gain === null
      ? isComparable
        ? "The faint curves are those of "
        : "Its loss cannot be compared with that of "
      : [
          h("strong", {}, `Validation ${inSentence(metric)} ${figure(before)} → ${figure(after)}`),
          ` That is ${percent(Math.abs(gain))} ${gain >= 0 ? "lower" : "higher"} than for `,
        ];
  const settings = flatten(job.spec);
  const paths = differences([earlier.spec, job.spec]).filter((path) => settings.has(path));
  const changes = paths.map((path) => [
    " ",
    h("code", {}, `${path} = ${setting(settings.get(path))}`),
  ]);
  return h(
    "p",
    { class: `notice ${gain === null ? "plain" : gain > 0 ? "good" : "warn"}` },
    outcome,
    clipped(jobName(earlier), link(`/jobs/${earlier.id}`)),
    !isComparable && `, which was scored on ${isRescaled ? "another scale" : "other rows"}`,
    paths.length > 0 && [
      ", with",
      paths.length > MAX_CHANGES ? ` ${paths.length} settings changed` : changes,
    ],
    ". ",
    h("a", { href: link("/compare", { jobs: `${earlier.id},${job.id}` }) }, "Compare them"),
  );
}
