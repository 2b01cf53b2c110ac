// Which loss jobs are compared by. `src/plot/loss.rs` is its twin in Rust.

/** @import { Job, Json } from "./types.js" */

/** @typedef {"loss" | "weighted_loss"} Loss */

/**
 * From each job's `class_weights`. Losses under different weights measure different things, so the
 * loss is weighted only if all jobs weigh the classes alike.
 * @type {(classWeights: unknown[]) => Loss}
 */
function lossUnder(classWeights) {
  const distinct = new Set(classWeights.map((weights) => JSON.stringify(weights)));
  return distinct.size === 1 && classWeights[0] != null ? "weighted_loss" : "loss";
}

/** @param {Job[]} jobs */
export const comparedLoss = (jobs) => lossUnder(jobs.map(({ spec }) => spec.class_weights));

/**
 * Only a sweep or a search can change its job's weights.
 * @type {(spec: Json, result: Json) => Loss}
 */
export function studyLoss({ job, parameter = "", space }, { points, trials }) {
  /** @param {string} path */
  const isWeights = (path) => path.split(".")[0] === "class_weights";
  if (isWeights(parameter)) return lossUnder(points.map((/** @type {Json} */ it) => it.value));
  const searched = Object.keys(space ?? {}).filter(isWeights);
  if (searched.length === 0) return lossUnder([job.class_weights]);
  /** @param {string} path */
  const under = (path) => lossUnder(trials.map((/** @type {Json} */ it) => it.parameters[path]));
  return searched.every((path) => under(path) === "weighted_loss") ? "weighted_loss" : "loss";
}

/**
 * The score that stands for the loss in a sentence: a regression's is its RMSE, which is in the
 * target's units.
 * @type {(loss: Loss, scores?: Json | null) => string}
 */
export const spokenLoss = (loss, scores) => (scores?.rmse == null ? loss : "rmse");
