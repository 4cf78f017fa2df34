// Loading and decoding a case's view. It is a script, which is all that a page on disk may load.
import { html } from "review/dom.js";
import { matrixOf, through } from "review/geometry.js";
import { Volume } from "review/volume.js";

const CASES_IN_MEMORY = 6;
const NO_IMAGES =
  "The images could not be loaded. Keep this page in the study's folder. If it is there, segment the case again.";
const loaded = new Map();

// Each case's script calls this.
window.showView = (view) => (document.currentScript.view = view);

/** Resolves to the case's view, with the `box` of the mask's grid in which its sequences lie. */
export function loadImages(address) {
  const loading = loaded.get(address) ?? runScript(address).then(describe);
  loaded.delete(address);
  loaded.set(address, loading);
  if (loaded.size > CASES_IN_MEMORY) loaded.delete(loaded.keys().next().value);
  loading.catch(() => loaded.delete(address));
  return loading;
}

function runScript(src) {
  return new Promise((resolve, reject) => {
    const script = document.body.appendChild(html.script({ src }));
    script.onload = script.onerror = () => {
      script.remove();
      if (script.view) resolve(script.view);
      else reject(new Error(NO_IMAGES));
    };
  });
}

function describe(view) {
  // The views of earlier releases do not say where in the mask's grid they lie.
  const box = { start: view.grid?.start ?? [0, 0, 0], shape: view.shape };
  return { ...view, box, sequences: view.sequences.map((stored) => new Sequence(stored, box)) };
}

/** Its `volume` is decoded only when it is first shown, which takes most of a case's time. */
class Sequence {
  volume = null;
  #decoding = null;

  constructor({ name, white, sheets }, box) {
    Object.assign(this, { name, white, sheets, box });
  }

  decode() {
    return (this.#decoding ??= decodeSheets(this.sheets, this.box).then((volume) => (this.volume = volume)));
  }
}

async function decodeSheets(sheets, box) {
  const volume = new Volume(box);
  let filled = 0;
  for (const url of sheets) {
    const response = await fetch(url);
    const image = await createImageBitmap(await response.blob(), { colorSpaceConversion: "none" });
    const context = new OffscreenCanvas(image.width, image.height).getContext("2d", { willReadFrequently: true });
    context.drawImage(image, 0, 0);
    filled = copyReds(context.getImageData(0, 0, image.width, image.height).data, volume.values, filled);
    image.close();
  }
  return volume;
}

function copyReds(pixels, values, filled) {
  for (let index = 0; index < pixels.length; index += 4) values[filled++] = pixels[index];
  return filled;
}

/** Resolves to a function of (x, y, z) that gives the model's probability of a region. */
export async function loadProbabilities({ probabilities }, region) {
  const { body: packed } = await fetch(`data:;base64,${probabilities.regions[region]}`);
  const bytes = await new Response(packed.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  const volume = new Volume({ start: [0, 0, 0], shape: probabilities.shape }, new Uint8Array(bytes));
  return through(matrixOf(probabilities.from_mask), (x, y, z) => volume.interpolated(x, y, z) / 255);
}
