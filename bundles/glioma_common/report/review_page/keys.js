// The keyboard.
import { closeAlert } from "review/alert.js";
import { nextOpenCase, stepCase } from "review/case_list.js";
import { nextLesion } from "review/details.js";
import { byId } from "review/dom.js";
import { isTyping } from "review/focus.js";
import { PLANES } from "review/geometry.js";
import { isDragging } from "review/pointer.js";
import { stepResize } from "review/resize_slider.js";
import { saveFile } from "review/saving.js";
import { state } from "review/state.js";
import { chooseTool, nextLabel, redo, undo, useTool, widenBrush } from "review/tools.js";
import { giveVerdict } from "review/verdict_panel.js";
import { choosePlane, chooseSequence, nextLayout, toggle } from "review/view_bar.js";
import { resetView, stepCursor, stepSlice, zoomBy } from "review/viewing.js";

const inPlane = (direction, by) => stepCursor(PLANES[state.plane][direction], by);
const adjust = (by) => (state.tool === "resize" ? stepResize(by) : widenBrush(by));
const direction = ({ shiftKey }) => (shiftKey ? -1 : 1);

/** Holding one of these down repeats it. */
const REPEATING = {
  arrowright: ({ shiftKey }) => (shiftKey ? inPlane("across", -1) : stepCase(1)),
  arrowleft: ({ shiftKey }) => (shiftKey ? inPlane("across", 1) : stepCase(-1)),
  arrowup: ({ shiftKey }) => (shiftKey ? inPlane("down", 1) : stepSlice(1)),
  arrowdown: ({ shiftKey }) => (shiftKey ? inPlane("down", -1) : stepSlice(-1)),
  "+": () => zoomBy(1.25),
  "=": () => zoomBy(1.25),
  "-": () => zoomBy(0.8),
  ",": () => adjust(-1),
  ".": () => adjust(1),
};
const ONCE = {
  ...Object.fromEntries([1, 2, 3, 4, 5, 6, 7, 8, 9].map((key) => [key, () => chooseSequence(key - 1)])),
  0: resetView,
  n: nextOpenCase,
  l: (event) => nextLesion(direction(event)),
  p: () => choosePlane((state.plane + 1) % PLANES.length),
  v: (event) => nextLayout(direction(event)),
  o: () => toggle("outline"),
  x: () => toggle("crosshair"),
  a: () => giveVerdict("accept"),
  r: () => giveVerdict("reject"),
  c: () => giveVerdict("correct"),
  w: () => giveVerdict(""),
  t: () => byId("comment").focus(),
  s: saveFile,
  b: () => chooseTool("brush"),
  e: () => chooseTool("eraser"),
  d: () => chooseTool("remove"),
  f: () => chooseTool("relabel"),
  g: () => chooseTool("resize"),
  k: nextLabel,
  enter: ({ shiftKey }) => useTool(state.cursor, shiftKey),
  "/": () => byId("search").focus(),
  "?": () => byId("help-dialog").showModal(),
};
const WITH_CONTROL = { z: ({ shiftKey }) => (shiftKey ? redo() : undo()), y: redo, s: saveFile };

/** Leaves a field or a slider first, then closes a message, and then puts the tool away. */
function escape() {
  if (document.activeElement !== document.body) document.activeElement.blur();
  else if (!byId("alert").hidden) closeAlert();
  else chooseTool("look");
}

function actionOf(event) {
  const key = event.key.toLowerCase(),
    focused = document.activeElement;
  if (document.querySelector("dialog[open]") || event.altKey || event.isComposing) return null;
  if (key === "escape") return escape;
  if (isTyping() || isDragging()) return null;
  if (event.ctrlKey || event.metaKey) return WITH_CONTROL[key];
  if (focused.matches("select")) return null; // a letter chooses an option there
  if (key.startsWith("arrow") && focused.matches("input")) return null;
  if (key === "enter" && focused.matches("button, a, summary")) return null;
  return REPEATING[key] ?? (event.repeat ? null : ONCE[key]);
}

document.onkeydown = (event) => {
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  action(event);
};

byId("help").onclick = ONCE["?"];
