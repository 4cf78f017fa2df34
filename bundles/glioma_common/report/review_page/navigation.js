// Going to a case, by a key, the list or a link.
import { correctionsOf } from "review/corrections.js";
import { byId } from "review/dom.js";
import { middleOf, nearestIn, transformed } from "review/geometry.js";
import { openAhead, openCase } from "review/open_case.js";
import { endGesture } from "review/pointer.js";
import { announce, on, state } from "review/state.js";
import { cases, wasCalled } from "review/study.js";
import { between } from "review/visits.js";

const AHEAD_MS = 150;
let latest = null;

/** `upNext` is the case that is likely to follow, whose images are then loaded ahead. */
export async function showCase(entry, upNext = null) {
  endGesture();
  const { opened: earlier, cursor, centre, zoom } = state,
    request = (latest = {});
  if (earlier) earlier.entry.lastPlace = { cursor, centre, zoom };
  if (entry !== state.entry) leaveControls();
  history.replaceState(null, "", `#case=${entry.id}`);
  byId("trouble").textContent = entry.version ? "Loading…" : "This case has no mask.";
  announce("case", { entry, opened: null });
  if (!entry.version) return;
  try {
    const opened = await openCase(entry);
    if (latest !== request) return;
    correctionsOf(entry).startFrom((entry.version = opened.version));
    byId("trouble").textContent = "";
    announce("case", { opened, ...placeIn(opened, earlier) });
  } catch (error) {
    if (latest === request) byId("trouble").textContent = error.message;
  }
  setTimeout(() => loadAhead(request, upNext).catch(() => {}), AHEAD_MS);
}

/** Uses the time in which a person looks at the case. What fails here is reported when it is asked for. */
async function loadAhead(request, upNext) {
  if (latest === request && upNext?.version) await openAhead(upNext);
  for (const sequence of state.opened?.sequences ?? []) {
    if (latest === request) await sequence.decode();
  }
}

/** Space must not press, for the next case, the button that was used for this one. */
function leaveControls() {
  if (!document.activeElement.closest("#search, #filter")) document.activeElement.blur();
}

/** Stays at the same anatomy of the same patient, or returns to where one was, or else goes to the largest lesion. */
function placeIn(opened, earlier) {
  const matrix = earlier && earlier.entry !== opened.entry && between(earlier, opened);
  const moved = (place) => transformed(matrix, place);
  if (matrix) return { cursor: nearestIn(opened.box, moved(state.cursor)), centre: moved(state.centre) };
  const last = opened.entry.lastPlace;
  if (last) return { ...last, cursor: nearestIn(opened.box, last.cursor) };
  return { cursor: opened.startingPlace(), centre: middleOf(opened.box), zoom: 1 };
}

/** Returns the case that the address names: as `#case=NAME`, or by its mask's version. */
export function linkedCase() {
  const { hash } = location,
    name = new URLSearchParams(hash.slice(1).replaceAll("+", "%2B")).get("case");
  return (
    cases.find((entry) => entry.name === name || `#case=${entry.id}` === hash) ??
    cases.find((entry) => wasCalled(entry, name) || (entry.version && `#${entry.version}` === hash))
  );
}

on("stale", () => showCase(state.entry));
