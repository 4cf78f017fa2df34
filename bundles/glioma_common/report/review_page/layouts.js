// Which panes are on the screen, and drawing them when something has changed.
import { byId, html } from "review/dom.js";
import { openCase } from "review/open_case.js";
import { Pane } from "review/pane.js";
import { followPointer } from "review/pointer.js";
import { on, state } from "review/state.js";
import { usesBrush } from "review/tools.js";
import { between, visitsOf } from "review/visits.js";

const MOST_VISITS = 4;
const stage = byId("panes");
let panes = [],
  isDue = false,
  latest = null;

/** Each gives the panes' settings. Text stands in for a pane that cannot be shown. */
const LAYOUTS = {
  planes: ({ plane }) => [plane, ...[0, 1, 2].filter((other) => other !== plane)].map((each) => ({ plane: each })),
  single: ({ plane }) => [{ plane }],
  sequences: ({ plane, opened }) => opened.sequences.map(({ name }) => ({ plane, sequence: name })),
  model: ({ plane, opened }) => [
    opened.model
      ? { plane, caption: "The model's mask", isModel: true }
      : "The model's own mask is not stored for this case.",
    { plane, caption: "This mask" },
  ],
  visits: ({ plane, opened, entry }) => {
    const visits = nearVisits(entry).map((visit) => visitPane(opened, visit, plane));
    return Promise.all(visits.length > 1 ? visits : [{ plane }, "This patient has no other visit with a mask."]);
  },
};

/** Of a long series, takes the first visit and those around this one. */
function nearVisits(entry) {
  const visits = visitsOf(entry);
  if (visits.length <= MOST_VISITS) return visits;
  const first = Math.min(Math.max(visits.indexOf(entry) - 1, 1), visits.length - MOST_VISITS + 1);
  return [visits[0], ...visits.slice(first, first + MOST_VISITS - 1)];
}

async function visitPane(opened, entry, plane) {
  const caption = entry.date ?? entry.name;
  if (entry === opened.entry) return { plane, caption: `${caption}, under review` };
  try {
    const visit = await openCase(entry),
      toVisit = between(opened, visit);
    return toVisit ? { plane, caption, visit, toVisit } : `${entry.name} could not be registered to this visit.`;
  } catch (error) {
    return `${entry.name}: ${error.message}`;
  }
}

async function arrange() {
  const wanted = (latest = state.opened ? LAYOUTS[state.layout](state) : []);
  if (!state.opened) {
    panes = [];
    return stage.replaceChildren();
  }
  stage.ariaBusy = true;
  const settings = await wanted;
  if (latest !== wanted) return;
  const made = settings.map((each) => (typeof each === "string" ? each : new Pane(each)));
  panes = made.filter((each) => each instanceof Pane);
  panes.forEach(followPointer);
  Object.assign(stage.dataset, { layout: state.layout, count: made.length });
  stage.replaceChildren(...made.map((each) => each.figure ?? html.p(each)));
  draw();
  stage.ariaBusy = false;
}

function draw() {
  isDue = false;
  for (const pane of panes) pane.draw();
}

function drawSoon() {
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
}

on("case layout", arrange);
on("view mask tool", drawSoon);
on("tool", () => panes.forEach((pane) => pane.showBrush(usesBrush() ? undefined : null)));
new ResizeObserver(drawSoon).observe(stage);
