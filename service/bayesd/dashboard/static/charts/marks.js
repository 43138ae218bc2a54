// What is drawn in a chart. A mark is a function from the two scales to elements. Points are
// `[x, y]` in the data's units, and those that are not finite are left out.

import { svg } from "../dom.js";

const PALETTE = ["#3b82d9", "#e8833a", "#2aa57b", "#d9589a", "#9270dc", "#bfa01c", "#2fa9c0"];

/** Mid tones, which show on a light page and on a dark one. */
export const colour = (index) =>
  PALETTE[index] ?? `hsl(${Math.round(index * 137.5) % 360} 48% 56%)`;

const isDrawable = (point) => point.every(Number.isFinite);

function trace(points, { x, y }) {
  const step = (point, i) => {
    const pen = i && isDrawable(points[i - 1]) ? "L" : "M";
    return isDrawable(point) ? `${pen}${x(point[0])},${y(point[1])}` : "";
  };
  return points.map(step).join("");
}

export const line = (look, points, color) => (scales) =>
  svg("path", { class: look, d: trace(points, scales), color });

/** Between `[x, lower, upper]`. */
export function band(look, spans, color) {
  const known = spans.filter(isDrawable);
  const lower = known.map(([x, low]) => [x, low]).reverse();
  return line(look, [...known.map(([x, , high]) => [x, high]), ...lower], color);
}

/** A point's third value is its radius. */
export const dots =
  (look, points, color) =>
  ({ x, y }) =>
    svg(
      "g",
      { class: look, color },
      points
        .filter(isDrawable)
        .map(([at, value, r = 3]) => svg("circle", { cx: x(at), cy: y(value), r })),
    );

/** Fills the plot with a grid of `{color, opacity}`, given from the top left, and smooths it. */
export function shading(cells, columns) {
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [columns, cells.length / columns];
  const pen = canvas.getContext("2d");
  cells.forEach(({ color, opacity }, i) => {
    [pen.fillStyle, pen.globalAlpha] = [color, opacity];
    pen.fillRect(i % columns, Math.floor(i / columns), 1, 1);
  });
  const href = canvas.toDataURL();
  return ({ width, height }) => svg("image", { href, width, height, preserveAspectRatio: "none" });
}
