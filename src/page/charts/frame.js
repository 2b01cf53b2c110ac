// The axes of an SVG plot, drawn at the width of its box so that text keeps its size.

import { h, svg, swap } from "../ui/dom.js";
/** @import { Axis } from "../api/types.js" */
/** @import { Child } from "../ui/dom.js" */

/** @typedef {(value: number) => number} Scale From a value to a pixel. */

const PIXELS_PER_CHAR = 7;

/**
 * @param {{title: string, x: Axis, y: Axis, height?: number}} plot
 * @param {(x: Scale, y: Scale) => Child} marks
 */
export function frame({ title, x, y, height = 340 }, marks) {
  const box = h("div", { class: "plot", style: { height: `${height}px` } });
  const draw = () => {
    const width = box.clientWidth;
    if (width === 0) return;
    const [left, right] = [36 + widest(y), width - 14];
    const [top, bottom] = [22, height - (x.label ? 44 : 26)];
    const [across, up] = [scale(x, left, right), scale(y, bottom, top)];
    const rows = y.ticks.map(({ at, label }) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: up(at), y2: up(at) }),
      text(label, left - 8, up(at) + 4, "end"),
    ]);
    let free = 0;
    const columns = x.ticks.map(({ at, label }) => {
      const half = (PIXELS_PER_CHAR * label.length) / 2;
      if (across(at) - half < free) return null;
      free = across(at) + half + 4;
      return text(label, across(at), bottom + 18);
    });
    const upright = text(y.label, -(top + bottom) / 2, 12);
    upright.setAttribute("transform", "rotate(-90)");
    const axes = [
      svg("line", { class: "edge", x1: left, x2: right, y1: bottom, y2: bottom }),
      [rows, columns, upright, text(x.label, (left + right) / 2, height - 6)],
    ];
    const picture = { width, height, role: "group", "aria-label": title };
    swap(box, svg("svg", picture, axes, marks(across, up)));
  };
  new ResizeObserver(draw).observe(box);
  return box;
}

/** @type {(content: string, x: number, y: number, anchor?: string) => SVGElement} */
export const text = (content, x, y, anchor = "middle") =>
  svg("text", { x, y, "text-anchor": anchor }, content);

/** @param {Axis} axis */
const widest = (axis) => PIXELS_PER_CHAR * Math.max(1, ...axis.ticks.map((t) => t.label.length));

/** @type {(axis: Axis, start: number, end: number) => Scale} */
function scale({ range: [low, high], log }, start, end) {
  const warp = log ? Math.log : Number;
  return (value) => start + ((warp(value) - warp(low)) / (warp(high) - warp(low))) * (end - start);
}

/** The colour of a role, or of a place in the palette. @param {string | number} name */
export const paint = (name) => ({ "--colour": `var(--${paintName(name)})` });

export const PALETTE_SIZE = 10;

/** @param {string | number} name */
export const paintName = (name) =>
  typeof name === "number" ? `hue-${name % PALETTE_SIZE}` : name.replace("_", "-");

/** An entry of a legend. @type {(name: string, colour: string | number, mark: string) => Child[]} */
export const key = (name, colour, mark) => [
  h("i", { class: `key ${mark}`, style: paint(colour) }),
  h("span", { class: "clipped", title: name }, name),
];

/** @param {Child[]} entries */
export const legend = (entries) =>
  h(
    "div",
    { class: "legend" },
    entries.map((entry) => h("span", {}, entry)),
  );
