// Lines over epochs, on a canvas, so that their length hardly matters. Dragging zooms in.

import { h, swap } from "../ui/dom.js";
import { brief, count } from "../ui/format.js";
import { colour } from "../ui/theme.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { key, paintName } from "./frame.js";
import { LOG_WARP, linearWarp, padded } from "./scales.js";

/**
 * @typedef {object} Line
 * @property {string} name
 * @property {string | number} colour
 * @property {(number | null)[]} values From epoch 1.
 * @property {boolean} [dashed]
 * @property {boolean} [faint]
 * @property {number | null} [ringed] An epoch.
 */
/**
 * @typedef {object} Drawing
 * @property {string} title
 * @property {Line[]} lines
 * @property {boolean} log
 * @property {(value: number | null | undefined) => string} format
 * @property {number | null} [reference]
 * @property {number | null} [bestEpoch]
 */

const FONT = "system-ui, sans-serif";

/** @type {(most: number, value: number | null) => number} */
const larger = (most, value) => Math.max(most, Math.abs(value ?? 0));

export class LineChart {
  #box = h("div", { class: "plot lines", role: "img" });
  #legend = h("div", { class: "legend" });
  #epoch = h("span", { class: "reading" });
  /** @type {HTMLElement[]} */
  #readings = [];
  /** @type {uPlot | undefined} */
  #plot;
  /** @type {Drawing} */
  #drawing = { title: "", lines: [], log: false, format: String };
  /** What the plot was made for. Any other change only needs new data. */
  #layout = "";
  #warp = LOG_WARP;
  elements = [this.#box, this.#legend];

  /** @param {AbortSignal} signal */
  constructor(signal) {
    const resized = new ResizeObserver(() => this.#plot?.setSize(this.#size()));
    resized.observe(this.#box);
    addEventListener("themechange", () => ((this.#layout = ""), this.draw(this.#drawing)), {
      signal,
    });
    signal.addEventListener("abort", () => {
      resized.disconnect();
      // The view stays on screen until the next is ready.
      setTimeout(() => this.#plot?.destroy(), 1000);
    });
  }

  /** @param {Drawing} drawing */
  draw(drawing) {
    this.#drawing = drawing;
    const { title, lines, log } = drawing;
    const length = Math.max(2, ...lines.map((line) => line.values.length));
    const epochs = Array.from({ length }, (_, index) => index + 1);
    const largest = lines.flatMap(({ values }) => values).reduce(larger, drawing.reference ?? 0);
    const { height } = (this.#warp = log ? LOG_WARP : linearWarp(largest));
    const columns = lines.map(({ values }) => epochs.map((epoch) => height(values[epoch - 1])));

    const layout = JSON.stringify([title, log, lines.map((line) => line.name)]);
    if (this.#plot && layout === this.#layout) {
      const { min = 1, max = 0 } = this.#plot.scales.x ?? {};
      const isZoomed = min > 1 || max < this.#plot.data[0].length;
      this.#plot.setData([epochs, ...columns], !isZoomed);
      // This also fits the heights to what is in view.
      if (isZoomed) this.#plot.setScale("x", { min, max });
    } else {
      this.#layout = layout;
      this.#box.ariaLabel = title;
      this.#plot?.destroy();
      this.#drawLegend();
      this.#plot = new uPlot(this.#options(), [epochs, ...columns], this.#box);
    }
    this.#read();
  }

  #size() {
    // It has no size while it is hidden.
    const { clientWidth, clientHeight } = this.#box;
    return { width: clientWidth || 300, height: clientHeight || 300 };
  }

  /** @returns {uPlot.Options} */
  #options() {
    const { lines } = this.#drawing;
    const [muted, grid, best, surface] = ["muted", "line", "best", "surface"].map(colour);
    const axis = { stroke: muted, font: `12px ${FONT}`, ticks: { show: false }, gap: 8 };
    /** @type {uPlot.Range.Function} */
    const range = (_, least, most) => {
      if (least == null) return [0, 1];
      const reference = this.#warp.height(this.#drawing.reference) ?? least;
      return padded(Math.min(least, reference), Math.max(most, reference));
    };
    return {
      ...this.#size(),
      padding: [12, 14, 0, 0],
      legend: { show: false },
      cursor: { y: false },
      scales: { x: { time: false }, y: { range } },
      axes: [
        {
          ...axis,
          label: "Epoch",
          labelFont: axis.font,
          labelSize: 16,
          size: 28,
          space: 64,
          grid: { show: false },
          incrs: [1, 10, 100, 1e3, 1e4, 1e5].flatMap((power) => [power, 2 * power, 5 * power]),
        },
        {
          ...axis,
          grid: { stroke: grid, width: 1 },
          splits: (_, __, low, high) => this.#warp.ticks(low, high),
          values: (_, ticks) => ticks.map((tick) => brief(this.#warp.value(tick))),
          size: (_, labels) => 18 + 7 * Math.max(3, ...(labels ?? []).map((text) => text.length)),
        },
      ],
      series: [
        {},
        ...lines.map((line) => ({
          stroke: colour(paintName(line.colour)),
          width: line.faint || line.dashed ? 1.5 : 2,
          pxAlign: 0,
          alpha: line.faint ? 0.5 : 1,
          dash: line.dashed ? [5 * devicePixelRatio, 4 * devicePixelRatio] : undefined,
          points: { space: 24, size: 5, fill: colour(paintName(line.colour)) },
        })),
      ],
      hooks: {
        draw: [(plot) => this.#drawMarks(plot, { muted, best, surface })],
        setCursor: [() => this.#read()],
      },
    };
  }

  /**
   * The reference, the best epoch, and each line's ring.
   * @type {(plot: uPlot, colours: Record<"muted" | "best" | "surface", string>) => void}
   */
  #drawMarks(plot, { muted, best, surface }) {
    const { lines, reference, bestEpoch, format } = this.#drawing;
    const [{ ctx, bbox }, px] = [plot, devicePixelRatio];
    const [right, bottom] = [bbox.left + bbox.width, bbox.top + bbox.height];
    /** @type {(strokeStyle: string, from: [number, number], to: [number, number]) => void} */
    const rule = (strokeStyle, from, to) => {
      Object.assign(ctx, { strokeStyle, fillStyle: strokeStyle, lineWidth: px });
      ctx.setLineDash([4 * px, 4 * px]);
      ctx.stroke(new Path2D(`M${from} L${to}`));
      ctx.setLineDash([]);
    };
    /**
     * With a halo, so that it can be read across a curve.
     * @type {(text: string, textAlign: string, x: number, y: number) => void}
     */
    const label = (text, textAlign, x, y) => {
      Object.assign(ctx, { textAlign, strokeStyle: surface, lineWidth: 4 * px });
      ctx.strokeText(text, x, y);
      ctx.fillText(text, x, y);
    };
    ctx.save();
    Object.assign(ctx, { font: `${12 * px}px ${FONT}`, textBaseline: "middle", lineJoin: "round" });
    const level = plot.valToPos(this.#warp.height(reference) ?? NaN, "y", true);
    if (level >= bbox.top && level <= bottom) {
      rule(muted, [bbox.left, level], [right, level]);
      // Below, since the validation loss runs just above it.
      label(`Reference ${format(reference)}`, "right", right, level + 10 * px);
    }
    const x = bestEpoch ? plot.valToPos(bestEpoch, "x", true) : NaN;
    if (bestEpoch && x >= bbox.left - 1 && x <= right + 1) {
      rule(best, [x, bbox.top], [x, bottom]);
      const [align, offset] = x > right - 130 * px ? ["right", -6] : ["left", 6];
      label(`Best epoch ${count(bestEpoch)}`, align, x + offset * px, bbox.top + 8 * px);
    }
    ctx.lineWidth = 2 * px;
    lines.forEach(({ ringed, colour: name }, index) => {
      const value =
        ringed && plot.series[index + 1]?.show ? plot.data[index + 1]?.[ringed - 1] : null;
      const at = plot.valToPos(ringed ?? 0, "x", true);
      if (value == null || at < bbox.left - 1 || at > right + 1) return;
      ctx.strokeStyle = colour(paintName(name));
      ctx.beginPath();
      ctx.arc(at, plot.valToPos(value, "y", true), 5 * px, 0, 2 * Math.PI);
      ctx.stroke();
    });
    ctx.restore();
  }

  #drawLegend() {
    this.#readings = this.#drawing.lines.map(() => h("b", { class: "reading" }));
    const buttons = this.#drawing.lines.map((line, index) => {
      const mark = `${line.dashed ? "dashes" : "line"} ${line.faint ? "faint" : ""}`;
      const content = [key(line.name, line.colour, mark), this.#readings[index]];
      const button = h("button", { class: "quiet", "aria-pressed": "true" }, content);
      button.addEventListener("click", () => {
        const show = button.ariaPressed !== "true";
        button.ariaPressed = `${show}`;
        this.#plot?.setSeries(index + 1, { show });
      });
      return button;
    });
    swap(this.#legend, this.#epoch, buttons);
  }

  /** Shows the values under the pointer, or else each line's last. */
  #read() {
    const [{ lines, format }, index] = [this.#drawing, this.#plot?.cursor.idx];
    this.#epoch.textContent = index == null ? "Last epoch" : `Epoch ${count(index + 1)}`;
    this.#readings.forEach((reading, at) => {
      reading.textContent = format(lines[at]?.values.at(index ?? -1));
    });
  }
}
