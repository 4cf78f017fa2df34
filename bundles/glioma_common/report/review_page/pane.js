// One slice on a canvas, with the mask's outlines, the crosshair and the names of its sides.
import { html } from "review/dom.js";
import { drawCrosshair, drawOutlines, drawPlaced, fillOf, pictureOf } from "review/drawing.js";
import { PLANES, through } from "review/geometry.js";
import { announce, state } from "review/state.js";
import { greysOf } from "review/viewing.js";
import { sectionOf } from "review/volume.js";

const MARGIN = 18; // pixels for the sides' letters

export class Pane {
  #grey = { key: "", canvas: null };
  #drawn = { key: "", labels: null };
  #underBrush = null;

  /**
   * It shows the chosen sequence of the open case with its mask, unless it is given one of these:
   * a `sequence` by name; `isModel`, for the model's mask; or another `visit`, with the matrix `toVisit` into its grid.
   */
  constructor({ plane, caption = "", sequence = null, isModel = false, visit = null, toVisit = null }) {
    Object.assign(this, { planeNumber: plane, plane: PLANES[plane], title: caption, isModel, visit, toVisit });
    this.sequenceName = sequence;
    this.canvas = html.canvas();
    this.caption = html.figcaption();
    this.position = html.output();
    this.sides = ["left", "right", "top", "bottom"].map((side) => html.span({ className: `side ${side}` }));
    this.brush = html.span({ className: "brush", hidden: true });
    this.figure = html.figure(this.canvas, this.brush, this.caption, this.position, this.sides);
  }

  get sequence() {
    return (this.visit ?? state.opened).sequenceNamed(this.sequenceName ?? state.sequence);
  }

  get showsOwnMask() {
    return !this.visit && !this.isModel;
  }

  /** Returns the place in the grid at a point of the canvas, in fractions of a voxel. */
  placeAt(x, y) {
    const { across, down } = this.plane,
      { scale, width, height } = this.#fit(),
      place = [...state.cursor];
    place[across] = state.centre[across] - (x - width / 2) / scale[across];
    place[down] = state.centre[down] - (y - height / 2) / scale[down];
    return place;
  }

  /** Shows the brush's disc on a voxel, or hides it. */
  showBrush(voxel = this.#underBrush) {
    this.#underBrush = voxel;
    this.brush.hidden = !voxel;
    if (!voxel) return;
    const { across, down } = this.plane,
      { scale, x, y } = this.#fit();
    const size = (state.brushMm * scale[across]) / state.opened.spacing[across];
    this.brush.style = `width: ${size}px; height: ${size}px; left: ${x(voxel[across])}px; top: ${y(voxel[down])}px`;
  }

  /** Draws only if what it shows has changed, so that a stroke costs one pane and not three. */
  draw() {
    const { canvas, plane, sequence } = this,
      { scale, width, height, x, y } = this.#fit();
    this.figure.ariaBusy = !sequence.volume;
    if (!sequence.volume) return void sequence.decode().then(() => announce("view"));
    const { cursor, centre, zoom, windows, outline, crosshair, tool } = state;
    const labels = outline ? this.#section(this.#mask(), "nearest") : null;
    const settings = [cursor, centre, zoom, sequence.name, windows[sequence.name], outline, crosshair, tool === "look"];
    const key = JSON.stringify([settings, width, height, devicePixelRatio]);
    const isAsDrawn = (label, index) => label === this.#drawn.labels.values[index];
    if (key === this.#drawn.key && (!labels || labels.values.every(isAsDrawn))) return;
    this.#drawn = { key, labels };

    const [columns, rows] = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== columns || canvas.height !== rows) Object.assign(canvas, { width: columns, height: rows });
    const context = canvas.getContext("2d", { alpha: false });
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, width, height);
    // From the corner of a section, in its own columns and rows, to the canvas.
    const { start } = state.opened.box;
    const corner = [x(start[plane.across] - 0.5), y(start[plane.down] - 0.5)];
    const placed = new DOMMatrix().translate(...corner).scale(-scale[plane.across], -scale[plane.down]);
    drawPlaced(context, this.#greyPicture(), placed, true);
    if (labels) {
      if (tool !== "look") drawPlaced(context, fillOf(labels), placed, false);
      drawOutlines(context, labels, placed);
    }
    if (crosshair) drawCrosshair(context, x(cursor[plane.across]), y(cursor[plane.down]), width, height);
    this.#label();
  }

  /** Returns the canvas's size, the pixels of a voxel along each axis, and the `x` and `y` of an index. */
  #fit() {
    const { box, spacing } = state.opened,
      { across, down } = this.plane;
    const { clientWidth: width, clientHeight: height } = this.figure;
    const fitting = (pixels, axis) => Math.max(pixels - 2 * MARGIN, 1) / (box.shape[axis] * spacing[axis]);
    const perMm = state.zoom * Math.min(fitting(width, across), fitting(height, down));
    const scale = spacing.map((size) => size * perMm);
    const x = (index) => width / 2 - (index - state.centre[across]) * scale[across];
    const y = (index) => height / 2 - (index - state.centre[down]) * scale[down];
    return { width, height, scale, x, y };
  }

  #mask() {
    return this.isModel ? state.opened.model : (this.visit ?? state.opened).mask;
  }

  #section(volume, method) {
    const sample = this.toVisit
      ? through(this.toVisit, (x, y, z) => volume[method](x, y, z))
      : (x, y, z) => volume.at(x, y, z);
    return sectionOf(sample, state.opened.box, this.plane, state.cursor[this.plane.normal]);
  }

  #greyPicture() {
    const { sequence } = this;
    const key = JSON.stringify([sequence.name, state.cursor[this.plane.normal], state.windows[sequence.name]]);
    if (key !== this.#grey.key) {
      const colours = Uint32Array.from(greysOf(sequence), (grey) => 0xff000000 + 0x010101 * grey);
      this.#grey = { key, canvas: pictureOf(this.#section(sequence.volume, "interpolated"), colours) };
    }
    return this.#grey.canvas;
  }

  #label() {
    const { opened, cursor, entry } = state,
      { normal, sides, name } = this.plane;
    const slice = opened.inFile(normal, cursor[normal]);
    this.caption.textContent = [this.title, this.sequence.name].filter(Boolean).join("\n");
    this.position.textContent = slice && !this.visit ? `${name} ${slice} of ${opened.grid.shape[normal]}` : name;
    const letters = entry.knows_sides ? sides : sides.replace(/[RL]/g, "?");
    this.sides.forEach((side, number) => (side.textContent = letters[number]));
  }
}
