// The tools that correct a mask, and their bar.
import { Stroke } from "review/brush.js";
import { correctionsOf, Edit } from "review/corrections.js";
import { byId, html, press, swatch } from "review/dom.js";
import { clamp, PLANES } from "review/geometry.js";
import { pieceAt } from "review/pieces.js";
import { announce, on, state } from "review/state.js";
import { BACKGROUND, CAVITY, CORE, ENHANCING, LABEL_NAMES, OEDEMA, regionOf } from "review/study.js";

const LABELS = [OEDEMA, CORE, ENHANCING, CAVITY];
const TOOLS = {
  look: {
    labels: [],
    hint: "Click to move the crosshair. Drag for level and window. Right-drag to pan, and Ctrl + wheel to zoom.",
  },
  brush: { labels: LABELS, hasSize: true },
  eraser: { labels: [BACKGROUND, ...LABELS], hasSize: true },
  remove: {
    labels: [],
    hint: "Click a connected piece of one label to remove it in all slices. Shift + click removes the whole lesion.",
  },
  relabel: { labels: LABELS, hint: "Click a piece to give it this label." },
  resize: { labels: [OEDEMA, CORE, ENHANCING] },
};

export const usesBrush = () => Boolean(TOOLS[state.tool].hasSize);
const chosenLabel = () => (state.tool === "eraser" ? state.erased : state.label);

export function chooseTool(tool) {
  if (tool !== "look" && !state.opened?.canBeCorrected) return;
  const label = tool === "resize" && state.label === CAVITY ? OEDEMA : state.label;
  announce("tool", { tool, label, outline: state.outline || tool !== "look" });
}

function chooseLabel(label) {
  announce("tool", state.tool === "eraser" ? { erased: label } : { label });
}

export function nextLabel() {
  const { labels } = TOOLS[state.tool];
  if (labels.length) chooseLabel(labels[(labels.indexOf(chosenLabel()) + 1) % labels.length]);
}

export function widenBrush(by) {
  announce("tool", { brushMm: clamp(state.brushMm + by, 1, Number(byId("size").max)) });
}

/** Does at one voxel what a click does with the chosen tool. */
export function useTool(voxel, wholeLesion) {
  const { opened, tool, label } = state;
  if (!opened?.canBeCorrected) return;
  if (usesBrush()) {
    const stroke = new Stroke(opened, PLANES[state.plane]);
    stroke.moveTo(voxel);
    stroke.finish();
  } else if (tool === "remove" || tool === "relabel") {
    relabel(pieceAt(opened.mask, voxel, wholeLesion), tool === "remove" ? BACKGROUND : label);
  }
}

export function relabel(piece, label) {
  const edit = new Edit(state.opened);
  for (const index of piece) edit.set(index, label);
  edit.finish();
}

export const undo = () => state.opened && correctionsOf(state.entry).undo(state.opened);
export const redo = () => state.opened && correctionsOf(state.entry).redo(state.opened);

function backToModel() {
  const edit = new Edit(state.opened);
  state.opened.model.values.forEach((label, index) => edit.set(index, label));
  edit.finish({ keepsCopy: true });
}

function labelButton(label) {
  const region = regionOf(label);
  const name = state.tool === "resize" ? region.name : LABEL_NAMES[label];
  const content = region ? [swatch(region.colour), name] : ["All"];
  return html.button(
    { value: label, title: "Key K chooses the next label", onclick: () => chooseLabel(label) },
    content,
  );
}

function showOptions() {
  const { labels, hint = "" } = TOOLS[state.tool];
  if (byId("labels").dataset.tool !== state.tool) byId("labels").replaceChildren(...labels.map(labelButton));
  byId("labels").dataset.tool = byId("panes").dataset.tool = state.tool;
  press(byId("tools"), state.tool);
  press(byId("labels"), chosenLabel());
  byId("hint").textContent = hint;
  byId("size").parentElement.hidden = !usesBrush();
  byId("size").value = state.brushMm;
  byId("size-mm").textContent = `${state.brushMm} mm`;
}

function showWhatIsPossible() {
  const { opened, entry } = state;
  if (opened && !opened.canBeCorrected && state.tool !== "look") chooseTool("look");
  for (const button of byId("tools").children) button.disabled = button.value !== "look" && !opened?.canBeCorrected;
  byId("undo").disabled = !opened || !correctionsOf(entry).done.length;
  byId("redo").disabled = !opened || !correctionsOf(entry).undone.length;
  byId("back-to-model").disabled = !opened?.canBeCorrected || !opened.model;
}

for (const button of byId("tools").children) button.onclick = () => chooseTool(button.value);
byId("size").oninput = ({ target }) => announce("tool", { brushMm: target.valueAsNumber });
byId("undo").onclick = undo;
byId("redo").onclick = redo;
byId("back-to-model").onclick = backToModel;
on("tool", showOptions);
on("case mask", showWhatIsPossible);
showOptions();
