// A patient's visits, and where the anatomy of one lies in another.
import { matrixOf } from "review/geometry.js";
import { caseNamed } from "review/study.js";

/** Returns the visits that have a mask, the earliest first. */
export const visitsOf = (entry) => entry.visits.map((name) => caseNamed.get(name)).filter(Boolean);

/** Returns the matrix from one open case's voxels to another's, or null if the visits could not be aligned. */
export function between(from, to) {
  const visits = visitsOf(from.entry),
    [start, end] = [from, to].map(({ entry }) => visits.indexOf(entry));
  const steps = visits.slice(Math.min(start, end) + 1, Math.max(start, end) + 1);
  if (start < 0 || end < 0 || !from.toWorld || !to.toWorld || steps.some(({ placement }) => !placement)) return null;
  // Each placement maps a visit's world to that of the visit before.
  const backwards = steps.reduce((matrix, { placement }) => matrix.multiply(matrixOf(placement)), new DOMMatrix());
  const toOtherWorld = start > end ? backwards : backwards.inverse();
  return to.toWorld.inverse().multiply(toOtherWorld).multiply(from.toWorld);
}
