// The kinds of study: the question that each answers, what it can be told, and what it found.

import { spokenLoss, studyLoss } from "../api/loss.js";
import { count, figure, inSentence, percent, setting, words } from "../ui/format.js";
/** @import { Json } from "../api/types.js" */

/**
 * @typedef {object} Kind
 * @property {string} question
 * @property {[name: string, label: string, usual?: string, isList?: boolean][]} options
 *   `usual` is for a default that is no one value.
 * @property {(result: Json, spec: Json) => string | null} answer
 * @property {string} [members] The field of the result that lists its jobs.
 * @property {(spec: Json) => [title: string, cell: (member: Json, index: number) => string][]} [columns]
 *   What tells those jobs apart.
 */

/** @param {string} path */
const settingName = (path) => (path === "regularization.lambda" ? "λ" : path);

/**
 * How a sentence names the loss of a study that has `scores`, and reads it from any of its scores.
 * @type {(result: Json, spec: Json, scores: Json) => [name: string, of: (scores?: Json) => string]}
 */
function spoken(result, spec, scores) {
  const metric = spokenLoss(studyLoss(spec, result), scores);
  return [inSentence(metric), (scores) => figure(scores?.[metric])];
}

/**
 * The root of a regression's loss, which under a log target is not in the target's units.
 * @param {Json} spec
 */
const rootName = ({ job }) => (job.target_transform === "log" ? "RMSE of the logarithm" : "RMSE");

/** @type {Record<string, Kind>} */
export const KINDS = {
  sweep: {
    question: "Which λ, or other setting, is best?",
    options: [
      ["parameter", "Setting"],
      ["values", "Values", "A grid, for λ", true],
    ],
    answer(result, spec) {
      if (!result.best) return null;
      const { value, validation } = result.best;
      const [loss, of] = spoken(result, spec, validation);
      return `The best ${settingName(spec.parameter)} is ${setting(value)}, with a validation ${loss} of ${of(validation)}.`;
    },
    members: "points",
    columns: ({ parameter }) => [[settingName(parameter), ({ value }) => setting(value)]],
  },
  size_curve: {
    question: "Would more rows help?",
    options: [["fractions", "Shares of the training rows", "A range, up to 1", true]],
    answer(result, spec) {
      const { points, forecast } = result;
      if (!forecast) return null;
      const now = points.findLast((/** @type {Json} */ point) => point.validation);
      const metric = studyLoss(spec, result);
      const isSquared = spokenLoss(metric, now.validation) === "rmse";
      /** @param {number} loss */
      const shown = (loss) => figure(isSquared ? Math.sqrt(loss) : loss);
      const ahead = forecast.map(
        (/** @type {Json} */ { factor, loss, interval }) =>
          `${shown(loss)} (${interval.map(shown).join(" to ")}) with ${factor}× the rows`,
      );
      const name = isSquared ? rootName(spec) : inSentence(metric);
      return `Validation ${name} is ${shown(now.validation[metric])} with ${count(now.rows, "row")}. Expect ${ahead.join(", and ")}.`;
    },
    members: "points",
    columns: () => [
      ["Share", ({ fraction }) => percent(fraction)],
      ["Rows", ({ rows }) => setting(rows)],
    ],
  },
  cross_validation: {
    question: "How much does the score depend on the split?",
    options: [["folds", "Folds"]],
    answer(result, spec) {
      if (!result.mean) return null;
      const [loss, of] = spoken(result, spec, result.mean);
      return `Validation ${loss} is ${of(result.mean)} ± ${of(result.deviation)} over the folds.`;
    },
    members: "folds",
    columns: () => [["Fold", (_, index) => `Fold ${index + 1}`]],
  },
  bias_variance: {
    question: "How much of the loss is the luck of the rows?",
    options: [["rounds", "Refits"]],
    answer({ metric, rounds, loss, bias, variance }, spec) {
      if (!loss) return null;
      const over = `Over ${count(rounds, "refit")}`;
      if (metric !== "squared_error") {
        return `${over}, the ${inSentence(metric)} of ${figure(loss.value)} is ${figure(bias.value)} bias and noise, and ${figure(variance.value)} variance.`;
      }
      // Roots do not add up, so the parts are given as shares.
      const share = (/** @type {Json} */ { value }) => percent(value && value / loss.value);
      return `${over}, the ${rootName(spec)} is ${figure(Math.sqrt(loss.value))}. Of its square, ${share(bias)} is bias and noise, and ${share(variance)} variance.`;
    },
  },
  search: {
    question: "Which settings are best together?",
    options: [
      ["trials", "Trials"],
      ["time_limit_s", "Time limit in seconds", "None"],
    ],
    answer(result, spec) {
      const { best, trials } = result;
      if (!best) return null;
      const [loss, of] = spoken(result, spec, best.validation);
      return `The best of ${count(trials.length, "trial")} has a validation ${loss} of ${of(best.validation)}.`;
    },
    members: "trials",
    columns: ({ space }) => [
      ["Trial", (_, index) => `Trial ${index + 1}`],
      ...Object.keys(space).map(
        /** @returns {[string, (trial: Json) => string]} */
        (path) => [words(path.replace(/.*\./, "")), ({ parameters }) => setting(parameters[path])],
      ),
    ],
  },
  improve: {
    question: "What comes of following the remedies?",
    options: [["time_limit_s", "Time limit in seconds", "None"]],
    answer(result, spec) {
      const { best, steps } = result;
      if (!best) return null;
      const [loss, of] = spoken(result, spec, best.validation);
      return best.action
        ? `The remedies took the validation ${loss} from ${of(steps[0].validation)} to ${of(best.validation)}.`
        : `No remedy did better than the job as given, with a validation ${loss} of ${of(best.validation)}.`;
    },
    members: "steps",
    columns: () => [
      ["Remedy", ({ action }) => words(action ?? "as_given")],
      ["Kept", ({ kept }) => (kept ? "Kept" : "")],
    ],
  },
};
