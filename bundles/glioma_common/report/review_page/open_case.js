// A case with its images and its mask.
import { correctionsOf } from "review/corrections.js";
import { AXES, matrixOf, middleOf, nearestIn, union } from "review/geometry.js";
import { loadImages } from "review/images.js";
import { centralVoxelOf, survey } from "review/pieces.js";
import { addressOf, ask } from "review/server.js";
import { state } from "review/state.js";
import { study } from "review/study.js";
import { Volume } from "review/volume.js";

const MARGIN_MM = 5; // around the brain, in which one can paint too
let ahead = null; // a case that was opened before it was asked for, and so has no edits

/** Resolves to the case, ready to be drawn. */
export async function openCase(entry) {
  const opened = await read(entry);
  await opened.sequenceNamed(state.sequence).decode();
  return opened;
}

export async function openAhead(entry) {
  const opened = await openCase(entry);
  opened.startingPlace();
  ahead = opened;
}

/** The server reads the mask from its file, which may be newer than the view. */
async function read(entry) {
  if (study.is_served) await correctionsOf(entry).saved;
  const masks = study.is_served ? await ask("mask", entry) : { version: entry.version };
  const view = await loadImages(study.is_served ? addressOf("view", entry, { hash: masks.view }) : entry.script);
  if (ahead?.view === view && ahead.version === masks.version) {
    const ready = ahead;
    ahead = null;
    return ready;
  }
  return masks.mask && view.grid ? new OpenCase(entry, view, masks) : fromView(entry, view, masks.version);
}

function fromView(entry, view, version) {
  if (view.version !== version) {
    const advice = view.grid ? "Reload this page." : "Segment the case again.";
    throw new Error(`The mask has changed since this view was made. ${advice}`);
  }
  const placed = ({ start, depths, labels = depths, ...runs }) => {
    return { ...runs, labels, start: AXES.map((axis) => start[axis] + view.box.start[axis]) }; // release 0.2 wrote depths
  };
  return new OpenCase(entry, view, { version, mask: placed(view.mask), model: view.model && placed(view.model) });
}

class OpenCase {
  #survey = null;
  #start = null;

  constructor(entry, view, { version, mask, model }) {
    Object.assign(this, { entry, view, version, grid: view.grid, spacing: view.spacing, sequences: view.sequences });
    this.box = union([withMargin(view), ...[mask, model].filter((runs) => runs?.labels.some(Boolean))]);
    this.mask = Volume.fromRuns(mask, this.box);
    this.model = model ? Volume.fromRuns(model, this.box) : null;
    this.toWorld = view.grid ? matrixOf(view.grid.affine) : null;
    this.voxelMl = view.grid?.voxel_ml ?? (view.spacing[0] * view.spacing[1] * view.spacing[2]) / 1000;
    this.canBeCorrected = Boolean(study.is_served && view.grid && entry.files.mask);
  }

  get survey() {
    return (this.#survey ??= survey(this.mask));
  }

  /** Returns a voxel of the largest lesion, or else of the cavity, or else the middle. */
  startingPlace() {
    const { lesions, cavity } = this.survey,
      largest = lesions[0] ?? cavity;
    return (this.#start ??= largest.length
      ? centralVoxelOf(this.mask, largest)
      : nearestIn(this.box, middleOf(this.box)));
  }

  maskChanged() {
    this.#survey = null;
  }

  sequenceNamed(name) {
    return this.sequences.find((sequence) => sequence.name === name) ?? this.sequences[0];
  }

  /** Returns an index as the mask's file counts it, from 1, or null if the view does not say. */
  inFile(axis, index) {
    if (!this.grid) return null;
    return this.grid.is_reversed[axis] ? this.grid.shape[axis] - index : index + 1;
  }
}

function withMargin({ box, grid, spacing }) {
  if (!grid) return box;
  const margin = spacing.map((size) => Math.ceil(MARGIN_MM / size));
  const start = AXES.map((axis) => Math.max(box.start[axis] - margin[axis], 0));
  const stop = AXES.map((axis) => Math.min(box.start[axis] + box.shape[axis] + margin[axis], grid.shape[axis]));
  return { start, shape: AXES.map((axis) => stop[axis] - start[axis]) };
}
