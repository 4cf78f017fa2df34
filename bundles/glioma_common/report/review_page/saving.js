// Where verdicts go, and the notice that says what is saved.
import { showAlert } from "review/alert.js";
import { browserNotice, download, keepInBrowser, readFromBrowser } from "review/browser_store.js";
import { byId, counted } from "review/dom.js";
import { connection, send } from "review/server.js";
import { announce, on } from "review/state.js";
import { caseNamed, study } from "review/study.js";

/** Whether the server's tables are behind, and what keeps it from making them. */
export const tables = { areBehind: false, trouble: "" };
let unsent = null; // the last row in the queue, until it is sent

// Other tabs learn of a saved row at once. A comment typed there would otherwise carry the verdict from before it.
const otherTabs = new BroadcastChannel(`glioma-bundles:${study.id}:verdicts`);
otherTabs.onmessage = ({ data: row }) => {
  caseNamed.get(row.case)?.givenHere.push(row);
  announce("verdicts");
};

export async function save(entry, row) {
  entry.givenHere.push(row);
  if (!study.is_served) return keepInBrowser(row);
  // What is typed while earlier requests are still on their way is sent as one row.
  if (unsent && row.replaces === unsent.reviewed_at && row.case === unsent.case) {
    Object.assign(unsent, row, { replaces: unsent.replaces });
    return;
  }
  const body = (unsent = { ...row });
  try {
    await send("verdicts", () => {
      if (unsent === body) unsent = null;
      return body;
    });
    otherTabs.postMessage(body);
  } catch ({ message }) {
    const wasInBody = ({ reviewed_at: time }) => row.reviewed_at <= time && time <= body.reviewed_at;
    entry.givenHere = entry.givenHere.filter((each) => !wasInBody(each));
    showAlert(`Your verdict on ${entry.name} was not saved. ${message}`);
    announce("verdicts");
  }
}

export function saveFile() {
  if (!study.is_served) download();
}

function serverNotice() {
  const { waiting, trouble } = connection;
  if (trouble)
    return ["error", `${waiting ? `${counted(waiting, "change")} not saved.` : "Everything is saved."} ${trouble}`];
  if (waiting) return ["quiet", "Saving…"];
  if (tables.trouble) return ["warning", `Everything is saved, but the tables could not be updated. ${tables.trouble}`];
  return ["quiet", tables.areBehind ? "Saved. Updating the tables…" : "Everything is saved."];
}

function show() {
  if (connection.waiting) tables.areBehind = true;
  const [className, textContent] = study.is_served ? serverNotice() : browserNotice();
  Object.assign(byId("saving"), { className, textContent });
}

byId("save").hidden = study.is_served;
byId("save").onclick = saveFile;
addEventListener("beforeunload", (event) => connection.waiting && event.preventDefault());
on("saving verdicts", show);
if (!study.is_served) readFromBrowser();
announce("verdicts");
