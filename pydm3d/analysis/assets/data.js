// The embedded result, and what the user has chosen to look at.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const view = { index: 0, cell: null };

function decode(text, Type) {
  return new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

const rounded = (value) => Number(value.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 8 });
const shownKinds = () => byId("kinds").value.split(" ");
const tracks = new Map(data.tracks.map((track) => [track.cell, track]));
const unpacked = new Map();

/** The meshes of one kind in a shown frame. Each has a centre and a radius in every direction. */
function shapesAt(index, kind) {
  const key = `${index} ${kind}`;
  if (!unpacked.has(key)) {
    const packed = data.frames[index].shapes[kind];
    const values = decode(packed.values, Float32Array);
    const radii = decode(packed.radii, Uint8Array);
    const count = data.directions.length;
    const shapes = Array.from(decode(packed.cells, Uint32Array), (cell, i) => {
      const [x, y, z, reach, volume, speed] = values.subarray(6 * i, 6 * i + 6);
      return { cell, centre: [x, y, z], reach, volume, speed, radii: radii.subarray(i * count, (i + 1) * count) };
    });
    unpacked.set(key, new Map(shapes.map((shape) => [shape.cell, shape])));
  }
  return unpacked.get(key);
}

const SPEED_COLOURS = [[70, 90, 220], [40, 190, 190], [150, 220, 70], [255, 225, 60]];

function speedColour(speed) {
  if (!Number.isFinite(speed)) return [130, 130, 130];
  const place = Math.min(speed / data.speeds.top, 0.999) * (SPEED_COLOURS.length - 1);
  const low = Math.floor(place);
  return SPEED_COLOURS[low].map((value, i) => value + (place - low) * (SPEED_COLOURS[low + 1][i] - value));
}

/** A cell's [red, green, blue] in the frame that is shown. */
function colourOf(cell) {
  const colouring = byId("colouring").value;
  if (colouring === "speed") return speedColour(shapesAt(view.index, data.kinds[0]).get(cell)?.speed);
  const hex = tracks.get(cell)[colouring === "family" ? "familyColour" : "colour"];
  return [1, 3, 5].map((start) => parseInt(hex.slice(start, start + 2), 16));
}

/** The largest of 1, 2 and 5 times a power of ten that is at most `limit`. */
function roundStep(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  return power * [5, 2, 1].find((factor) => factor * power <= limit * 1.0001);
}

function drawScaleBar(context, pixelsPerMicron) {
  const { width, height } = context.canvas;
  const length = roundStep(width / 5 / pixelsPerMicron);
  context.fillStyle = "#fff";
  context.font = "20px system-ui, sans-serif";
  context.fillRect(24, height - 28, length * pixelsPerMicron, 5);
  context.fillText(`${rounded(length)} µm`, 24, height - 38);
}

/** Where a pointer event lies on a canvas, in the canvas's own pixels. */
function canvasPoint(event) {
  const zoom = event.target.width / event.target.clientWidth;
  return [Math.floor(event.offsetX * zoom), Math.floor(event.offsetY * zoom)];
}
