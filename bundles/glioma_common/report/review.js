const byId = (id) => document.getElementById(id);
const { cases } = content;
const COLUMNS = ["case", "verdict", "comment", "mask_version", "reviewed_at"];
const state = { index: 0, view: null, sequence: "T1c", plane: 0, outline: true, unsaved: false };

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

// Verdicts: those of review.csv, unless this browser has a later one on the same version of a mask.
const verdicts = new Map(content.verdicts.map((verdict) => [verdict.mask_version, verdict]));
const storageKey = (version) => `glioma-bundles:${version}`;
for (const { version } of cases) {
  const stored = JSON.parse(localStorage.getItem(storageKey(version)));
  if (stored && stored.reviewed_at > (verdicts.get(version)?.reviewed_at ?? "")) {
    verdicts.set(version, stored);
    state.unsaved = true;
  }
}

function judge(change) {
  const { name, version } = cases[state.index];
  if (!version || !state.view) return; // no verdict on a mask that was not seen
  const earlier = verdicts.get(version) ?? { case: name, verdict: "", comment: "", mask_version: version };
  verdicts.set(version, { ...earlier, ...change, reviewed_at: new Date().toISOString() });
  localStorage.setItem(storageKey(version), JSON.stringify(verdicts.get(version)));
  state.unsaved = true;
  showVerdicts();
}

function giveVerdict(verdict) {
  judge({ verdict: verdicts.get(cases[state.index].version)?.verdict === verdict ? "" : verdict });
}

function save() {
  // The apostrophe keeps a spreadsheet from running text as a formula.
  const cell = (text) => `"${text.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const rows = [...verdicts.values()].map((verdict) => COLUMNS.map((column) => cell(verdict[column])));
  const text = ["\ufeff" + COLUMNS, ...rows, ""].join("\r\n");
  element("a", "", { href: URL.createObjectURL(new Blob([text], { type: "text/csv" })), download: "review.csv" }).click();
  state.unsaved = false;
  showVerdicts();
}

function showVerdicts() {
  const given = cases.map(({ version }) => verdicts.get(version)?.verdict);
  items.forEach((item, index) => {
    item.dataset.mark = given[index] || (cases[index].status === "ok" ? "" : cases[index].status);
    item.ariaCurrent = index === state.index;
  });
  for (const button of byId("verdicts").children) button.ariaPressed = button.value === given[state.index];
  byId("progress").textContent = `${given.filter(Boolean).length} of ${cases.filter((each) => each.version).length} done.`;
  byId("unsaved").textContent = state.unsaved ? "Some verdicts are not in review.csv yet." : "Keep it beside this page, and run again.";
}

function showCase(index) {
  const shown = cases[index];
  if (!shown) return;
  Object.assign(state, { index, view: null });
  byId("name").textContent = shown.name;
  const confidence = shown.confidence === null ? "" : `, confidence ${shown.confidence.toFixed(2)}`;
  byId("facts").textContent = shown.version ? `${shown.status}, ${shown.source} mask${confidence}` : shown.status;
  for (const region of Object.keys(regions)) {
    const measured = shown.volumes[region], estimate = shown.volumes[`${region}_estimate`];
    const prefix = estimate === undefined ? "" : "estimate: ", volume = measured ?? estimate ?? null;
    byId(region).textContent = volume === null ? "" : `${prefix}${volume.toFixed(1)} mL`;
  }
  byId("findings").replaceChildren(...shown.findings.map((each) => element("p", each.message, { className: each.severity })));
  byId("comment").value = verdicts.get(shown.version)?.comment ?? "";
  byId("picture").width = 0;
  byId("trouble").textContent = shown.version ? "Loading…" : "This case has no mask.";
  items[index].scrollIntoView({ block: "nearest" });
  history.replaceState(null, "", `#${encodeURIComponent(shown.version || index)}`);
  showVerdicts();
  if (shown.version) {
    const script = document.body.appendChild(element("script", "", { src: shown.script }));
    script.onload = script.onerror = () => {
      script.remove();
      if (cases[state.index] === shown && state.loaded !== shown.version) {
        byId("trouble").textContent = "Its images are missing, or of a later run. Reload this page in the output folder.";
      }
    };
  }
}

