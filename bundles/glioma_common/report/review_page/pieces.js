// The connected pieces of a mask, as lists of indices.
import { AXES } from "review/geometry.js";
import { isTumour } from "review/study.js";

const STEPS = [-1, 0, 1];
const CUBE = STEPS.flatMap((x) => STEPS.flatMap((y) => STEPS.map((z) => [x, y, z])));
const TOUCHING = CUBE.filter((step) => step.some(Boolean));
export const FACING = TOUCHING.filter((step) => step.filter(Boolean).length === 1);

/** Returns the seeds, and all that can be reached from them through voxels that `joins` accepts by their index. */
export function flood(mask, seeds, joins, steps = TOUCHING, seen = new Uint8Array(mask.values.length)) {
  const found = [...seeds],
    [width, depth, height] = mask.shape;
  const offsets = Int32Array.from(steps, ([x, y, z]) => (x * depth + y) * height + z);
  for (const index of found) seen[index] = 1;
  for (let next = 0; next < found.length; next++) {
    const from = found[next],
      z = from % height,
      y = ((from - z) / height) % depth,
      x = Math.floor(from / (depth * height));
    const isOnEdge = !x || !y || !z || x === width - 1 || y === depth - 1 || z === height - 1;
    for (let step = 0; step < offsets.length; step++) {
      const index = from + offsets[step];
      if (seen[index] !== 0) continue;
      if (isOnEdge && mask.indexOf(...mask.voxelOf(from).map((own, axis) => own + steps[step][axis])) < 0) continue;
      if (joins(index)) {
        seen[index] = 1;
        found.push(index);
      }
    }
  }
  return found;
}

/** Returns the piece at a voxel: that of its own label, or else the whole lesion. */
export function pieceAt(mask, voxel, wholeLesion) {
  const label = mask.at(...voxel),
    { values } = mask;
  if (!label) return [];
  const joins =
    wholeLesion && isTumour(label) ? (index) => isTumour(values[index]) : (index) => values[index] === label;
  return flood(mask, [mask.indexOf(...voxel)], joins);
}

/** Returns the lesions in the order of lesions.csv, the cavity's voxels, and the number of voxels of each label. */
export function survey(mask) {
  const { values } = mask,
    seen = new Uint8Array(values.length),
    joins = (index) => isTumour(values[index]);
  const lesions = [],
    cavity = [],
    counts = [0, 0, 0, 0, 0];
  for (let index = 0; index < values.length; index++) {
    if (!values[index]) continue;
    counts[values[index]]++;
    if (!joins(index)) cavity.push(index);
    else if (!seen[index]) lesions.push(flood(mask, [index], joins, TOUCHING, seen));
  }
  return { lesions: lesions.sort((first, second) => second.length - first.length), cavity, counts };
}

/** Returns a voxel of the piece that is near its largest section in each plane. The inner labels count for more. */
export function centralVoxelOf(mask, piece) {
  const sums = mask.shape.map((size) => new Float64Array(size));
  for (const index of piece) {
    const voxel = mask.voxelOf(index);
    for (const axis of AXES) sums[axis][voxel[axis] - mask.start[axis]] += mask.values[index];
  }
  const peak = sums.map((sum, axis) => mask.start[axis] + sum.indexOf(Math.max(...sum)));
  return nearestOf(mask, piece, peak).voxel;
}

export function nearestOf(mask, piece, place) {
  let nearest = { distance: Infinity };
  for (const index of piece) {
    const voxel = mask.voxelOf(index);
    const distance = (voxel[0] - place[0]) ** 2 + (voxel[1] - place[1]) ** 2 + (voxel[2] - place[2]) ** 2;
    if (distance < nearest.distance) nearest = { voxel, distance };
  }
  return nearest;
}
