// Draws a figure as the API describes it. A point that stands for a job is a link to it.

import { svg } from "../ui/dom.js";
import { figure } from "../ui/format.js";
import { link } from "../ui/links.js";
import { frame, key, legend, paint, text } from "./frame.js";
/** @import { Figure, Point, Series } from "../api/types.js" */
/** @import { Scale } from "./frame.js" */

/** @type {Record<string, number>} */
const RADII = { dots: 4.5, joined_dots: 4, rings: 9, specks: 2.5 };
const JOINED = ["line", "dashes", "joined_dots"];

/** @type {(plot: Figure, height?: number) => Element[]} */
export function figureChart(plot, height) {
  const picture = frame({ ...plot, height }, (x, y) => {
    const [bottom, top] = [y(plot.y.range[0]), y(plot.y.range[1])];
    const zones = plot.zones.map(({ name, role, from, to }) => {
      const width = x(to) - x(from);
      return svg(
        "g",
        { class: "zone", style: paint(role) },
        svg("rect", { x: x(from), y: top, width, height: bottom - top }),
        width > 60 && text(name, x(from) + width / 2, top - 7),
      );
    });
    return [zones, plot.series.map((series) => drawSeries(series, x, y))];
  });
  return [picture, legend(plot.series.map(({ name, role, mark }) => key(name, role, mark)))];
}

/** @type {(series: Series, x: Scale, y: Scale) => Element} */
function drawSeries(series, x, y) {
  const { role, mark, points } = series;
  const line = points.map((point) => `${x(point.x)},${y(point.y)}`).join(" ");
  return svg(
    "g",
    { class: `series ${mark}`, style: paint(role) },
    JOINED.includes(mark) && svg("polyline", { points: line }),
    points.map((point) => drawPoint(series, point, x, y)),
  );
}

/** @type {(series: Series, point: Point, x: Scale, y: Scale) => Element | false} */
function drawPoint({ name, mark }, point, x, y) {
  const [cx, cy, { interval }] = [x(point.x), y(point.y), point];
  const r = RADII[mark] ?? (interval && 4);
  if (!r) return false;
  const bar = () => {
    const width = Math.min(90, 0.6 * (x(2) - x(1)));
    const height = Math.abs(cy - y(0));
    return svg("rect", { x: cx - width / 2, y: Math.min(cy, y(0)), width, height, rx: 3 });
  };
  const [low, high] = (interval ?? []).map(y);
  const range = interval ? ` (${interval.map(figure).join(" to ")})` : "";
  const place = point.label ? `${point.label} · ${name}:` : `${figure(point.x)},`;
  const shapes = [
    svg("title", {}, `${place} ${figure(point.y)}${range}`),
    mark === "bars" && bar(),
    interval && svg("path", { d: `M${cx - 5} ${low}h10m-5 0V${high}m-5 0h10` }),
    svg("circle", { cx, cy, r }),
  ];
  // The table below has the same links, so the keyboard need not stop at each point.
  const href = point.job_id && link(`/jobs/${point.job_id}`);
  return href ? svg("a", { href, tabindex: -1 }, shapes) : svg("g", {}, shapes);
}
