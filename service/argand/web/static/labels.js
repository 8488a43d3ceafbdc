// Finds room on the plane for labels, clear of the readings and of each other.

export const LABEL_HEIGHT = 20;
const SIDES = [[0, -1], [0, 1], [1, 0], [-1, 0], [1, -1], [-1, -1], [1, 1], [-1, 1]];
const OFFSETS = [24, 44].flatMap((gap) => SIDES.map(([across, down]) => ({ gap, across, down })));
const LOYALTY = 4; // a label moves only to uncover more readings than this

let lastOffsets = new Map();

/** Gives a function from a label to its top left corner, or to undefined where there is no room. */
export function placer(view, spots) {
  const before = lastOffsets;
  const taken = [];
  lastOffsets = new Map();
  const isFree = ({ left, right, top }) =>
    left > 48 && right < view.width && top > 0 && top + LABEL_HEIGHT < view.height - 20 &&
    !taken.some((other) => Math.abs(other.top - top) < LABEL_HEIGHT + 3 && other.left < right && left < other.right);
  const cost = (id, { left, right, top, offset }) =>
    spots.filter(([x, y]) => x > left - 4 && x < right + 4 && y > top - 4 && y < top + LABEL_HEIGHT + 4).length -
    (before.get(id) === offset ? LOYALTY : 0);

  return (id, x, y, width) => {
    const boxes = OFFSETS.map((offset) => {
      const left = x - width / 2 + offset.across * (offset.gap + width / 2);
      const top = y - LABEL_HEIGHT / 2 + offset.down * (offset.gap + LABEL_HEIGHT / 2);
      return { left, right: left + width, top, offset };
    });
    const [best] = boxes.filter(isFree).map((box) => ({ ...box, cost: cost(id, box) })).sort((a, b) => a.cost - b.cost);
    if (!best) return undefined;
    taken.push(best);
    lastOffsets.set(id, best.offset);
    return [best.left, best.top];
  };
}
