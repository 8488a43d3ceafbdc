// This module draws a map: its grid, density and readings, a machine's trail, and labels.

import { byId } from "./dom.js";
import { machineName, shortened } from "./format.js";
import { LABEL_HEIGHT, placer } from "./labels.js";
import { colourOf, shapeOf } from "./marks.js";
import { markOf, modeName } from "./modes.js";
import { boxAround, viewportOf, wholeGrid } from "./viewport.js";

const TRAIL_DRAWN = 60; // A trail shows this many of a machine's last points.
let scene = null;
let box = null;
let pen;
let colour;

/** Draw on the view's canvas, if it has one. The `trail` has the points of the machine `chosen`. */
export function drawPlane(plane, { trail = [], chosen, isWhole }) {
  const canvas = byId("plane");
  if (!canvas) return;
  if (plane.map !== scene?.map) box = null;
  scene = { ...plane, trail: trail.slice(-TRAIL_DRAWN), chosen };
  const drawn = [...plane.points, ...plane.clusters, ...scene.trail];
  box = boxAround(drawn, plane.grid_limit, plane.points.length > 50 && box);
  const { clientWidth: width, clientHeight: height } = canvas;
  if (Math.min(width, height) < 100) return;
  pen = canvas.getContext("2d");
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const colours = {};
  colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`));
  pen.font = `11px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  const view = viewportOf(isWhole ? wholeGrid(scene.grid_limit) : box, width, height);
  for (const layer of [density, grid, readings, path, labels]) {
    pen.save();
    layer(view);
    pen.restore();
  }
}

function stroke(name, width, ...points) {
  [pen.strokeStyle, pen.lineWidth] = [colour(name), width];
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.stroke();
}

function grid({ x, y, res, ims, width, height, scale }) {
  const crisp = (pixel) => Math.round(pixel) + 0.5;
  for (const re of res) stroke(re ? "line" : "axis", 1, [crisp(x(re)), 0], [crisp(x(re)), height - 20]);
  for (const im of ims.filter((im) => y(im) < height - 24)) {
    stroke(im ? "line" : "axis", 1, [48, crisp(y(im))], [width, crisp(y(im))]);
  }
  const limit = scene.grid_limit;
  pen.setLineDash([4, 4]);
  pen.strokeStyle = colour("axis");
  pen.strokeRect(crisp(x(-limit)), crisp(y(limit)), Math.round(2 * limit * scale), Math.round(2 * limit * scale));
  pen.clearRect(0, 0, 48, height);
  pen.clearRect(0, height - 20, width, 20);
  pen.fillStyle = colour("muted");
  pen.textAlign = "center";
  for (const re of res) if (x(re) > 48 && x(re) < width - 16) pen.fillText(re, x(re), height - 9);
  pen.textAlign = "right";
  for (const im of ims) if (y(im) > 8 && y(im) < height - 24) pen.fillText(im ? `${im}i` : "0", 42, y(im));
}

function density({ x, y, scale }) {
  const { cell, cells } = scene.density;
  const most = Math.max(...cells.map(([, , count]) => count));
  pen.fillStyle = colour("density");
  for (const [re, im, count] of cells) {
    pen.globalAlpha = 0.05 + (0.3 * Math.log(count)) / Math.log(most + 1);
    pen.fillRect(x(re - cell / 2), y(im + cell / 2), cell * scale, cell * scale);
  }
}

function readings({ x, y }) {
  const { points } = scene;
  const shapes = {};
  points.forEach(({ re, im, cluster, status }, place) => {
    if (status === "alarm") return;
    pen.save();
    pen.globalAlpha = 0.3 + (0.6 * (place + 1)) / points.length;
    pen.fillStyle = colour(colourOf(markOf(scene.map, cluster)));
    pen.transform(2.8, 0, 0, 2.8, x(re), y(im));
    pen.fill((shapes[cluster] ??= new Path2D(shapeOf(markOf(scene.map, cluster)))));
    pen.restore();
  });
  for (const { re, im } of points.filter(({ status }) => status === "alarm")) {
    for (const side of [-3, 3]) stroke("alarm", 1.4, [x(re) - 3, y(im) - side], [x(re) + 3, y(im) + side]);
  }
}

function path({ x, y }) {
  const spots = scene.trail.map(({ re, im }) => [x(re), y(im)]);
  if (!spots.length) return;
  pen.lineCap = "round";
  for (let place = 1; place < spots.length; place++) {
    pen.globalAlpha = 0.12 + 0.6 * (place / spots.length) ** 2;
    stroke("ink", 1.2, spots[place - 1], spots[place]);
  }
  [pen.globalAlpha, pen.lineWidth, pen.fillStyle, pen.strokeStyle] = [1, 2, colour("ink"), colour("card")];
  pen.beginPath();
  pen.arc(...spots.at(-1), 5.5, 0, 2 * Math.PI);
  pen.fill();
  pen.stroke();
}

function labels(view) {
  const spot = ({ re, im }) => [view.x(re), view.y(im)];
  const place = placer(view, [...scene.points, ...scene.clusters].map(spot));
  const placed = wantedLabels().flatMap((label) => {
    const text = shortened(label.name, 36);
    const width = pen.measureText(text).width + 14;
    const anchor = spot(label.point);
    const corner = place(label.id, ...anchor, width);
    return corner ? [{ ...label, text, width, anchor, left: corner[0], top: corner[1] }] : [];
  });
  // All the lines come first, so that none crosses a name.
  for (const { edge, anchor, left, top, width } of placed) {
    stroke(edge, 1, anchor, [left + width / 2, top + LABEL_HEIGHT / 2]);
  }
  placed.forEach(pill);
}

function wantedLabels() {
  const wanted = scene.clusters.map((cluster) => {
    const { id } = cluster;
    return {
      id,
      name: modeName(scene.map, id),
      point: cluster,
      paper: "card",
      ink: "ink",
      edge: colourOf(markOf(scene.map, id)),
    };
  });
  const point = scene.trail.at(-1);
  if (point)
    wanted.push({ id: "trail", name: machineName(scene.chosen), point, paper: "ink", ink: "card", edge: "ink" });
  return wanted;
}

function pill({ text, left, top, width, paper, ink, edge }) {
  [pen.fillStyle, pen.strokeStyle] = [colour(paper), colour(edge)];
  pen.beginPath();
  pen.roundRect(left, top, width, LABEL_HEIGHT, LABEL_HEIGHT / 2);
  pen.fill();
  pen.stroke();
  pen.fillStyle = colour(ink);
  pen.fillText(text, left + 7, top + LABEL_HEIGHT / 2 + 0.5);
}
