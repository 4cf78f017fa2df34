// Keeping up with the server: other reviewers' verdicts, new figures, and a mask that was changed elsewhere.
import { showAlert } from "review/alert.js";
import { correctionsOf } from "review/corrections.js";
import { isDragging } from "review/pointer.js";
import { tables } from "review/saving.js";
import { ask, connection, reportTrouble } from "review/server.js";
import { announce, state } from "review/state.js";
import { caseNamed, study } from "review/study.js";

const EVERY_MS = 1500;
let since = study.time;

export async function followServer() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
    if (!document.hidden && !connection.waiting) await takeNews().catch(({ message }) => reportTrouble(message));
  }
}

async function takeNews() {
  const { entry, opened } = state,
    corrections = correctionsOf(entry);
  const { changes, trouble: wasLost } = connection,
    news = await ask("news", entry, { since });
  if (connection.changes !== changes) return; // it is older than what the page has just done
  reportTrouble("");
  since = news.time;
  for (const [name, verdicts] of Object.entries(news.verdicts)) Object.assign(caseNamed.get(name) ?? {}, { verdicts });
  for (const [name, described] of Object.entries(news.cases)) {
    const known = caseNamed.get(name) ?? {};
    // The open case keeps the version of the mask that is on the screen.
    Object.assign(known, described, known === state.entry && state.opened ? { version: known.version } : {});
  }
  if (Object.keys(news.cases).some((name) => !caseNamed.has(name)))
    showAlert("The study has new cases. Reload this page to see them.");
  if (Object.keys(news.cases).length) announce("details");
  if (Object.keys({ ...news.cases, ...news.verdicts }).length) announce("verdicts");
  Object.assign(tables, { areBehind: news.is_busy, trouble: news.trouble });
  announce("saving");

  const isAsAsked = state.entry === entry && state.opened === opened && !isDragging();
  if (isAsAsked && !opened && (wasLost || news.cases[entry.name])) announce("stale");
  if (isAsAsked && opened && news.version && news.version !== corrections.version) {
    showAlert(
      `The mask of ${entry.name} was changed elsewhere, by another reviewer or program. You now see their version.`,
    );
    announce("stale");
  }
}
