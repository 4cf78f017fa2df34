// Changing a mask: edits, undo and redo, and saving each in turn.
import { showAlert } from "review/alert.js";
import { Refusal, send } from "review/server.js";
import { announce, state } from "review/state.js";

export const correctionsOf = (entry) => (entry.corrections ??= new Corrections(entry));

/** Yields each voxel of the runs as its index in the mask, which is -1 outside the mask's box, and its new label. */
export function* voxelsOf(mask, runs) {
  for (const [x, y, z, length, , label] of runs) {
    for (let step = 0; step < length; step++) yield [mask.indexOf(x, y, z + step), label];
  }
}

/** Voxels that change together, such as those of one stroke. They show at once, and are saved by `finish`. */
export class Edit {
  #before = new Map();

  constructor(opened) {
    this.opened = opened;
  }

  set(index, label) {
    const { values } = this.opened.mask;
    if (index < 0 || values[index] === label) return;
    if (!this.#before.has(index)) this.#before.set(index, values[index]);
    values[index] = label;
  }

  /** `keepsCopy` asks the server to keep the correction that this edit does away with. */
  finish({ isBySlider = false, keepsCopy = false } = {}) {
    const { mask, entry } = this.opened,
      runs = [];
    for (const index of Int32Array.from(this.#before.keys()).sort()) {
      const [x, y, z] = mask.voxelOf(index),
        before = this.#before.get(index),
        after = mask.values[index];
      if (before === after) continue;
      const last = runs.at(-1) ?? [];
      if (last[0] === x && last[1] === y && last[2] + last[3] === z && last[4] === before && last[5] === after)
        last[3]++;
      else runs.push([x, y, z, 1, before, after]);
    }
    if (runs.length) correctionsOf(entry).add(this.opened, { runs, isBySlider, keepsCopy });
  }
}

/** One case's edits in this page. Each has `runs` of [x, y, z, length along z, label before, label after]. */
class Corrections {
  done = [];
  undone = [];
  /** Resolves to the mask's version once the edits so far are saved, or to null if one of them was refused. */
  saved = Promise.resolve(null);
  /** The version of the mask on the screen, which is null while an edit is on its way. */
  version = null;

  constructor(entry) {
    this.entry = entry;
  }

  /** Takes up the mask as it was just read. Edits of another version can no longer be undone. */
  startFrom(version) {
    if (version !== this.version) Object.assign(this, { done: [], undone: [] });
    Object.assign(this, { version, saved: Promise.resolve(version) });
  }

  add(opened, edit) {
    this.done.push(edit);
    this.undone = [];
    this.#save(opened, edit.runs, edit.keepsCopy);
  }

  undo(opened) {
    if (!this.done.length) return;
    this.undone.push(this.done.pop());
    const backwards = ([x, y, z, length, before, after]) => [x, y, z, length, after, before];
    this.#apply(opened, this.undone.at(-1).runs.map(backwards));
  }

  redo(opened) {
    if (!this.undone.length) return;
    this.done.push(this.undone.pop());
    this.#apply(opened, this.done.at(-1).runs, this.done.at(-1).keepsCopy);
  }

  #apply(opened, runs, keepsCopy = false) {
    let isInBox = true; // a case that was opened again may hold a smaller box than the edit was made in
    for (const [index, label] of voxelsOf(opened.mask, runs)) {
      if (index < 0) isInBox = false;
      else opened.mask.values[index] = label;
    }
    this.#save(opened, runs, keepsCopy);
    if (!isInBox) announce("stale");
  }

  #save(opened, runs, keepsCopy) {
    const earlier = this.saved;
    const sent = send("edits", async () => {
      const version = await earlier;
      if (!version) throw new Refusal(); // it builds on an edit that was refused
      return { case: this.entry.name, version, runs, keeps_copy: keepsCopy };
    });
    const saved = sent.then(
      ({ version }) => {
        if (this.saved === saved) this.#nowAt(version);
        return version;
      },
      ({ message }) => {
        if (message) showAlert(`Your last edit of ${this.entry.name} was not saved. ${message}`);
        if (this.saved === saved && state.entry === this.entry) announce("stale");
        return null;
      },
    );
    Object.assign(this, { saved, version: null });
    opened.maskChanged();
    announce("mask");
  }

  #nowAt(version) {
    this.version = this.entry.version = version;
    announce("verdicts");
  }
}
