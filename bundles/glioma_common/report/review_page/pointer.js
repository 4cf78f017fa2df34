// What the mouse, a pen or a trackpad does on a pane.
import { Stroke } from "review/brush.js";
import { crosshairPlaced } from "review/resize_slider.js";
import { announce, state } from "review/state.js";
import { usesBrush, useTool } from "review/tools.js";
import { moveCursor, setWindow, stepCursor, windowOf, zoomBy } from "review/viewing.js";

const CLICK_PIXELS = 4; // a hand that moved less meant a click
const PIXELS_PER_WINDOW = 300;
const PIXELS_PER_SLICE = 40; // a wheel's notch is more than this, and moves one slice too
const PIXELS_PER_LINE = 40;
let gesture = null,
  scrolled = 0;

export const isDragging = () => gesture !== null;

/** A second finger, or the hand that holds a pen, must not join in a stroke. */
const isOwn = ({ pointerId }) => gesture?.pointerId === pointerId;

export function followPointer(pane) {
  const { canvas } = pane;
  canvas.onpointerdown = (event) => {
    if (gesture) return;
    canvas.setPointerCapture(event.pointerId);
    gesture = { pointerId: event.pointerId, ...begin(pane, event) };
  };
  canvas.onpointermove = (event) => {
    if (isOwn(event)) gesture.move(event);
    pane.showBrush(usesBrush() && pane.showsOwnMask ? voxelOf(pane, event) : null);
  };
  canvas.onpointerup = (event) => isOwn(event) && endGesture(event);
  canvas.onpointercancel = (event) => isOwn(event) && endGesture();
  canvas.onpointerleave = () => pane.showBrush(null);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => scroll(pane, event);
}

/** A stroke that is interrupted is kept as far as it went. */
export function endGesture(event = null) {
  const ended = gesture;
  gesture = null;
  ended?.end?.(event);
}

function placeOf(pane, { clientX, clientY }) {
  const { left, top } = pane.canvas.getBoundingClientRect();
  return pane.placeAt(clientX - left, clientY - top);
}

const voxelOf = (pane, event) => placeOf(pane, event).map(Math.round);

function begin(pane, down) {
  if (down.button !== 0 || down.ctrlKey) return panning(pane, down);
  if (usesBrush() && pane.showsOwnMask && !down.shiftKey) return painting(pane, down);
  return looking(pane, down);
}

function panning(pane, down) {
  const held = placeOf(pane, down);
  return {
    move(event) {
      const place = placeOf(pane, event);
      for (const axis of [pane.plane.across, pane.plane.down]) state.centre[axis] += held[axis] - place[axis];
      announce("view");
    },
  };
}

function painting(pane, down) {
  const stroke = new Stroke(state.opened, pane.plane);
  stroke.moveTo(voxelOf(pane, down));
  return { move: (event) => stroke.moveTo(voxelOf(pane, event)), end: () => stroke.finish() };
}

function looking(pane, down) {
  const { name } = pane.sequence,
    { level, width } = windowOf(name);
  let isClick = true;
  return {
    move(event) {
      const right = event.clientX - down.clientX,
        below = event.clientY - down.clientY;
      isClick &&= Math.hypot(right, below) < CLICK_PIXELS;
      if (isClick) return;
      if (down.shiftKey) moveCursor(placeOf(pane, event));
      else setWindow(name, { level: level + below / PIXELS_PER_WINDOW, width: width + right / PIXELS_PER_WINDOW });
    },
    end(event) {
      if (!event || !isClick) return;
      const voxel = voxelOf(pane, down);
      moveCursor(voxel);
      crosshairPlaced();
      if (pane.showsOwnMask && !usesBrush()) useTool(voxel, down.shiftKey);
    },
  };
}

/** A trackpad sends many small movements, which add up to a slice. Pinching it comes as Ctrl and the wheel. */
function scroll(pane, event) {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : PIXELS_PER_LINE);
  if (event.ctrlKey || event.metaKey)
    return zoomBy(Math.exp((-Math.sign(pixels) * Math.min(Math.abs(pixels), 25)) / 100), placeOf(pane, event));
  scrolled = scrolled * pixels < 0 ? pixels : scrolled + pixels;
  if (Math.abs(scrolled) < PIXELS_PER_SLICE) return;
  stepCursor(pane.plane.normal, -Math.sign(scrolled));
  scrolled = 0;
}
