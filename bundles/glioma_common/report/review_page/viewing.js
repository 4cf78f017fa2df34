// Moving about in a case: the crosshair, zoom, and level and window.
import { AXES, clamp, middleOf, nearestIn, PLANES } from "review/geometry.js";
import { centralVoxelOf } from "review/pieces.js";
import { announce, state } from "review/state.js";

const MOST_ZOOM = 16;
const BLACK = 15; // the grey of the darkest tissue in a view
const WHOLE_RANGE = { level: 0.5, width: 1 };

export const shownSequence = () => state.opened.sequenceNamed(state.sequence);

export function moveCursor(place) {
  announce("view", { cursor: nearestIn(state.opened.box, place) });
}

/** Zoomed panes follow, so that the crosshair stays in them. */
export function stepCursor(axis, by) {
  if (!state.opened) return;
  const cursor = nearestIn(state.opened.box, state.cursor.with(axis, state.cursor[axis] + by));
  if (state.zoom > 1) state.centre[axis] += cursor[axis] - state.cursor[axis];
  moveCursor(cursor);
}

export const stepSlice = (by) => stepCursor(PLANES[state.plane].normal, by);

export function jumpToPiece(piece) {
  const place = centralVoxelOf(state.opened.mask, piece);
  state.centre = state.zoom > 1 ? place : middleOf(state.opened.box);
  moveCursor(place);
}

/** Keeps the place `fixed` where it is on the screen. With none, the crosshair comes to the middle. */
export function zoomBy(factor, fixed = null) {
  if (!state.opened) return;
  const zoom = clamp(state.zoom * factor, 1, MOST_ZOOM);
  const keeping = (axis) => fixed[axis] + ((state.centre[axis] - fixed[axis]) * state.zoom) / zoom;
  const centre = fixed ? AXES.map(keeping) : [...state.cursor];
  announce("view", { zoom, centre: zoom === 1 ? middleOf(state.opened.box) : centre });
}

export function resetView() {
  if (state.opened) announce("view", { zoom: 1, centre: middleOf(state.opened.box), windows: {} });
}

export const windowOf = (name) => state.windows[name] ?? WHOLE_RANGE;

export function setWindow(name, { level, width }) {
  state.windows[name] = { level: clamp(level, 0, 1.5), width: clamp(width, 0.05, 2) };
  announce("view");
}

/** Returns the grey on the screen for each byte of a sequence. */
export function greysOf({ name, white }) {
  const { level, width } = windowOf(name);
  const greyOf = (byte) => 255 * (((byte - BLACK) / (white - BLACK) - level) / width + 0.5);
  return new Uint8ClampedArray(256).map((_, byte) => greyOf(byte));
}
