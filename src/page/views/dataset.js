// A dataset: how it was read, and the form that trains on it. `?from=JOB` starts from a job.

import { get, post } from "../api/client.js";
import { datasetName } from "../api/names.js";
import { differences, flatten, nest } from "../api/settings.js";
import { jobForm } from "../dataset/form.js";
import { columnsCard, imagesCard, rowsCard } from "../dataset/profile.js";
import { detected } from "../dataset/reading.js";
import { WAY_PATHS } from "../dataset/split.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { idsIn, link } from "../ui/links.js";
import { facts, heading, notes } from "../ui/parts.js";
import { deleteButton } from "../ui/runs.js";
/** @import { Dataset, Json } from "../api/types.js" */
/** @import { View } from "../ui/links.js" */

/** @type {View} */
export async function datasetView({ id, query, signal }) {
  /** @type {Dataset} */
  const dataset = await get(`/datasets/${id}`, { signal });
  const [from] = idsIn(query, "from");
  const form = jobForm(dataset, from ? await choicesOf(from, signal) : new Map(), signal);

  const { rows, columns, shape, classes = [] } = dataset;
  const size = shape
    ? [count(rows, "image"), shape.join(" × "), count(classes.length, "class")]
    : [count(rows, "row"), count(columns.length, "column")];
  const consequence = "Its finished jobs keep their results, and can still predict.";
  const actions = [
    h("a", { class: "button", href: link("/jobs", { dataset: id }) }, "Its jobs"),
    deleteButton("dataset", `/datasets/${id}`, consequence, link("/")),
  ];
  const profile = shape
    ? imagesCard(dataset, signal)
    : [columnsCard(dataset, form.ignored, form.check), rowsCard(dataset, signal)];
  return [
    heading(datasetName(dataset), { below: facts(...size, ...detected(dataset.format)), actions }),
    notes(dataset.warnings),
    h(
      "div",
      { class: "columns form-first" },
      form.element,
      h("div", { class: "stack wide" }, profile),
    ),
  ];
}

/**
 * The settings in which a job departs from its preset, so that the rest can still follow the preset.
 * @type {(jobId: string, signal: AbortSignal) => Promise<Map<string, any>>}
 */
async function choicesOf(jobId, signal) {
  const { spec } = await get(`/jobs/${jobId}`, { signal });
  const { dataset, target, preset, task, split, features } = spec;
  /** @type {(body: Json) => Promise<Json>} */
  const resolve = (body) =>
    post("/jobs", body, { query: { dry_run: true }, signal }).then(
      (resolved) => resolved.spec,
      () => ({}),
    );
  const settings = flatten(spec);
  const { ignore, types, image_shape } = features;
  const [bare, onItsRows, automatic] = await Promise.all([
    resolve({ dataset, target, preset }),
    resolve({ dataset, target, preset, task, split, features: { ignore, types, image_shape } }),
    resolve(nest([...settings].filter(([path]) => !WAY_PATHS.includes(path)))),
  ]);
  // The preset follows the task and the rows, so a setting may be its choice in only one of these.
  const paths = new Set(["target", "preset", ...differences([spec, bare, onItsRows])]);

  const isOwnWay = differences([spec, automatic]).some((path) => WAY_PATHS.includes(path));
  for (const path of WAY_PATHS) isOwnWay ? paths.add(path) : paths.delete(path);
  // With no validation rows, epochs that are given without early stopping are all run.
  if (spec.optimizer.epochs === onItsRows.optimizer?.epochs) paths.delete("optimizer.epochs");
  const choices = new Map([...settings].filter(([path]) => paths.has(path)));
  if (paths.has("optimizer.epochs") && spec.early_stopping) choices.set("early_stopping", true);
  return choices;
}