// Each case's script calls this.
async function showView(view) {
  if (view.version !== cases[state.index].version) return;
  state.loaded = view.version;
  view.voxels = await Promise.all(view.sequences.map((sequence) => decodeSequence(sequence, view.shape)));
  if (view.version !== cases[state.index].version) return;
  view.labelAt = decodeMask(view.mask);
  state.view = view;
  byId("trouble").textContent = "";
  byId("sequences").replaceChildren(...view.sequences.map(({ name }, number) => element("button", name, { onclick: () => showSequence(number) })));
  showSequence(Math.max(view.sequences.findIndex(({ name }) => name === state.sequence), 0), false);
  showPlane(state.plane);
}

function showSequence(number, redraw = true) {
  const sequence = state.view?.sequences[number];
  if (!sequence) return;
  Object.assign(state, { sequence: sequence.name, number });
  [...byId("sequences").children].forEach((button, each) => (button.ariaPressed = each === number));
  byId("level").value = (sequence.white + 15) / 2;
  byId("window").value = sequence.white - 15;
  if (redraw) draw();
}

function showPlane(number) {
  if (!state.view) return;
  state.plane = number;
  [...byId("planes").children].forEach((button, each) => (button.ariaPressed = each === number));
  byId("slice").max = state.view.shape[PLANES[number].normal] - 1;
  byId("slice").value = thickestSlice(state.view, PLANES[number]);
  draw();
}

function draw() {
  if (!state.view) return;
  const [slice, level, width] = ["slice", "level", "window"].map((id) => byId(id).valueAsNumber);
  const voxels = state.view.voxels[state.number];
  drawSlice(byId("picture"), state.view, { voxels, plane: PLANES[state.plane], slice, level, width, outline: state.outline });
  byId("position").textContent = `Slice ${slice + 1} of ${Number(byId("slice").max) + 1}`;
}

function nudge(id, by) {
  byId(id).value = byId(id).valueAsNumber + by;
  draw();
}

function toggleOutline() {
  byId("outline").ariaPressed = state.outline = !state.outline;
  draw();
}

const KEYS = {
  arrowright: () => showCase(state.index + 1),
  arrowleft: () => showCase(state.index - 1),
  arrowup: () => nudge("slice", 1),
  arrowdown: () => nudge("slice", -1),
  ...Object.fromEntries([0, 1, 2, 3].map((number) => [number + 1, () => showSequence(number)])),
  p: () => showPlane((state.plane + 1) % PLANES.length),
  o: toggleOutline,
  a: () => giveVerdict("accept"),
  r: () => giveVerdict("reject"),
  c: () => giveVerdict("correct"),
  t: () => byId("comment").focus(),
  s: save,
};

document.onkeydown = (event) => {
  const action = event.target === byId("comment") ? event.key === "Escape" && (() => event.target.blur()) : KEYS[event.key.toLowerCase()];
  if (action && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    action();
  }
};
byId("stage").onwheel = (event) => {
  event.preventDefault();
  nudge("slice", -Math.sign(event.deltaY));
};
byId("picture").onpointermove = (event) => {
  if (!event.buttons) return;
  nudge("window", event.movementX);
  nudge("level", event.movementY);
};
for (const id of ["slice", "level", "window"]) byId(id).oninput = draw;
for (const button of byId("verdicts").children) button.onclick = () => giveVerdict(button.value);
byId("planes").append(...PLANES.map(({ name }, number) => element("button", name, { onclick: () => showPlane(number) })));
byId("comment").oninput = (event) => judge({ comment: event.target.value });
byId("outline").onclick = toggleOutline;
byId("save").onclick = save;
const items = cases.map(({ name }, index) => element("li", name, { onclick: () => showCase(index) }));
byId("cases").append(...items);
showCase(Math.max(cases.findIndex(({ version }) => version && `#${version}` === location.hash), 0));
