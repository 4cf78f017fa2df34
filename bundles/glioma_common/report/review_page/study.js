// What the page was written with: the cases, the least reliable first, and the labels.
import { byId } from "review/dom.js";

export const study = JSON.parse(byId("study").textContent);
/** `givenHere` gets the verdicts that are given in this browser. */
export const cases = study.cases.map((entry) => ({ ...entry, givenHere: [] }));
export const caseNamed = new Map(cases.map((entry) => [entry.name, entry]));

/** A former name may be an old patient ID, so the page has only its CRC-32, as `name_hash` in core/privacy.py gives it. */
export function wasCalled(entry, name) {
  let crc = -1;
  for (const byte of new TextEncoder().encode(name)) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return entry.former_name_hashes.includes(`crc32:${~crc >>> 0}`);
}

export const [BACKGROUND, OEDEMA, CORE, ENHANCING, CAVITY] = [0, 1, 2, 3, 4];

/** Each has a `code` such as WT, a `name`, a `colour`, and its `labels`, of which the first is its own. */
export const regions = study.regions;
export const regionOf = (label) => regions.find(({ labels }) => labels[0] === label);
export const LABEL_NAMES = ["Background", "Oedema", "Non-enhancing core", "Enhancing", "Cavity"];
export const isTumour = (label) => label !== BACKGROUND && label !== CAVITY;
