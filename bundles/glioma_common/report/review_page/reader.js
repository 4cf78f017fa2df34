// Who is reviewing. The browser remembers the name, and each tab keeps its own.
import { byId } from "review/dom.js";
import { announce } from "review/state.js";

const KEY = "glioma-bundles:reader";
const [ofTab, latest] = [sessionStorage, localStorage].map((storage) => JSON.parse(storage.getItem(KEY)));
export const reader = { name: "", isBlind: false, ...(ofTab && ofTab.name !== latest?.name ? ofTab : latest) };

export function askForName() {
  byId("reader-name").value = reader.name;
  byId("reader-blind").checked = reader.isBlind;
  byId("reader-dialog").showModal();
}

function show() {
  byId("reader").textContent = reader.name ? `${reader.name}${reader.isBlind ? ", blind" : ""}` : "Give your name";
  if (reader.name) sessionStorage.setItem(KEY, JSON.stringify(reader));
  for (const topic of ["reader", "verdicts", "details"]) announce(topic);
}

byId("reader").onclick = askForName;
byId("reader-cancel").onclick = () => byId("reader-dialog").close();
byId("reader-dialog").querySelector("form").onsubmit = () => {
  reader.name = byId("reader-name").value.trim().replace(/\s+/g, " ").normalize();
  reader.isBlind = byId("reader-blind").checked;
  localStorage.setItem(KEY, JSON.stringify(reader));
  show();
};
// A reviewer is blind in all of their tabs or in none, or a verdict could be marked as blind after they saw the others.
addEventListener("storage", ({ key, newValue }) => {
  const other = key === KEY && JSON.parse(newValue);
  if (other?.name !== reader.name) return;
  reader.isBlind = other.isBlind;
  show();
});
show();
