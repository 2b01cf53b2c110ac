// The diagnosis's losses on one axis, and the gaps between them. Each has a row, so none can collide.

import { h } from "../ui/dom.js";
import { count, figure, words } from "../ui/format.js";
import { badge, hint } from "../ui/parts.js";
import { paint } from "./frame.js";
import { linearAxis } from "./scales.js";
/** @import { Diagnosis, Gap, Losses } from "../api/types.js" */
/** @import { Child } from "../ui/dom.js" */

/** @type {[name: keyof Losses, colour: string, meaning: string][]} */
const LOSSES = [
  ["baseline", "aside", "Always guessing the same"],
  ["reference", "best", "The best thought achievable"],
  ["train", "train", "On the rows that it learned from"],
  ["train_dev", "train_dev", "On unseen rows like the training rows"],
  ["validation", "validation", "On the validation rows"],
];

/** @type {(diagnosis: Diagnosis, isRegression: boolean) => Child} */
export function lossChart(diagnosis, isRegression) {
  const { metric, cross_validation: folded } = diagnosis;
  // The verdict rests on the folds where there are any.
  const { losses, bias, variance } = folded ?? diagnosis;
  const axis = linearAxis("", [0, ...Object.values(losses).filter((loss) => loss != null)]);
  /** @param {number} value */
  const share = (value) => `${(100 * value) / axis.range[1]}%`;
  const guide = () =>
    losses.reference != null &&
    h("i", { class: "guide", style: { left: share(losses.reference) } });

  /** @type {(name: Child, meaning: string, mark: Child, value: number | null) => Child} */
  const row = (name, meaning, mark, value) =>
    h(
      "div",
      { title: meaning },
      h("dt", {}, name),
      h("dd", { class: "track" }, guide(), mark),
      h("dd", { class: "numeric" }, figure(value)),
    );
  const points = LOSSES.map(([name, colour, meaning]) => {
    const value = losses[name];
    if (value == null) return null;
    const dot = h("i", { class: "dot", style: { left: share(value), ...paint(colour) } });
    return row(words(name), meaning, dot, value);
  });

  /** @type {(name: string, meaning: string, gap: Gap, from: number | null, colour: string) => Child} */
  const span = (name, meaning, { level, value, interval }, from, colour) => {
    const style = { left: share(from ?? 0), width: share(value ?? 0), ...paint(colour) };
    const doubt = interval ? `. 90% interval: ${interval.map(figure).join(" to ")}` : "";
    const bar = (value ?? 0) > 0 && h("i", { class: "span", style });
    return row([name, badge(level)], meaning + doubt, bar, value);
  };
  const ticks = axis.ticks
    .filter((_, index, all) => all.length <= 4 || index % 2 === 0)
    .map(({ at, label }) => h("span", { style: { left: share(at) } }, label));
  // The sentences beside it give the square roots of these.
  const unit = isRegression ? "Squared error" : words(metric);
  const chart = h(
    "dl",
    { class: "losses" },
    points,
    span("Bias", "From the reference up to training", bias, losses.reference, "underfit"),
    span("Variance", "From training up to unseen rows", variance, losses.train, "overfit"),
    h("div", { class: "scale" }, h("dt", {}, unit), h("dd", { class: "ticks" }, ticks)),
  );
  const source =
    folded &&
    `Cross-validated on ${count(folded.rows, "row")} in ${count(folded.folds, "fold")}, since the validation rows are few.`;
  return [chart, source && hint(source)];
}
