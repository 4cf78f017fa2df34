// The buttons and sliders that choose what the panes show.
import { byId, html, press } from "review/dom.js";
import { AXES, PLANES } from "review/geometry.js";
import { announce, on, state } from "review/state.js";
import { LABEL_NAMES } from "review/study.js";
import { resetView, setWindow, shownSequence, stepSlice, windowOf } from "review/viewing.js";

export function chooseSequence(number) {
  const sequence = state.opened?.sequences[number];
  if (sequence) announce("view", { sequence: sequence.name });
}

export const choosePlane = (plane) => announce("layout", { plane });
export const toggle = (name) => announce("view", { [name]: !state[name] });

export function nextLayout(by) {
  const layouts = [...byId("layout").options].map(({ value }) => value);
  announce("layout", { layout: layouts.at((layouts.indexOf(state.layout) + by) % layouts.length) });
}

function listSequences() {
  if (!state.opened) return; // the last case's stay, so that the bar does not jump
  const button = ({ name }, number) =>
    html.button({ value: name, title: `Key ${number + 1}`, onclick: () => chooseSequence(number) }, name);
  byId("sequences").replaceChildren(...state.opened.sequences.map(button));
}

function show() {
  const { opened, cursor, plane, layout } = state;
  press(byId("planes"), plane);
  byId("layout").value = layout;
  for (const name of ["outline", "crosshair"]) byId(name).ariaPressed = state[name];
  byId("position").textContent = opened ? describe(opened, cursor) : "";
  if (!opened) return;
  const { name } = shownSequence(),
    { level, width } = windowOf(name),
    { normal } = PLANES[plane],
    { start, shape } = opened.box;
  press(byId("sequences"), name);
  byId("level").value = level;
  byId("window").value = width;
  Object.assign(byId("slice"), { min: start[normal], max: start[normal] + shape[normal] - 1, value: cursor[normal] });
}

/** Names the voxel under the crosshair as ITK-SNAP does: in the file's order of axes, and from 1. */
function describe(opened, cursor) {
  const label = LABEL_NAMES[opened.mask.at(...cursor)];
  if (!opened.grid) return label;
  const axes = AXES.map((fileAxis) => opened.grid.file_axes.indexOf(fileAxis));
  return `Voxel ${axes.map((axis) => opened.inFile(axis, cursor[axis])).join(", ")}: ${label.toLowerCase()}`;
}

const planeButton = ({ name }, plane) =>
  html.button({ value: plane, title: "Key P", onclick: () => choosePlane(plane) }, name);
byId("planes").append(...PLANES.map(planeButton));
byId("layout").onchange = ({ target }) => announce("layout", { layout: target.value });
for (const name of ["outline", "crosshair"]) byId(name).onclick = () => toggle(name);
byId("reset").onclick = resetView;
byId("slice").oninput = ({ target }) => stepSlice(target.valueAsNumber - state.cursor[PLANES[state.plane].normal]);
byId("level").oninput = byId("window").oninput = () => {
  if (state.opened)
    setWindow(shownSequence().name, { level: byId("level").valueAsNumber, width: byId("window").valueAsNumber });
};
on("case", listSequences);
on("case layout view mask tool", show);
