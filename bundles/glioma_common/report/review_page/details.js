// What is known of the chosen case: its findings, volumes, lesions, visits and files.
import { goTo } from "review/case_list.js";
import { byId, fill, html, swatch } from "review/dom.js";
import { reader } from "review/reader.js";
import { crosshairPlaced } from "review/resize_slider.js";
import { on, state } from "review/state.js";
import { BACKGROUND, regions, study } from "review/study.js";
import { relabel } from "review/tools.js";
import { jumpToPiece } from "review/viewing.js";
import { visitsOf } from "review/visits.js";

const MOST_LESIONS = 50;
const SOURCES = { model: "The model's mask", corrected: "A corrected mask", given: "A mask from another tool" };
let lastLesion = 0;

const millilitres = (volume) => `${volume.toFixed(volume && volume < 1 ? 2 : 1)} mL`;

function showFacts({ entry }) {
  byId("name").textContent = entry.name;
  document.title = `${entry.name} · Review`;
  const confidence = entry.confidence === null ? "" : `confidence ${entry.confidence.toFixed(2)}`;
  const facts = [SOURCES[entry.source] ?? entry.status, confidence, entry.date];
  byId("facts").textContent = facts.filter(Boolean).join(" · ");
  Object.assign(byId("report"), { href: `report.html#case=${entry.id}`, hidden: reader.isBlind });
}

function showFindings({ entry }) {
  const shown = entry.findings.filter(({ code }) => !(reader.isBlind && code === "review_outdated"));
  const paragraph = ({ severity, message, advice }) =>
    html.p({ className: severity }, message, severity !== "note" && html.span({ className: "advice" }, advice));
  fill("findings", shown.filter(({ severity }) => severity !== "note").map(paragraph));
  fill("notes", shown.filter(({ severity }) => severity === "note").map(paragraph));
}

function showVolumes({ entry, opened }) {
  const rows = regions.map(({ code, name, colour, labels }) => {
    const estimate = entry.volumes[`${code}_estimate`],
      stored = entry.volumes[code] ?? estimate ?? null;
    const drawn = opened && labels.reduce((sum, label) => sum + opened.survey.counts[label], 0) * opened.voxelMl;
    if (stored === null && !opened?.survey.counts[labels[0]]) return null;
    const about = estimate !== undefined && "about ";
    return html.tr(html.td(swatch(colour), name), html.td(about, millilitres(drawn ?? stored)));
  });
  fill("volumes", rows.filter(Boolean));
}

function goToLesion(number) {
  lastLesion = number;
  jumpToPiece(state.opened.survey.lesions[number]);
  crosshairPlaced();
}

export function nextLesion(by) {
  const count = state.opened?.survey.lesions.length;
  if (count) goToLesion((lastLesion + by + count) % count);
}

function removeButton(lesion, number) {
  // The second click of a double click lands on the lesion that has moved up the list.
  const onclick = ({ detail: clicks }) => clicks < 2 && relabel(lesion, BACKGROUND);
  return html.button({ title: "Remove this lesion", ariaLabel: `Remove lesion ${number + 1}`, onclick }, "×");
}

function showLesions({ entry, opened }) {
  const { lesions = [], cavity = [] } = opened?.survey ?? {};
  // The study's figures lag a moment behind an edit.
  const isMeasured = entry.measured_version === entry.version && entry.lesions.length === lesions.length;
  const items = lesions.slice(0, MOST_LESIONS).map((lesion, number) => {
    const facts = [millilitres(lesion.length * opened.voxelMl), ...(isMeasured ? entry.lesions[number] : [])];
    const jump = { title: "Go to this lesion. Key L goes to the next one", onclick: () => goToLesion(number) };
    const button = html.button(jump, html.b(`${number + 1}`), facts.join(" · "));
    return html.li(button, opened.canBeCorrected && removeButton(lesion, number));
  });
  const more = lesions.length - items.length;
  if (more)
    items.push(html.li({ className: "quiet" }, `There are ${more} smaller lesions too. Press L to go through them.`));
  if (cavity.length) items.push(html.li(html.button({ onclick: () => jumpToPiece(cavity) }, "Resection cavity")));
  fill("lesions", items);
}

function showVisits({ entry }) {
  const items = visitsOf(entry).map((visit) => {
    const properties = { title: visit.name, ariaPressed: visit === entry, onclick: () => goTo(visit) };
    const response = !reader.isBlind && visit.response.replaceAll("_", " ");
    return html.li(html.button(properties, html.b(visit.date ?? visit.name), response));
  });
  fill("visits", items.length > 1 ? items : []);
}

function showFiles({ entry }) {
  const { mask, cavity, images = [] } = entry.files;
  const folder = study.is_served ? study.folder : decodeURIComponent(location.pathname).replace(/[^/]*$/, "");
  const named = { Folder: [folder + entry.name], Images: images, Mask: [mask], Cavity: [cavity] };
  const lines = ([kind, names]) => (names[0] ? [html.dt(kind), ...names.map((name) => html.dd(name))] : []);
  fill("files", mask ? Object.entries(named).flatMap(lines) : []);
}

function showAll() {
  if (!state.entry) return;
  for (const show of [showFacts, showFindings, showVolumes, showLesions, showVisits, showFiles]) show(state);
}

on("case", () => (lastLesion = 0));
on("case details", showAll);
// Counting the lesions can wait until the edit is on the screen. Till then their buttons would act on the old ones.
on("mask", async () => {
  byId("lesions").inert = true;
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  showAll();
  byId("lesions").inert = false;
});
