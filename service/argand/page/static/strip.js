// A strip shows a machine's modes along the time axis. Where it had several within a column, each gets its share.

import { shade } from "./chart.js";
import { svg } from "./dom.js";
import { inkOf } from "./marks.js";
import { markOf, modeName } from "./modes.js";

const [COLUMN_PX, HEIGHT, INCIDENT_HEIGHT] = [3, 16, 5];

export function strip(modes, scale, spans) {
  const blocks = [];
  columnsOf(modes, scale).forEach((column, number) => {
    const total = [...column.values()].reduce((sum, { weight }) => sum + weight, 0);
    let y = 0;
    for (const [name, { map, mode, weight }] of [...column].sort()) {
      const [height, last] = [(HEIGHT * weight) / total, blocks.at(-1)];
      const isSame = last?.name === name && last.end === number && last.height === height && column.size === 1;
      if (isSame) last.end += 1;
      else blocks.push({ name, map, mode, start: number, end: number + 1, y, height });
      y += height;
    }
  });
  const rectangles = blocks.map(({ map, mode, start, end, y, height }) => {
    const place = { x: scale.left + start * COLUMN_PX, y, width: (end - start) * COLUMN_PX, height };
    return svg("rect", { class: `mode ${inkOf(markOf(map, mode))}`, ...place }, svg("title", {}, modeName(map, mode)));
  });
  const marks = spans.map((span) => shade(span, scale, HEIGHT + 1, INCIDENT_HEIGHT));
  return svg(
    "svg",
    { class: "strip", height: HEIGHT + 1 + INCIDENT_HEIGHT, role: "img", "aria-label": "Modes over time" },
    rectangles,
    marks,
  );
}

/**
 * Return the weight of each mode in each column. A row's time in its mode counts from the reading before it, so it may
 * begin before the row does.
 */
function columnsOf(modes, scale) {
  const [columns, most] = [[], Math.floor((scale.right - scale.left) / COLUMN_PX) - 1];
  const columnAt = (ms) => Math.min(Math.floor((scale.x(ms) - scale.left) / COLUMN_PX), most);
  for (const [first, last, map, mode, ms] of modes) {
    const [start, end, name] = [columnAt(Math.min(first, last - ms)), columnAt(last), `${map} ${mode}`];
    const length = Math.max(scale.x(last) - scale.x(Math.min(first, last - ms)), 1e-9);
    for (let number = start; number <= end; number++) {
      const left = scale.left + number * COLUMN_PX;
      const inside = Math.min(left + COLUMN_PX, scale.x(last)) - Math.max(left, scale.x(last) - length);
      const column = (columns[number] ??= new Map());
      column.set(name, {
        map,
        mode,
        weight: (column.get(name)?.weight ?? 0) + (ms * Math.max(inside, 0)) / length + 1e-9,
      });
    }
  }
  return columns;
}
