// Numbers, times and codes, as people write them.

const COUNT = new Intl.NumberFormat("en");
const SIGNIFICANT = new Intl.NumberFormat("en", {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const NONE = "–";

/** @type {Record<string, string>} */
const WORDS = {
  f1: "F1",
  mae: "MAE",
  rmse: "RMSE",
  r2: "R²",
  roc_auc: "ROC AUC",
  train: "Training",
  train_dev: "Train-dev",
  cross_validation: "Cross-validation",
  bias_variance: "Bias and variance",
};

/** `stop_early` as "Stop early". @param {string} code */
export const words = (code) =>
  WORDS[code] ?? capitalised(code.replaceAll("_", " ").replace("lambda", "λ"));

/** A score's name within a sentence. @param {string} metric */
export const inSentence = (metric) => WORDS[metric] ?? metric.replaceAll("_", " ");

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @type {(n: number, noun?: string) => string} */
export const count = (n, noun) =>
  COUNT.format(n) + (noun ? ` ${noun}${n === 1 ? "" : noun.endsWith("s") ? "es" : "s"}` : "");

/** To three significant digits, or to the unit. @param {number | null | undefined} value */
export function figure(value) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size < 1e-4 || size >= 1e9) return value.toExponential(2);
  return size < 1000 ? SIGNIFICANT.format(value) : COUNT.format(Math.round(value));
}

/** Without trailing zeros. @param {number} value */
export function brief(value, digits = 7) {
  const [rounded, size] = [Number(value.toPrecision(digits)), Math.abs(value)];
  return size !== 0 && (size < 1e-4 || size >= 1e7) ? rounded.toExponential() : `${rounded}`;
}

/** @param {number | null | undefined} share */
export const percent = (share) => (share == null ? NONE : `${(100 * share).toFixed(1)}%`);

/** @type {(metric: string, value: number | null | undefined) => string} */
export const score = (metric, value) => (metric === "accuracy" ? percent(value) : figure(value));

/** @param {unknown} value */
export function setting(value) {
  if (value == null) return NONE;
  if (typeof value === "number") return Number.isInteger(value) ? `${value}` : brief(value, 3);
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 90) return `${seconds.toFixed(seconds < 1 ? 2 : seconds < 10 ? 1 : 0)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** @param {string} time */
export const moment = (time) => MOMENT.format(new Date(time));
