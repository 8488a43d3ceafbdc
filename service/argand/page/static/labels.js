// This module finds room for labels on a map, clear of the readings and of each other.

export const LABEL_HEIGHT = 20;
const [LEFT_AXIS, BOTTOM_AXIS] = [48, 20]; // These margins are in pixels.
const SIDES = [
  { across: 0, down: -1 },
  { across: 0, down: 1 },
  { across: 1, down: 0 },
  { across: -1, down: 0 },
  { across: 1, down: -1 },
  { across: -1, down: -1 },
  { across: 1, down: 1 },
  { across: -1, down: 1 },
];
const OFFSETS = [24, 44].flatMap((gap) => SIDES.map((side) => ({ gap, ...side })));
const HYSTERESIS = 4; // A label moves only if that uncovers more readings than this.

let lastOffsets = new Map();

/** Return a function that places one label, and returns its top left corner, or undefined if there is no room. */
export function placer(view, spots) {
  const before = lastOffsets;
  const taken = [];
  lastOffsets = new Map();
  const isFree = (box) => fits(box, view) && !taken.some((other) => overlap(box, other));

  return (id, x, y, width) => {
    const withCost = (box) => {
      const covered = spots.filter((spot) => covers(box, spot)).length;
      return { ...box, cost: covered - (before.get(id) === box.offset ? HYSTERESIS : 0) };
    };
    const boxes = OFFSETS.map((offset) => boxAt(x, y, width, offset)).filter(isFree);
    const [best] = boxes.map(withCost).sort((a, b) => a.cost - b.cost);
    if (!best) return undefined;
    taken.push(best);
    lastOffsets.set(id, best.offset);
    return [best.left, best.top];
  };
}

function boxAt(x, y, width, offset) {
  const left = x - width / 2 + offset.across * (offset.gap + width / 2);
  const top = y - LABEL_HEIGHT / 2 + offset.down * (offset.gap + LABEL_HEIGHT / 2);
  return { left, right: left + width, top, bottom: top + LABEL_HEIGHT, offset };
}

const fits = ({ left, right, top, bottom }, { width, height }) =>
  left > LEFT_AXIS && right < width && top > 0 && bottom < height - BOTTOM_AXIS;

const overlap = (a, b) => Math.abs(a.top - b.top) < LABEL_HEIGHT + 3 && a.left < b.right && b.left < a.right;

const covers = ({ left, right, top, bottom }, [x, y]) => x > left - 4 && x < right + 4 && y > top - 4 && y < bottom + 4;
