// With no server, verdicts stay in the browser, and reach the study as a downloaded review.csv.
import { showAlert } from "review/alert.js";
import { counted, html } from "review/dom.js";
import { announce } from "review/state.js";
import { caseNamed, cases, study, wasCalled } from "review/study.js";
import { allRows } from "review/verdicts.js";

// A browser may share its storage among all pages on disk, so the keys name the folder. Each row has its own key,
// so that no tab writes over another's.
const FOLDER = `glioma-bundles:${location.host}${location.pathname.replace(/[^/]*$/, "")}`;
const ROW = `${FOLDER}:row:`,
  DOWNLOADED = `${FOLDER}:downloaded`;
const keyOf = (row, time) => ROW + JSON.stringify([row.case, row.reviewer, time]);
const ofOtherCases = [];

export function keepInBrowser(row) {
  try {
    localStorage.setItem(keyOf(row, row.reviewed_at), JSON.stringify(row));
    if (row.replaces) localStorage.removeItem(keyOf(row, row.replaces));
  } catch {
    showAlert(
      "The browser's storage is full, so it cannot keep this verdict. Save review.csv before you close the page.",
    );
  }
}

export function readFromBrowser() {
  for (const [key, text] of Object.entries(localStorage)) {
    if (key.startsWith(ROW)) take(JSON.parse(text));
  }
  addEventListener("storage", ({ key, newValue }) => {
    if (key?.startsWith(ROW) && newValue) take(JSON.parse(newValue));
    announce("verdicts");
  });
}

function take(row) {
  const isRenamed = (entry) => entry.version === row.mask_version && wasCalled(entry, row.case);
  const named = caseNamed.get(row.case),
    entry = named?.version === row.mask_version ? named : (cases.find(isRenamed) ?? named);
  (entry?.givenHere ?? ofOtherCases).push(row);
}

function rowsNotInStudy() {
  const waiting = (entry) => allRows(entry).filter((row) => entry.givenHere.includes(row));
  return cases.flatMap((entry) => waiting(entry).map((row) => ({ ...row, case: entry.name })));
}

/** The file has every row, since it may take the place of the study's own. */
export function download() {
  // The apostrophe keeps a spreadsheet from running text as a formula.
  const quoted = (text) => `"${text.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const cell = (value) => quoted(value === true ? "yes" : value || "");
  const rows = [...study.other_verdicts, ...ofOtherCases, ...cases.flatMap(allRows)];
  const text = [
    `\ufeff${study.columns}`,
    ...rows.map((row) => study.columns.map((column) => cell(row[column]))),
    "",
  ].join("\r\n");
  html.a({ href: URL.createObjectURL(new Blob([text], { type: "text/csv" })), download: "review.csv" }).click();
  localStorage.setItem(DOWNLOADED, JSON.stringify(rowsNotInStudy().map((row) => row.reviewed_at)));
  announce("saving");
}

/** A page cannot know whether a download was cancelled. Only a row that came back in the study is known to be saved. */
export function browserNotice() {
  const rows = rowsNotInStudy(),
    offered = new Set(JSON.parse(localStorage.getItem(DOWNLOADED)));
  const casesOf = (some) => counted(new Set(some.map((row) => row.case)).size, "case");
  const unsaved = rows.filter((row) => !offered.has(row.reviewed_at));
  if (unsaved.length)
    return ["warning", `Your review of ${casesOf(unsaved)} is only in this browser. Click Save review.csv.`];
  if (!rows.length) return ["quiet", "Every verdict is in the study's tables."];
  const advice =
    "Move review.csv into the study's folder, and run glioma-bundles report. If you cancelled the download, save again.";
  return ["warning", `Your review of ${casesOf(rows)} is not in the tables yet. ${advice}`];
}
