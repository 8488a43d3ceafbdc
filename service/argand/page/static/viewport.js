// This module chooses which part of a map is on screen. Both axes have one scale, so that distances stay true.

import { multiples, roundStep } from "./axes.js";

const MARGIN_PX = 34;

/** Return the box to show. The last one is kept while it still suits, so that the picture does not jitter. */
export function boxAround(points, limit, last) {
  if (!points.length) return wholeGrid(limit);
  const [res, ims] = [points.map(({ re }) => re), points.map(({ im }) => im)];
  const [left, right, bottom, top] = [Math.min(...res), Math.max(...res), Math.min(...ims), Math.max(...ims)];
  const pad = Math.max(right - left, top - bottom, limit / 5) * 0.07;
  const box = { left: left - pad, right: right + pad, bottom: bottom - pad, top: top + pad };
  const holds = last && last.left <= left && last.right >= right && last.bottom <= bottom && last.top >= top;
  return holds && span(last) < 1.4 * span(box) ? last : box;
}

export const wholeGrid = (limit) => ({ left: -limit, right: limit, bottom: -limit, top: limit });

const span = ({ left, right, bottom, top }) => Math.max(right - left, top - bottom);

/** Return the transform from a box on the map to a canvas, with the ticks of both axes. */
export function viewportOf({ left, right, bottom, top }, width, height) {
  const scale = Math.min((width - 2 * MARGIN_PX) / (right - left), (height - 2 * MARGIN_PX) / (top - bottom));
  const [re, im] = [(left + right) / 2, (bottom + top) / 2];
  return {
    width,
    height,
    scale,
    x: (value) => width / 2 + (value - re) * scale,
    y: (value) => height / 2 - (value - im) * scale,
    res: ticks(re, width, scale),
    ims: ticks(im, height, scale),
  };
}

/** Return round values, at least 56 pixels apart, across `pixels` around `middle`. */
function ticks(middle, pixels, scale) {
  return multiples(roundStep(56 / scale), middle - pixels / 2 / scale, middle + pixels / 2 / scale);
}
