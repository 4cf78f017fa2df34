// Drawing a section. `placed` is the matrix from its columns and rows to the canvas.
import { regions } from "review/study.js";

const CROSSHAIR_GAP = 9;
const FILL_OPACITY = 56;

/** `colours` has a pixel for each byte, as opacity, blue, green and red. */
export function pictureOf({ width, height, values }, colours) {
  const image = new ImageData(width, height),
    pixels = new Uint32Array(image.data.buffer);
  for (let index = 0; index < values.length; index++) pixels[index] = colours[values[index]];
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

const FILLS = new Uint32Array(regions.length + 1);
for (const { colour, labels } of regions) {
  const [red, green, blue] = colour.match(/\w\w/g).map((pair) => parseInt(pair, 16));
  FILLS[labels[0]] = (FILL_OPACITY << 24) | (blue << 16) | (green << 8) | red;
}

export const fillOf = (labels) => pictureOf(labels, FILLS);

export function drawPlaced(context, picture, { a, b, c, d, e, f }, isSmooth) {
  context.save();
  context.transform(a, b, c, d, e, f);
  context.imageSmoothingEnabled = isSmooth;
  context.drawImage(picture, 0, 0);
  context.restore();
}

export function drawOutlines(context, { width, height, values }, placed) {
  for (const { code, colour, labels } of regions) {
    const isMember = [0, 1, 2, 3, 4].map((label) => labels.includes(label)),
      edges = new Path2D();
    const edge = (column, row, across, down) => {
      edges.moveTo(column, row);
      edges.lineTo(column + across, row + down);
    };
    for (let index = 0; index < values.length; index++) {
      if (!isMember[values[index]]) continue;
      const column = index % width,
        row = (index - column) / width;
      if (!column || !isMember[values[index - 1]]) edge(column, row, 0, 1);
      if (column === width - 1 || !isMember[values[index + 1]]) edge(column + 1, row, 0, 1);
      if (!row || !isMember[values[index - width]]) edge(column, row, 1, 0);
      if (row === height - 1 || !isMember[values[index + width]]) edge(column, row + 1, 1, 0);
    }
    const outline = new Path2D();
    outline.addPath(edges, placed);
    // The core's line is the wider, so that the enhancing rim's cannot hide it.
    Object.assign(context, { strokeStyle: colour, lineWidth: code === "TC" ? 2.5 : 1 }).stroke(outline);
  }
}

export function drawCrosshair(context, x, y, width, height) {
  context.fillStyle = "rgb(126 226 154 / 55%)";
  context.fillRect(0, Math.floor(y), x - CROSSHAIR_GAP, 1);
  context.fillRect(x + CROSSHAIR_GAP, Math.floor(y), width, 1);
  context.fillRect(Math.floor(x), 0, 1, y - CROSSHAIR_GAP);
  context.fillRect(Math.floor(x), y + CROSSHAIR_GAP, 1, height);
}
