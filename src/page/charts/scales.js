// Ranges and ticks for the plots whose values the page gathers itself.

import { brief } from "../ui/format.js";
/** @import { Axis, Interval } from "../api/types.js" */

const MAX_TICKS = 7;

/** With a margin, and never empty. @type {(least: number, most: number) => Interval} */
export function padded(least, most) {
  const size = Math.abs(most) || 1;
  const margin = 0.05 * (most - least > 1e-6 * size ? most - least : size);
  return [least - margin, most + margin];
}

/**
 * The multiples of 1, 2 or 5 times a power of ten.
 * @type {(low: number, high: number) => number[]}
 */
function evenTicks(low, high) {
  const least = (high - low) / MAX_TICKS;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((multiple) => multiple * power >= least) ?? 10);
  const ticks = Array.from({ length: MAX_TICKS + 1 }, (_, n) => (Math.ceil(low / step) + n) * step);
  return ticks.filter((at) => at <= high);
}

/** @type {(label: string, values: number[]) => Axis} */
export function linearAxis(label, values) {
  const range = values.length ? padded(Math.min(...values), Math.max(...values)) : padded(0, 1);
  const ticks = evenTicks(...range).map((at) => ({ at, label: brief(at) }));
  return { label, range, log: false, ticks };
}

/**
 * Takes values to heights of a moderate size, and back. uPlot leaves out its axis past 17 digits,
 * which a diverging loss soon has.
 * @typedef {object} Warp
 * @property {(value: number | null | undefined) => number | null} height
 * @property {(height: number) => number} value
 * @property {(low: number, high: number) => number[]} ticks Between two heights, as heights.
 */

/** @type {(largest: number) => Warp} */
export function linearWarp(largest) {
  const unit = 10 ** Math.floor(Math.log10(largest || 1));
  return {
    height: (value) => (value == null ? null : value / unit),
    value: (height) => height * unit,
    ticks: evenTicks,
  };
}

/** @type {Warp} */
export const LOG_WARP = {
  height: (value) => (value == null || value <= 0 ? null : Math.log10(value)),
  value: (height) => 10 ** height,
  ticks(low, high) {
    if (high - low > MAX_TICKS / 2) return evenTicks(low, high);
    if (high - low < 1) return evenTicks(10 ** low, 10 ** high).map(Math.log10);
    const powers = [0, 1, 2, 3, 4].map((decade) => Math.floor(low) + decade);
    const ticks = powers.flatMap((power) => [1, 2, 5].map((m) => power + Math.log10(m)));
    return ticks.filter((at) => at >= low && at <= high);
  },
};
