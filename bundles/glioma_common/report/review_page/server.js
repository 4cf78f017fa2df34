// Talking to `glioma-bundles review`. Changes wait in a queue, and are sent again until the server has them.
import { announce } from "review/state.js";
import { study } from "review/study.js";

const RETRY_MS = 1000;
const NO_ANSWER =
  "The connection is lost. Keep this page open, start glioma-bundles review again, and open its new address in another tab.";

/** `waiting` counts what is not on the disk yet, and `trouble` says why. `changes` counts all. */
export const connection = { changes: 0, waiting: 0, trouble: "" };
let queue = Promise.resolve();

/** An answer that asking again would not change. */
export class Refusal extends Error {}

async function request(url, options) {
  const response = await fetch(url, options).catch(() => null);
  if (response?.status === 413) throw new Refusal("It is too large. Make it in smaller steps.");
  const answer = await response?.json().catch(() => null);
  // A server that was started again has another token.
  if (!answer || response.status === 403) throw new Error(NO_ANSWER);
  if (response.ok) return answer;
  throw response.status < 500 ? new Refusal(answer.message) : new Error(answer.message);
}

export const addressOf = (what, entry, more = {}) => `api/${what}?${new URLSearchParams({ case: entry.id, ...more })}`;
export const ask = (what, entry, more = {}) => request(addressOf(what, entry, more));

/** Resolves to the answer once it is on the disk. `makeBody` is called when its turn has come. */
export function send(what, makeBody) {
  connection.changes++;
  connection.waiting++;
  announce("saving");
  const sent = queue.then(async () => post(what, await makeBody()));
  queue = Promise.allSettled([sent]).then(() => {
    connection.waiting--;
    announce("saving");
  });
  return sent;
}

async function post(what, content) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) };
  for (;;) {
    try {
      const answer = await request(`api/${what}`, options);
      reportTrouble("");
      return answer;
    } catch (error) {
      if (error instanceof Refusal) throw error;
      reportTrouble(error.message);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

export function reportTrouble(trouble) {
  if (trouble === connection.trouble) return;
  connection.trouble = trouble;
  announce("saving");
}

if (study.is_served) {
  // The page of a server that was started again gives its address to the older ones, which then save what they hold.
  const pages = new BroadcastChannel(`glioma-bundles:${study.id}`);
  pages.onmessage = ({ data: path }) => history.replaceState(null, "", path + location.hash);
  pages.postMessage(location.pathname);
}
