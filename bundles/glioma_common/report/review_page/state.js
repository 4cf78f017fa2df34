// What is on the screen, and the events by which each part of the page learns of a change.

export const state = {
  entry: null, // the chosen case, as the study lists it
  opened: null, // its images and mask, once they have loaded
  cursor: [0, 0, 0], // the voxel under the crosshair
  centre: [0, 0, 0], // the place in the middle of each pane
  zoom: 1,
  plane: 0,
  sequence: "T1c", // the one that was last chosen, which this case may lack
  windows: {}, // by sequence, as a share of the case's own range of brightness
  layout: "planes",
  outline: true,
  crosshair: true,
  tool: "look",
  label: 3, // what the brush paints
  erased: 0, // what the eraser takes, where 0 is every label
  brushMm: 5,
};

/**
 * case: another case was chosen, or its images arrived. details: the study has new figures.
 * layout: other panes are needed. view: the panes show something else. mask: an edit was finished.
 * stale: the mask has to be read again. tool, reader, verdicts, saving: those changed.
 */
const TOPICS = ["case", "details", "layout", "view", "mask", "stale", "tool", "reader", "verdicts", "saving"];
const listeners = Object.fromEntries(TOPICS.map((topic) => [topic, []]));

export function on(topics, listener) {
  for (const topic of topics.split(" ")) listeners[topic].push(listener);
}

export function announce(topic, changes = {}) {
  Object.assign(state, changes);
  for (const listener of listeners[topic]) listener();
}
