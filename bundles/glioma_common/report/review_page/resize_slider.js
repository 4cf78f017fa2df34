// The slider of the tool that grows or shrinks the lesion nearest to the crosshair.
import { byId } from "review/dom.js";
import { loadProbabilities } from "review/images.js";
import { nearestOf } from "review/pieces.js";
import { Resizing, thresholdAt } from "review/resizing.js";
import { announce, on, state } from "review/state.js";
import { regionOf } from "review/study.js";

const slider = byId("resize");
let current = null; // the `resizing` that the slider acts on, and the `number` of its lesion
let isOwnEdit = false;

function lesionNumber({ mask, survey }) {
  const distances = survey.lesions.map((lesion) => nearestOf(mask, lesion, state.cursor).distance);
  return distances.indexOf(distances.reduce((least, distance) => Math.min(least, distance), Infinity)) + 1;
}

/** Starts again from the mask as it is. */
async function start() {
  const { opened, label, tool } = state;
  slider.parentElement.hidden = tool !== "resize";
  const started = (current = {});
  Object.assign(slider, { value: 0, disabled: true });
  if (tool !== "resize" || !opened?.canBeCorrected) return;
  const number = lesionNumber(opened),
    stored = opened.view.probabilities?.regions ?? {};
  if (!number) return describe("There is no lesion.");
  if (!stored[regionOf(label).code] || !opened.model)
    return describe("Not available: no probabilities are stored for this region.");
  const loading = Object.keys(stored).map(async (code) => [code, await loadProbabilities(opened.view, code)]);
  opened.probabilities ??= Object.fromEntries(await Promise.all(loading));
  if (current !== started) return;
  current = { number, resizing: new Resizing(opened, opened.survey.lesions[number - 1], label, opened.probabilities) };
  slider.disabled = false;
  describeStep();
}

function describe(text) {
  byId("resize-text").textContent = text;
}

function describeStep() {
  describe(`Lesion ${current.number}, probability ${Math.round(100 * thresholdAt(slider.valueAsNumber))}%`);
}

function preview() {
  current.resizing.show(slider.valueAsNumber);
  describeStep();
  announce("view");
}

function finish() {
  isOwnEdit = true;
  current?.resizing?.finish();
  isOwnEdit = false;
}

export function stepResize(by) {
  if (slider.disabled) return;
  slider.value = slider.valueAsNumber + by;
  preview();
  finish();
}

/** Follows the crosshair to another lesion. */
export function crosshairPlaced() {
  const { opened, cursor } = state;
  if (state.tool === "resize" && !current?.resizing?.inLesion[opened.mask.indexOf(...cursor)]) start();
}

slider.oninput = preview;
slider.onchange = slider.onpointerup = finish;
on("case tool mask", () => {
  if (isOwnEdit) return;
  finish();
  start();
});
