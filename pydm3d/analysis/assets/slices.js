// A slice of the image with the outlines of the meshes on it.

const sliceView = (() => {
  const canvas = byId("slice");
  const context = canvas.getContext("2d");
  const tinted = document.createElement("canvas").getContext("2d");
  const TINTS = { nuclei: "#e8f0ff", membranes: "#b050a8" };
  const [width, height] = data.extent;
  const zoom = canvas.width / Math.max(width, height);
  const left = (canvas.width - width * zoom) / 2;
  const top = (canvas.height - height * zoom) / 2;
  let drawn = [];
  let latest = 0;

  /** A picture holds one grey panel for each kind, one below the other. */
  function drawPicture(picture, kinds) {
    const panel = picture.height / data.kinds.length;
    Object.assign(tinted.canvas, { width: picture.width, height: panel });
    context.globalCompositeOperation = "lighter";
    context.imageSmoothingQuality = "high";
    for (const kind of kinds) {
      tinted.globalCompositeOperation = "copy";
      tinted.drawImage(picture, 0, -panel * data.kinds.indexOf(kind));
      tinted.globalCompositeOperation = "multiply";
      tinted.fillStyle = kinds.length > 1 ? TINTS[kind] : "#fff";
      tinted.fillRect(0, 0, picture.width, panel);
      context.drawImage(tinted.canvas, left, top, width * zoom, height * zoom);
    }
    context.globalCompositeOperation = "source-over";
  }

  /** Corners are 16-bit places on a square three times the image's side, with the image central. */
  function outlinesOf(packed) {
    const loops = decode(packed.loops, Uint32Array);
    const corners = decode(packed.corners, Uint16Array);
    const pixel = (i) => ((3 * corners[i]) / 65535 - 1) * canvas.width;
    const outlines = [];
    for (let i = 0, at = 0; i < loops.length; i += 2) {
      const path = new Path2D();
      for (const end = at + 2 * loops[i + 1]; at < end; at += 2) path.lineTo(left + pixel(at), top + pixel(at + 1));
      path.closePath();
      outlines.push({ cell: loops[i], path });
    }
    return outlines;
  }

  async function draw() {
    const slice = data.frames[view.index].slices[byId("depth").value];
    const kinds = shownKinds();
    const turn = ++latest;
    const picture = new Image();
    if (slice.picture) {
      await new Promise((resolve) => {
        picture.onload = resolve;
        picture.src = `data:image/jpeg;base64,${slice.picture}`;
      });
    }
    if (turn !== latest) return;
    context.clearRect(0, 0, canvas.width, canvas.height);
    if (slice.picture) drawPicture(picture, kinds);
    context.lineJoin = "round";
    drawn = kinds.flatMap((kind) => outlinesOf(slice.outlines[kind]));
    if (byId("outlines").checked) {
      context.lineWidth = drawn.length > 400 ? 1.2 : 2.5;
      for (const { cell, path } of drawn) {
        context.strokeStyle = `rgb(${colourOf(cell)})`;
        context.stroke(path);
      }
      context.lineWidth = 6;
      context.strokeStyle = "#fff";
      for (const { cell, path } of drawn) if (cell === view.cell) context.stroke(path);
    }
    drawScaleBar(context, zoom);
  }

  const cellAt = (x, y) => drawn.find(({ path }) => context.isPointInPath(path, x, y))?.cell ?? null;
  return { draw, cellAt };
})();
