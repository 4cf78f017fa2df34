// The list of cases, with its search, its filter and the progress.
import { byId, html } from "review/dom.js";
import { clamp } from "review/geometry.js";
import { showCase } from "review/navigation.js";
import { on, state } from "review/state.js";
import { cases } from "review/study.js";
import { isDone, ownVerdict, verdictOn, WORDS } from "review/verdicts.js";

const FILTERS = {
  all: () => true,
  open: (entry) => entry.version && !ownVerdict(entry).verdict,
  warning: (entry) => entry.status !== "ok",
  correct: (entry) => verdictOn(entry) === "correct",
  disputed: (entry) => verdictOn(entry) === "disputed",
  reject: (entry) => verdictOn(entry) === "reject",
};
const items = new Map(cases.map((entry) => [entry, html.li({ onclick: () => goTo(entry) }, entry.name)]));

/** Returns the listed case that follows, or precedes, and that `accepts` takes. */
function neighbour(entry, by, accepts = () => true) {
  for (let index = cases.indexOf(entry) + by; cases[index]; index += by) {
    if (!items.get(cases[index]).hidden && accepts(cases[index])) return cases[index];
  }
  return null;
}

export function goTo(entry, by = 1) {
  if (entry) showCase(entry, neighbour(entry, by));
}

export const stepCase = (by) => goTo(neighbour(state.entry, by), by);

export function nextOpenCase() {
  goTo(neighbour(state.entry, 1, FILTERS.open) ?? neighbour(null, 1, FILTERS.open));
}

/** A case that has just been given a verdict stays in the list until the filter is used again. */
function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/),
    accepts = FILTERS[byId("filter").value];
  for (const [entry, item] of items) {
    const text = `${entry.name} ${entry.patient}`.toLowerCase();
    item.hidden = !accepts(entry) || !words.every((word) => text.includes(word));
  }
  byId("no-match").hidden = Boolean(neighbour(null, 1));
}

function markOf(entry) {
  const verdict = verdictOn(entry);
  if (verdict) return [verdict, WORDS[verdict]];
  if (entry.source === "corrected") return ["corrected", "corrected"];
  return entry.status === "ok" ? ["", ""] : [entry.status, entry.status];
}

function showMarks() {
  for (const [entry, item] of items) {
    const [kind, mark] = markOf(entry);
    if ((item.dataset.kind ?? "") !== kind) Object.assign(item.dataset, { kind, mark });
  }
  const withMask = cases.filter(({ version }) => version),
    done = withMask.filter(isDone).length;
  byId("progress").textContent = `${done} of ${withMask.length} done`;
  Object.assign(byId("progress-bar"), { max: withMask.length || 1, value: done });
}

function showChosen() {
  byId("cases").querySelector("[aria-current]")?.removeAttribute("aria-current");
  const list = byId("cases"),
    item = items.get(state.entry);
  item.ariaCurrent = true;
  // Only the list scrolls. In a narrow window, the images would otherwise leave the screen.
  if (!item.hidden)
    list.scrollTop = clamp(list.scrollTop, item.offsetTop + item.offsetHeight - list.clientHeight, item.offsetTop);
}

for (const item of items.values()) byId("cases").append(item);
byId("search").oninput = byId("filter").onchange = filter;
byId("search").onkeydown = ({ key, target }) => {
  if (key !== "Enter") return;
  target.blur();
  goTo(neighbour(null, 1));
};
on("case", showChosen);
on("reader", filter);
on("verdicts details", showMarks);
showMarks();
