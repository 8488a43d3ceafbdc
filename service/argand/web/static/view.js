// Which part of the plane is on screen. Both axes have one scale, so that distances stay true.

const MARGIN_PX = 34;

/** The box to show. The last one is kept while it still suits, so that the picture does not jitter. */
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

export function viewOf({ left, right, bottom, top }, width, height) {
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

/** Round values, at least 56 pixels apart, across `pixels` around `middle`. */
function ticks(middle, pixels, scale) {
  const least = 56 / scale;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const [first, last] = [-1, 1].map((side) => (middle + (side * pixels) / 2 / scale) / step);
  const values = [];
  for (let n = Math.ceil(first); n <= last; n++) values.push(Number((n * step).toPrecision(12)));
  return values;
}
