// The card of learning curves, with its choice of score and scale.

import { h, swap, whenChanged } from "../ui/dom.js";
import { score, words } from "../ui/format.js";
import { remember } from "../ui/links.js";
import { card, empty } from "../ui/parts.js";
import { LineChart } from "./lines.js";
/** @import { Trace } from "../api/follow.js" */
/** @import { Place } from "../ui/links.js" */
/** @import { Drawing } from "./lines.js" */

/**
 * @param {Place} place
 * @param {Trace[]} traces
 * @param {string} usual The score to show until another is chosen.
 * @param {(metric: string) => Pick<Drawing, "lines" | "reference" | "bestEpoch">} choose
 */
export function curvesCard({ query, signal }, traces, usual, choose) {
  const chart = new LineChart(signal);
  const metrics = h("select", { "aria-label": "Score" });
  const log = h("input", { type: "checkbox", checked: query.has("log") });
  const [plot, nothing] = [h("div", { class: "stack growing" }, chart.elements), h("div")];
  const showMetrics = whenChanged(metrics);
  let wanted = query.get("metric");

  function draw() {
    const known = new Set(traces.flatMap(({ curves }) => Object.keys(curves.train ?? {})));
    const names = [usual, ...[...known].filter((name) => name !== usual).sort()];
    showMetrics(names, () => names.map((value) => h("option", { value }, words(value))));
    const metric = (metrics.value = wanted && known.has(wanted) ? wanted : usual);

    const { lines, ...marks } = choose(metric);
    const drawn = lines.filter((line) => line.values.length > 0);
    plot.hidden = drawn.length === 0;
    nothing.hidden = !plot.hidden;
    const isOver = traces.every(({ job }) => job.finished_at);
    swap(nothing, empty(isOver ? "No epoch was finished." : "Waiting for the first epoch…"));
    const title = `${words(metric)} by epoch`;
    chart.draw({
      title,
      lines: drawn,
      log: log.checked,
      format: (v) => score(metric, v),
      ...marks,
    });
  }

  metrics.addEventListener(
    "change",
    () => (remember({ metric: (wanted = metrics.value) }), draw()),
  );
  log.addEventListener("change", () => (remember({ log: log.checked || null }), draw()));
  const tools = [h("label", { class: "check" }, log, "Log scale"), metrics];
  draw();
  return { element: card("Learning curves", tools, plot, nothing), draw };
}
