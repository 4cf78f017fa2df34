// While someone reviews blind in this browser, a notice takes the report's place. review_page/reader.js stores who.
const READER = "glioma-bundles:reader";

function storedReader() {
  try {
    const [ofTab, latest] = [sessionStorage, localStorage].map((storage) => JSON.parse(storage.getItem(READER)));
    return ofTab && ofTab.name !== latest?.name ? ofTab : latest;
  } catch {
    return null; // as in an e-mail program's preview, which allows no storage
  }
}

/** Returns true if the report is now hidden. */
function hideFromBlindReader() {
  const reader = storedReader();
  byId("blind").hidden = !reader?.isBlind;
  if (!reader?.isBlind) return false;
  byId("blind").querySelector("span").textContent = reader.name;
  byId("study").hidden = byId("patients").hidden = true;
  return true;
}

document.querySelector("#blind button").addEventListener("click", () => {
  const reader = JSON.stringify({ ...storedReader(), isBlind: false });
  for (const storage of [sessionStorage, localStorage]) storage.setItem(READER, reader);
  followAddress();
});
addEventListener("storage", ({ key }) => key === READER && followAddress());
