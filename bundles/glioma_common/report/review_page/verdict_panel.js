// Giving a verdict or a comment, and the list of all that were given.
import { showAlert } from "review/alert.js";
import { correctionsOf } from "review/corrections.js";
import { byId, fill, html, press } from "review/dom.js";
import { askForName, reader } from "review/reader.js";
import { save } from "review/saving.js";
import { announce, on, state } from "review/state.js";
import { newRow, ownVerdict, standing, verdictOn, visibleRows, WORDS } from "review/verdicts.js";

const comment = byId("comment");
let draft = null; // the last row of the comment that is being typed, which the next one replaces

/** Saves a change to one's own verdict, on the mask as it is on the screen, and so after the edits so far. */
async function saveOwnRow(changes, isTyping = false) {
  const { entry, opened } = state;
  if (!opened) return; // no verdict on a mask that was not seen
  if (!reader.name) return askForName();
  const version = await correctionsOf(entry).saved;
  if (!version && !isTyping)
    return showAlert(`Your verdict on ${entry.name} was not saved, because the mask has changed. Review it again.`);
  const row = newRow(entry, version ?? entry.version, changes);
  const goesOn = isTyping && draft?.case === row.case && draft.mask_version === row.mask_version;
  if (goesOn) row.replaces = draft.reviewed_at;
  draft = isTyping ? row : null;
  save(entry, row);
  announce("verdicts");
}

/** Giving the same verdict again changes nothing, so that a double click is harmless. */
export function giveVerdict(verdict) {
  const isEdited = !correctionsOf(state.entry).version;
  if (isEdited || verdict !== ownVerdict(state.entry).verdict) saveOwnRow({ verdict });
}

function historyItem(row, entry, counting) {
  const time = new Date(row.reviewed_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const said = WORDS[row.verdict] ?? (row.comment ? "commented" : "verdict withdrawn");
  return html.li(
    { className: counting.includes(row) ? "" : "past" },
    html.span(`${row.reviewer || "No name"}: `, html.span({ className: row.verdict }, said)),
    row.comment && html.q(row.comment),
    html.span({ className: "quiet" }, time, row.mask_version !== entry.version && ", on another version of the mask"),
  );
}

/** A verdict to which its reviewer then only added a comment is listed once. */
function isWorthListing(row, index, rows) {
  const next = rows[index + 1];
  return row.comment || !next?.comment || ["reviewer", "verdict", "mask_version"].some((key) => next[key] !== row[key]);
}

function show() {
  const { entry, opened } = state;
  if (!entry) return;
  const own = ownVerdict(entry),
    counting = standing(entry),
    verdict = verdictOn(entry);
  const isEdited = opened && !correctionsOf(entry).version; // the verdicts are of the mask before that edit
  press(byId("verdicts"), isEdited ? "" : own.verdict);
  for (const control of [...byId("verdicts").children, comment]) control.disabled = !entry.version;
  comment.readOnly = !opened;
  if (document.activeElement !== comment) comment.value = own.comment;
  byId("withdraw").hidden = !own.verdict;
  const names = counting.filter((row) => row.verdict && row.reviewer).map((row) => row.reviewer);
  const text = verdict ? [WORDS[verdict], names.join(", ")].filter(Boolean).join(" · ") : "no verdict on this mask yet";
  byId("standing").textContent = entry.version && !isEdited ? text : "";
  byId("standing").className = verdict || "quiet";
  const listed = visibleRows(entry).filter(isWorthListing);
  fill("history", listed.map((row) => historyItem(row, entry, counting)).reverse());
}

for (const button of byId("verdicts").children) button.onclick = () => giveVerdict(button.value);
byId("withdraw").onclick = () => giveVerdict("");
comment.oninput = () => saveOwnRow({ comment: comment.value.trim() }, true);
comment.onfocus = () => {
  draft = null;
  if (reader.name) return;
  comment.blur();
  askForName();
};
on("case mask verdicts", show);
