// What a model of two features predicts all over their plane, under the rows that it has seen.

import { post } from "../api/client.js";
import { h, svg } from "../ui/dom.js";
import { figure } from "../ui/format.js";
import { colour } from "../ui/theme.js";
import { PALETTE_SIZE, frame, key, legend, paint, paintName } from "./frame.js";
import { linearAxis } from "./scales.js";
/** @import { Axis, Fit, Predictions, Sample } from "../api/types.js" */

/** Predictions along each side. The browser smooths between them. */
const CELLS = 128;

/** @param {Fit} fit */
export const hasPlane = (fit) =>
  fit.train_sample.plane.length === 2 && fit.classes.length <= PALETTE_SIZE;

/** @type {(jobId: string, fit: Fit, signal: AbortSignal) => Promise<Element[]>} */
export async function boundaryChart(jobId, fit, signal) {
  const [train, validation] = [placed(fit.train_sample), placed(fit.validation_sample)];
  const seen = [...train, ...validation];
  const [xName = "", yName = ""] = fit.features;
  const x = linearAxis(
    xName,
    seen.map((row) => row.x),
  );
  const y = linearAxis(
    yName,
    seen.map((row) => row.y),
  );
  const rows = Array.from({ length: CELLS ** 2 }, (_, cell) => ({
    [xName]: middle(x, cell % CELLS),
    [yName]: middle(y, CELLS - 1 - Math.floor(cell / CELLS)),
  }));
  /** @type {Predictions} */
  const { predictions, probabilities } = await post(`/jobs/${jobId}/predict`, { rows }, { signal });

  // A number is shown by its side of the targets' middle, and by how far it is from there.
  const targets = seen.map((row) => row.actual).sort((a, b) => a - b);
  const [least, most] = [0.05, 0.95].map((share) => targets[Math.floor(share * targets.length)]);
  /** @type {(value: number) => [hue: number, strength: number]} */
  const shade = (value) => {
    const offset = (2 * (value - least)) / (most - least || 1) - 1;
    return [offset < 0 ? 0 : 1, Math.min(1, Math.abs(offset))];
  };
  const href = picture(probabilities?.map(likeliest) ?? predictions.map(Number).map(shade));

  const plot = frame({ title: "Predictions over the two features", x, y }, (across, up) => {
    const [left, top] = [across(x.range[0]), up(y.range[1])];
    const size = { width: across(x.range[1]) - left, height: up(y.range[0]) - top };
    /** @type {(rows: typeof seen, look: string) => Element[]} */
    const dots = (rows, look) =>
      rows.map((row) => {
        const style = paint(probabilities ? row.actual : shade(row.actual)[0]);
        return svg("circle", { class: look, cx: across(row.x), cy: up(row.y), r: 2.75, style });
      });
    const ground = svg("image", { href, x: left, y: top, ...size, preserveAspectRatio: "none" });
    return [ground, dots(train, "filled"), dots(validation, "hollow")];
  });
  const names = probabilities
    ? fit.classes
    : [`${figure(least)} or less`, `${figure(most)} or more`];
  const sides = [key("Training", "aside", "dots"), key("Validation", "aside", "rings")];
  return [plot, legend([...names.map((name, hue) => key(name, hue, "bars")), ...sides])];
}

/** The rows that have both values. @param {Sample} sample */
function placed({ actual, plane: [xs = [], ys = []] }) {
  return actual.flatMap((value, row) => {
    const [x, y] = [xs[row], ys[row]];
    return x == null || y == null ? [] : [{ x, y, actual: value }];
  });
}

/** @type {(axis: Axis, cell: number) => number} */
const middle = ({ range: [low, high] }, cell) => low + ((cell + 0.5) / CELLS) * (high - low);

/** The class, and its lead over the next. @type {(shares: number[]) => [number, number]} */
function likeliest(shares) {
  const [first = 0, second = 0] = shares.toSorted((a, b) => b - a);
  return [shares.indexOf(first), Math.sqrt(first - second)];
}

/** It is translucent, and so suits either theme. @param {[hue: number, strength: number][]} cells */
function picture(cells) {
  const canvas = h("canvas", { width: CELLS, height: CELLS });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const palette = Array.from({ length: PALETTE_SIZE }, (_, hue) => colour(paintName(hue)));
  cells.forEach(([hue, strength], cell) => {
    context.fillStyle = palette[hue] ?? "";
    context.globalAlpha = 0.02 + 0.22 * strength;
    context.fillRect(cell % CELLS, Math.floor(cell / CELLS), 1, 1);
  });
  return canvas.toDataURL();
}
