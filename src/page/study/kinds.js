// The kinds of study: the question that each answers, what it can be told, and what it found.

import { count, figure, percent, setting, words } from "../ui/format.js";
/** @import { Json } from "../api/types.js" */

/**
 * @typedef {object} Kind
 * @property {string} question
 * @property {[name: string, label: string, usual: string, isList?: boolean][]} options
 * @property {(result: Json, spec: Json) => string | null} answer
 * @property {string} [members] The field of the result that lists its jobs.
 * @property {(spec: Json) => [title: string, cell: (member: Json, index: number) => string][]} [columns]
 *   What tells those jobs apart.
 */

/** @param {string} path */
const settingName = (path) => (path === "regularization.lambda" ? "λ" : path);

/** @param {[number, number]} interval */
const between = (interval) => interval.map(figure).join(" to ");

/** @type {Record<string, Kind>} */
export const KINDS = {
  sweep: {
    question: "Which λ, or other setting, is best?",
    options: [
      ["parameter", "Setting", "regularization.lambda"],
      ["values", "Values", "A grid, for λ", true],
    ],
    answer: ({ best }, { parameter }) =>
      best &&
      `The best ${settingName(parameter)} is ${setting(best.value)}, with a validation loss of ${figure(best.validation.loss)}.`,
    members: "points",
    columns: ({ parameter }) => [[settingName(parameter), ({ value }) => setting(value)]],
  },
  size_curve: {
    question: "Would more rows help?",
    options: [["fractions", "Shares of the training rows", "From 0.05 to 1", true]],
    answer({ points, forecast }) {
      if (!forecast) return null;
      const now = points.findLast((/** @type {Json} */ point) => point.validation);
      const ahead = forecast.map(
        (/** @type {Json} */ { factor, loss, interval }) =>
          `${figure(loss)} (${between(interval)}) with ${factor}× the rows`,
      );
      return `Validation loss is ${figure(now.validation.loss)} with ${count(now.rows, "row")}. Expect ${ahead.join(", and ")}.`;
    },
    members: "points",
    columns: () => [
      ["Share", ({ fraction }) => percent(fraction)],
      ["Rows", ({ rows }) => setting(rows)],
    ],
  },
  cross_validation: {
    question: "How much does the score depend on the split?",
    options: [["folds", "Folds", "5"]],
    answer: ({ mean, deviation }) =>
      mean &&
      `Validation loss is ${figure(mean.loss)} ± ${figure(deviation?.loss)} over the folds.`,
    members: "folds",
    columns: () => [["Fold", (_, index) => `Fold ${index + 1}`]],
  },
  bias_variance: {
    question: "How much of the loss is the luck of the rows?",
    options: [["rounds", "Refits", "30"]],
    answer: ({ metric, rounds, loss, bias, variance }) =>
      loss &&
      `Over ${count(rounds, "refit")}, the ${words(metric).toLowerCase()} of ${figure(loss.value)} is ${figure(bias.value)} bias and noise, and ${figure(variance.value)} variance.`,
  },
  search: {
    question: "Which settings are best together?",
    options: [
      ["trials", "Trials", "30"],
      ["time_limit_s", "Time limit in seconds", "None"],
    ],
    answer: ({ best, trials }) =>
      best &&
      `The best of ${count(trials.length, "trial")} has a validation loss of ${figure(best.validation.loss)}.`,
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
    answer: ({ best, steps }) =>
      best &&
      (best.action
        ? `The remedies took the validation loss from ${figure(steps[0].validation?.loss)} to ${figure(best.validation.loss)}.`
        : `No remedy did better than the job as given, at ${figure(best.validation.loss)}.`),
    members: "steps",
    columns: () => [
      ["Remedy", ({ action }) => words(action ?? "as_given")],
      ["Kept", ({ kept }) => (kept ? "Kept" : "")],
    ],
  },
};
