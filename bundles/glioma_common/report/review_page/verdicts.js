// The verdicts on each case: those of the study's files, and those given here. results/verdicts.py has the same rules.
import { reader } from "review/reader.js";

export const WORDS = { accept: "accepted", reject: "rejected", correct: "to be corrected", disputed: "disputed" };
const NONE = { verdict: "", comment: "" };

const personOf = (name) => name.toLowerCase();
const isOwn = (row) => personOf(row.reviewer) === personOf(reader.name);

/** A time that a spreadsheet cut to the minute is read as that minute's end. */
function isSameRow(stored, given) {
  const times = [given.reviewed_at, `${given.reviewed_at.slice(0, 17)}59.999Z`];
  return personOf(stored.reviewer) === personOf(given.reviewer) && times.includes(stored.reviewed_at);
}

/** Returns every row of a case, the earliest first, without the drafts of comments that were then typed on. */
export function allRows(entry) {
  const { verdicts: stored, givenHere: here } = entry;
  if (!here.length) return stored;
  const notStored = here.filter((given) => !stored.some((row) => isSameRow(row, given)));
  const drafts = new Set(here.map(({ reviewer, replaces }) => reviewer + replaces));
  const rows = [...stored, ...notStored].filter(({ reviewer, reviewed_at }) => !drafts.has(reviewer + reviewed_at));
  return rows.sort((first, second) => Date.parse(first.reviewed_at) - Date.parse(second.reviewed_at));
}

export const visibleRows = (entry) => (reader.isBlind ? allRows(entry).filter(isOwn) : allRows(entry));

/** Returns each reviewer's last row on the present mask. A verdict with a name takes the place of one without. */
export function standing(entry) {
  const latest = new Map();
  for (const row of visibleRows(entry)) {
    if (row.mask_version !== entry.version) continue;
    if (row.verdict) latest.delete("");
    latest.set(personOf(row.reviewer), row);
  }
  return [...latest.values()];
}

export const ownVerdict = (entry) => (reader.name && standing(entry).find(isOwn)) || NONE;

export function verdictOn(entry) {
  const words = new Set(standing(entry).flatMap(({ verdict }) => verdict || []));
  return words.size > 1 ? "disputed" : ([...words][0] ?? "");
}

export const isDone = (entry) => ["accept", "reject"].includes(verdictOn(entry));

/** Makes the reviewer's next row on a version of the mask. It is later than their last, whatever the clock says. */
export function newRow(entry, version, changes) {
  const own = allRows(entry).filter(isOwn),
    { verdict, comment } = own.findLast((row) => row.mask_version === version) ?? NONE;
  const time = Math.max(Date.now(), ...own.map((row) => Date.parse(row.reviewed_at) + 1));
  const who = { reviewer: reader.name, blind: reader.isBlind, reviewed_at: new Date(time).toISOString() };
  return { case: entry.name, verdict, comment, mask_version: version, ...who, ...changes };
}
