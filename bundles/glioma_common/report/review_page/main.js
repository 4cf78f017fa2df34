// The review page starts here. Each module sets up its own part when it is imported.
import "review/keys.js";
import "review/layouts.js";
import { showAlert } from "review/alert.js";
import { goTo } from "review/case_list.js";
import { byId } from "review/dom.js";
import { linkedCase } from "review/navigation.js";
import { followServer } from "review/news.js";
import { askForName, reader } from "review/reader.js";
import { state } from "review/state.js";
import { cases, study } from "review/study.js";

function followLink() {
  const linked = linkedCase();
  if (location.hash && !linked)
    showAlert("The case in this link is not in the study. You are looking at a different case.");
  goTo(linked ?? state.entry ?? cases[0]);
}

if (cases.length) {
  followLink();
  addEventListener("hashchange", followLink);
  if (!reader.name) askForName();
  if (study.is_served) followServer();
} else {
  byId("trouble").textContent = "This folder has no cases.";
}
