// Slices of one case. Its axes run right, anterior and superior, and all fall across and down, as radiologists view them.
const PLANES = [
  { name: "Axial", normal: 2, across: 0, down: 1, sides: "RL" },
  { name: "Coronal", normal: 1, across: 0, down: 2, sides: "RL" },
  { name: "Sagittal", normal: 0, across: 1, down: 2, sides: "AP" },
];
const PIXELS_PER_MM = 4;

async function decodeSequence({ sheets }, shape) {
  const voxels = new Uint8Array(shape[0] * shape[1] * shape[2]);
  let filled = 0;
  for (const url of sheets) {
    const image = Object.assign(new Image(), { src: url });
    await image.decode();
    const context = new OffscreenCanvas(image.width, image.height).getContext("2d", { willReadFrequently: true });
    context.drawImage(image, 0, 0);
    const { data } = context.getImageData(0, 0, image.width, image.height);
    for (let index = 0; index < data.length; index += 4) voxels[filled++] = data[index];
  }
  return voxels;
}

// Returns the label of any voxel: 0 background, 1 oedema, 2 core, 3 enhancing, 4 cavity.
function decodeMask({ start, shape, starts, labels }) {
  const values = new Uint8Array(shape[0] * shape[1] * shape[2]);
  starts.forEach((first, run) => values.fill(labels[run], first, starts[run + 1]));
  return (voxel) => {
    const [x, y, z] = voxel.map((index, axis) => index - start[axis]);
    const inside = x >= 0 && y >= 0 && z >= 0 && x < shape[0] && y < shape[1] && z < shape[2];
    return inside ? values[(x * shape[1] + y) * shape[2] + z] : 0;
  };
}

function sectionOf(shape, plane, slice, valueAt) {
  const width = shape[plane.across], height = shape[plane.down];
  const values = new Uint8Array(width * height), voxel = [slice, slice, slice];
  for (let row = 0; row < height; row++) {
    voxel[plane.down] = height - 1 - row;
    for (let column = 0; column < width; column++) {
      voxel[plane.across] = width - 1 - column;
      values[row * width + column] = valueAt(voxel);
    }
  }
  return { width, height, values };
}

function thickestSlice(view, plane) {
  const { start, shape, starts, labels } = view.mask, sums = new Map();
  const stride = [shape[1] * shape[2], shape[2], 1][plane.normal];
  starts.forEach((first, run) => {
    for (let index = first; labels[run] && index < (starts[run + 1] ?? shape[0] * shape[1] * shape[2]); index++) {
      const slice = start[plane.normal] + (Math.floor(index / stride) % shape[plane.normal]);
      sums.set(slice, (sums.get(slice) ?? 0) + (regions.WT.labels.includes(labels[run]) ? labels[run] : 1));
    }
  });
  return [...sums].sort((a, b) => b[1] - a[1])[0]?.[0] ?? Math.floor(view.shape[plane.normal] / 2);
}

function drawSlice(canvas, view, { voxels, plane, slice, level, width: window, outline }) {
  const { shape, spacing } = view;
  const grey = sectionOf(shape, plane, slice, ([x, y, z]) => voxels[(x * shape[1] + y) * shape[2] + z]);
  const image = new ImageData(grey.width, grey.height);
  grey.values.forEach((value, index) => {
    image.data.fill(255 * ((value - level) / window + 0.5), 4 * index, 4 * index + 3);
    image.data[4 * index + 3] = 255;
  });
  const small = new OffscreenCanvas(grey.width, grey.height);
  small.getContext("2d").putImageData(image, 0, 0);
  const [dx, dy, margin] = [spacing[plane.across] * PIXELS_PER_MM, spacing[plane.down] * PIXELS_PER_MM, 30];
  Object.assign(canvas, { width: grey.width * dx + 2 * margin, height: grey.height * dy });
  const context = canvas.getContext("2d");
  Object.assign(context, { fillStyle: "white", font: "20px system-ui", textAlign: "center", lineWidth: 1.5 });
  [margin / 2, canvas.width - margin / 2].forEach((x, side) => context.fillText(plane.sides[side], x, canvas.height / 2));
  context.translate(margin, 0);
  context.drawImage(small, 0, 0, grey.width * dx, grey.height * dy);
  if (outline) drawOutlines(context, sectionOf(shape, plane, slice, view.labelAt), dx, dy);
}

function drawOutlines(context, { width, height, values }, dx, dy) {
  Object.entries(regions).forEach(([region, { colour, labels }]) => {
    const inside = (column, row) => column >= 0 && column < width && labels.includes(values[row * width + column]);
    context.beginPath();
    for (let row = 0; row <= height; row++) {
      for (let column = 0; column <= width; column++) {
        for (const [right, down] of [[0, 1], [1, 0]]) {
          if (inside(column, row) === inside(column - down, row - right)) continue;
          context.moveTo(column * dx, row * dy);
          context.lineTo((column + right) * dx, (row + down) * dy);
        }
      }
    }
    // The core's line is the wider, so that the enhancing rim's cannot hide it.
    Object.assign(context, { strokeStyle: colour, lineWidth: region === "TC" ? 3.5 : 1.5 }).stroke();
  });
}
