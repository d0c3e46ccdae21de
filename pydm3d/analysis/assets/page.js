// The controls: one frame and one chosen cell, shared by all views.

function describeSelection() {
  const track = tracks.get(view.cell);
  if (!track) return "Click a cell in a slice, in the 3D view, in the lineage or in the review list.";
  const parts = [`Cell ${track.cell}${track.name ? ` (${track.name})` : ""}`, `frames ${track.first} to ${track.last}`];
  if (track.mother) parts.push(`daughter of cell ${track.mother}`);
  const shapes = data.kinds.map((kind) => shapesAt(view.index, kind).get(view.cell));
  shapes.forEach((shape, i) => {
    if (shape) parts.push(`${data.kinds[i] === "nuclei" ? "nucleus" : "cell"} ${rounded(shape.volume)} µm³`);
  });
  if (Number.isFinite(shapes[0]?.speed)) parts.push(`${rounded(shapes[0].speed)} ${data.speeds.unit}`);
  if (!shapes.some(Boolean)) parts.push("not in the frame that is shown");
  return parts.join("  ·  ");
}

function draw() {
  const { frame } = data.frames[view.index];
  const slice = data.slices[byId("depth").value];
  const time = data.clock.unit === "frame" ? "" : ` · ${rounded(timeOf(frame))} ${data.clock.unit}`;
  byId("frame").value = view.index;
  byId("frame-text").value = `Frame ${frame}${time}`;
  byId("depth-text").value = `Slice ${slice.z + 1} · z = ${rounded(slice.height)} µm`;
  byId("selection").textContent = describeSelection();
  for (const move of cursors) move(frame);
  const key = byId("colouring").value === "family" ? "familyColour" : "colour";
  for (const line of byId("tree").querySelectorAll(".track")) {
    const track = tracks.get(Number(line.dataset.cell));
    line.setAttribute("stroke", track[key]);
    line.classList.toggle("chosen", track.cell === view.cell);
  }
  sceneView.draw();
  sliceView.draw();
}

let scheduled = false;

/** Draw once before the next paint, however many events ask for it. */
function redraw() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    draw();
  });
}

function nearest(items, distance) {
  const distances = items.map(distance);
  return distances.indexOf(Math.min(...distances));
}

/** Choose a cell, and go to the shown frame and slice nearest to where it is in `frame`. */
function goTo(cell, frame, z) {
  view.cell = cell;
  view.index = nearest(data.frames, (shown) => Math.abs(shown.frame - frame));
  const shape = data.kinds.map((kind) => shapesAt(view.index, kind).get(cell)).find(Boolean);
  z = shape?.centre[2] ?? z;
  if (Number.isFinite(z)) byId("depth").value = nearest(data.slices, ({ height }) => Math.abs(height - z));
  draw();
}

function goToAndScroll(cell, frame, z) {
  goTo(cell, frame, z);
  byId("selection").scrollIntoView({ behavior: "smooth", block: "end" });
}

byId("frame").max = data.frames.length - 1;
byId("depth").max = data.slices.length - 1;
byId("depth").value = data.slices.length >> 1;
byId("play").disabled = byId("frame").disabled = data.frames.length < 2;
for (const id of ["kinds", "colouring", "depth", "outlines", "zoom", "steady"]) byId(id).oninput = redraw;

byId("frame").oninput = (event) => {
  view.index = Number(event.target.value);
  redraw();
};

let player = null;
byId("play").onclick = () => {
  clearInterval(player);
  player = player ? null : setInterval(() => {
    view.index = (view.index + 1) % data.frames.length;
    redraw();
  }, data.frames.length > 30 ? 120 : 350);
  byId("play").textContent = player ? "Pause" : "Play";
};

byId("slice").onclick = (event) => {
  view.cell = sliceView.cellAt(...canvasPoint(event));
  draw();
};

let dragged = 0;
byId("scene").onpointerdown = (event) => {
  dragged = 0;
  event.target.setPointerCapture(event.pointerId);
};
byId("scene").onpointermove = (event) => {
  if (!event.buttons) return;
  dragged += Math.hypot(event.movementX, event.movementY);
  sceneView.turn(event.movementX / 120, event.movementY / 120);
  redraw();
};
byId("scene").onclick = (event) => {
  if (dragged < 4) goTo(sceneView.cellAt(...canvasPoint(event)), data.frames[view.index].frame);
};

byId("tree").onclick = (event) => {
  const track = tracks.get(Number(event.target.dataset.cell));
  if (!track) return;
  const { left, width } = event.target.getBoundingClientRect();
  const along = Math.min(Math.max((event.clientX - left) / (width || 1), 0), 1);
  goToAndScroll(track.cell, track.first + along * (track.last - track.first));
};

for (const row of document.querySelectorAll("#review tbody tr")) {
  row.onclick = () => goToAndScroll(Number(row.dataset.cell) || null, Number(row.dataset.frame), Number(row.dataset.z));
  row.onkeydown = (event) => {
    if (event.key === "Enter") row.click();
  };
}

draw();
