// What is known of the chosen case: its findings, volumes, lesions, visits and files.
import { goTo } from "review/case_list.js";
import { byId, element, fill, swatch } from "review/dom.js";
import { reader } from "review/reader.js";
import { crosshairPlaced } from "review/resize_slider.js";
import { on, state } from "review/state.js";
import { BACKGROUND, regions, study } from "review/study.js";
import { relabel } from "review/tools.js";
import { jumpToPiece } from "review/viewing.js";
import { visitsOf } from "review/visits.js";

const MOST_LESIONS = 50;
const SOURCES = { model: "The model's mask", corrected: "A corrected mask", given: "A given mask" };
let lastLesion = 0;

const millilitres = (volume) => `${volume.toFixed(volume && volume < 1 ? 2 : 1)} mL`;
const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, ...[cell].flat())));

/** The study's figures lag a moment behind an edit. */
const isMeasured = ({ entry }) => entry.measured_version === entry.version;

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
    element(
      "p",
      { className: severity },
      message,
      advice && severity !== "note" && element("span", { className: "advice" }, advice),
    );
  fill("findings", shown.filter(({ severity }) => severity !== "note").map(paragraph));
  fill("notes", shown.filter(({ severity }) => severity === "note").map(paragraph));
}

function showVolumes({ entry, opened }) {
  const rows = regions.map(({ code, name, colour, labels }) => {
    const estimate = entry.volumes[`${code}_estimate`],
      stored = entry.volumes[code] ?? estimate ?? null;
    const drawn = opened && labels.reduce((sum, label) => sum + opened.survey.counts[label], 0) * opened.voxelMl;
    if (stored === null && !opened?.survey.counts[labels[0]]) return null;
    return row([swatch(colour), name], `${estimate === undefined ? "" : "about "}${millilitres(drawn ?? stored)}`);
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

function showLesions({ entry, opened }) {
  const lesions = opened?.survey.lesions ?? [];
  const measured = isMeasured(state) && entry.lesions.length === lesions.length ? entry.lesions : [];
  const items = lesions.slice(0, MOST_LESIONS).map((lesion, number) => {
    const facts = [millilitres(lesion.length * opened.voxelMl), ...(measured[number] ?? [])].join(" · ");
    const jump = element(
      "button",
      { title: "Go to it. Key L takes the next", onclick: () => goToLesion(number) },
      element("b", {}, `${number + 1}`),
      facts,
    );
    const remove = element(
      "button",
      {
        title: "Remove this lesion",
        ariaLabel: `Remove lesion ${number + 1}`,
        // The second click of a double click lands on the lesion that has moved up the list.
        onclick: ({ detail: clicks }) => clicks < 2 && relabel(lesion, BACKGROUND),
      },
      "×",
    );
    return element("li", {}, jump, opened.canBeCorrected && remove);
  });
  const more = lesions.length - items.length;
  if (more) items.push(element("li", { className: "quiet" }, `And ${more} smaller ones, which L goes to.`));
  const cavity = opened?.survey.cavity ?? [];
  if (cavity.length)
    items.push(element("li", {}, element("button", { onclick: () => jumpToPiece(cavity) }, "Resection cavity")));
  fill("lesions", items);
}

function showVisits({ entry }) {
  const visits = visitsOf(entry);
  const item = (visit) => {
    const label = [
      element("b", {}, visit.date ?? visit.name),
      reader.isBlind ? "" : visit.response.replaceAll("_", " "),
    ];
    return element(
      "li",
      {},
      element("button", { title: visit.name, ariaPressed: visit === entry, onclick: () => goTo(visit) }, ...label),
    );
  };
  fill("visits", visits.length > 1 ? visits.map(item) : []);
}

function showFiles({ entry }) {
  const { mask, cavity, images = [] } = entry.files;
  const folder = study.is_served ? study.folder : decodeURIComponent(location.pathname).replace(/[^/]*$/, "");
  const named = [
    ["Folder", [folder + entry.name]],
    ["Images", images],
    ["Mask", [mask]],
    ["Cavity", [cavity]],
  ];
  const lines = named
    .filter(([, names]) => names[0])
    .flatMap(([kind, names]) => [element("dt", {}, kind), ...names.map((name) => element("dd", {}, name))]);
  fill("files", mask ? lines : []);
}

function showAll() {
  if (!state.entry) return;
  for (const show of [showFacts, showFindings, showVolumes, showLesions, showVisits, showFiles]) show(state);
}

on("case", () => (lastLesion = 0));
on("case details", showAll);
// Counting the lesions can wait until the edit is on the screen. Till then their buttons would act on the old ones.
on("mask", () => {
  byId("lesions").inert = true;
  requestAnimationFrame(() =>
    setTimeout(() => {
      showAll();
      byId("lesions").inert = false;
    }),
  );
});
