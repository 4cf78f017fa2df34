// The address says what is shown: #case=NAME, #patient=NAME, or the list with its filters.
const byId = (id) => document.getElementById(id);
const studyTitle = document.title;
let openPatient = null;

// Two programs may percent-encode a name differently. A plus stays a plus.
const decoded = (text) => new URLSearchParams(`text=${text.replaceAll("+", "%2B")}`).get("text");

const patientOf = (row) => byId(`patient=${row.dataset.patient}`);
const listedRows = () => [...cohort.tBodies[0].rows].filter((row) => !row.hidden);

// A case is also found by its former names, unless another case has that name now.
const [places, formerPlaces] = [new Map(), new Map()];
for (const row of rows) {
  const [name, ...formerNames] = row.dataset.names.split(" ");
  const place = { patient: patientOf(row), visitId: `case=${name}` };
  places.set(decoded(place.patient.id), { patient: place.patient });
  places.set(decoded(place.visitId), place);
  for (const former of formerNames) formerPlaces.set(decoded(`case=${former}`), place);
}

function linkNeighbours(patient) {
  const isListed = listedRows().some((row) => patientOf(row) === patient);
  const patients = [...new Set((isListed ? listedRows() : rows).map(patientOf))];
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    const neighbour = patients[patients.indexOf(patient) + step];
    if (neighbour) byId(id).href = `#${neighbour.id}`;
    else byId(id).removeAttribute("href");
  }
}

function reveal(patient) {
  if (patient !== openPatient) byId("patient").innerHTML = patient?.textContent ?? "";
  openPatient = patient;
  byId("study").hidden = Boolean(patient);
  byId("patients").hidden = !patient;
  document.title = patient ? `${patient.dataset.name} – ${studyTitle}` : studyTitle;
}

function showPatient({ patient, visitId }) {
  const isFromList = !openPatient;
  reveal(patient);
  byId("patient-name").textContent = patient.dataset.name;
  byId("back").href = `#${chosenFilters()}`;
  linkNeighbours(patient);
  if (isFromList) byId("patient-name").focus({ preventScroll: true });
  if (!visitId) return scrollTo(0, 0);
  const [header, visit] = [byId("patients").firstElementChild, byId(visitId)];
  const isUnderHeader = !visit.previousElementSibling || getComputedStyle(header).position === "sticky";
  visit.style.scrollMarginTop = `${isUnderHeader ? header.offsetHeight : 0}px`;
  visit.scrollIntoView();
}

function showList(parameters) {
  const left = openPatient;
  reveal(null);
  setFilters(parameters);
  const row = left && listedRows().find((each) => patientOf(each) === left);
  if (row) row.scrollIntoView({ block: "center" });
  else if (!byId("narrowed").hidden) form.scrollIntoView();
  row?.querySelector("a").focus({ preventScroll: true });
}

function followAddress() {
  if (hideFromBlindReader()) return;
  const address = location.hash.slice(1);
  const place = places.get(decoded(address)) ?? formerPlaces.get(decoded(address));
  const [, kind, name] = decoded(address).match(/^(case|patient)=(.*)/s) ?? [];
  byId("unknown").hidden = !kind || Boolean(place);
  byId("unknown").textContent = kind ? `This report has no ${kind} called ${name}.` : "";
  if (place) return showPatient(place);
  showList(new URLSearchParams(address));
  if (kind) scrollTo(0, 0);
}

for (const event of ["input", "change"]) {
  form.addEventListener(event, () => {
    applyFilters();
    if (!openPatient) history.replaceState(null, "", `#${chosenFilters()}`);
  });
}
form.addEventListener("submit", (event) => event.preventDefault());
byId("print").addEventListener("click", () => print());
addEventListener("hashchange", followAddress);
followAddress();
