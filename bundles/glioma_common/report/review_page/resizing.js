// Growing or shrinking one region of one lesion, to where the model's probability is another than a half.
import { correctionsOf, Edit, voxelsOf } from "review/corrections.js";
import { FACING, flood } from "review/pieces.js";
import { BACKGROUND, CORE, ENHANCING, OEDEMA, regionOf } from "review/study.js";

const LOGIT_PER_STEP = 0.4;

export const thresholdAt = (step) => 1 / (1 + Math.exp(LOGIT_PER_STEP * step));

/** Every step is taken from the mask as it was at first, so that step 0 gives that back. */
export class Resizing {
  #moved = [];
  #edit = null;

  /** `probabilities` has a function of (x, y, z) for each region's code. */
  constructor(opened, lesion, label, probabilities) {
    Object.assign(this, { opened, label, probabilities, start: opened.mask.values.slice() });
    this.region = regionOf(label);
    this.inLesion = new Uint8Array(this.start.length);
    for (const index of lesion) this.inLesion[index] = 1;
    this.inside = lesion.filter((index) => this.#isInRegion(index));
    this.bySlider = movedBySlider(opened);
  }

  show(step) {
    this.#edit ??= new Edit(this.opened);
    for (const index of this.#moved) this.#edit.set(index, this.start[index]);
    if (step > 0) this.#moved = this.#grown(thresholdAt(step));
    else this.#moved = step < 0 ? this.#shrunk(thresholdAt(step)) : [];
    for (const index of this.#moved) this.#edit.set(index, step > 0 ? this.label : this.#labelLeftAt(index));
  }

  finish() {
    this.#edit?.finish({ isBySlider: true });
    this.#edit = null;
  }

  #grown(threshold) {
    const isFree = (index) => this.inLesion[index] || this.start[index] === BACKGROUND;
    const joins = (index) => isFree(index) && !this.#isByHand(index) && this.#probability(index) > threshold;
    return flood(this.opened.mask, this.inside, joins, FACING).slice(this.inside.length);
  }

  /** Peels from the surface, so that no hole opens inside. */
  #shrunk(threshold) {
    const { mask } = this.opened;
    const goes = (index) => this.#isInRegion(index) && !this.#isByHand(index) && this.#probability(index) < threshold;
    this.surface ??= this.inside.filter((index) => {
      const [x, y, z] = mask.voxelOf(index);
      return FACING.some((step) => !this.#isInRegion(mask.indexOf(x + step[0], y + step[1], z + step[2])));
    });
    return flood(mask, this.surface.filter(goes), goes, FACING);
  }

  /** What no longer enhances stays in the core only if the model has it there. */
  #labelLeftAt(index) {
    if (this.label === OEDEMA) return BACKGROUND;
    return this.label === ENHANCING && this.#probability(index, regionOf(CORE)) > 0.5 ? CORE : OEDEMA;
  }

  #isInRegion(index) {
    return this.region.labels.includes(this.start[index]);
  }

  #isByHand(index) {
    return this.start[index] !== this.opened.model.values[index] && !this.bySlider[index];
  }

  #probability(index, region = this.region) {
    return this.probabilities[region.code]?.(...this.opened.mask.voxelOf(index)) ?? 0;
  }
}

/** Marks the voxels that the slider, and not a hand, was the last to change. */
function movedBySlider({ entry, mask }) {
  const marks = new Uint8Array(mask.values.length);
  for (const { runs, isBySlider } of correctionsOf(entry).done) {
    for (const [index] of voxelsOf(mask, runs)) marks[index] = isBySlider;
  }
  return marks;
}
