// The charts and the lineage tree, as SVG.

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS(byId("tree").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

/** Maps values from `low` to `high` onto pixels, with round ticks at least `finest` apart. */
function axis(low, high, from, to, finest = 0) {
  const span = high - low || 1;
  const step = Math.max(roundStep(span / 2.5), finest);
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor((low + span) / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step);
  return Object.assign((value) => from + ((value - low) / span) * (to - from), { ticks });
}

const timeOf = (frame) => frame * data.clock.perFrame;
const cursors = [];

function timeAxis(from, to) {
  const { frames } = data.organoid;
  return axis(timeOf(frames[0]), timeOf(frames.at(-1)), from, to, data.clock.unit === "frame" ? 1 : 0);
}

function addCursor(svg, x, y1, y2) {
  const line = add(svg, "line", { class: "now", y1, y2 });
  cursors.push((frame) => line.setAttribute("transform", `translate(${x(timeOf(frame))})`));
}

function frameChart(svg, x, y, xTitle, yTitle) {
  svg.setAttribute("viewBox", "0 0 360 230");
  for (const tick of y.ticks) {
    add(svg, "line", { class: "grid", x1: 44, x2: 346, y1: y(tick), y2: y(tick) });
    add(svg, "text", { x: 38, y: y(tick) + 4, "text-anchor": "end" }, rounded(tick));
  }
  for (const tick of x.ticks) add(svg, "text", { x: x(tick), y: 208, "text-anchor": "middle" }, rounded(tick));
  add(svg, "text", { x: 195, y: 226, "text-anchor": "middle" }, xTitle);
  add(svg, "text", { x: 0, y: 12 }, yTitle);
}

function addCurve(svg, corners, colour) {
  const area = [[corners[0][0], 190], ...corners, [corners.at(-1)[0], 190]];
  add(svg, "polygon", { class: `area ${colour}`, points: area.join(" ") });
  add(svg, "polyline", { class: `curve ${colour}`, points: [corners[0], ...corners].join(" ") });
}

function drawOverTime(svg, values, title) {
  const x = timeAxis(44, 346);
  const y = axis(0, 1.1 * values.reduce((a, b) => Math.max(a, b), 1), 190, 24, 1);
  frameChart(svg, x, y, `Time (${data.clock.unit})`, title);
  const corners = data.organoid.frames.map((frame, i) => [x(timeOf(frame)), y(values[i])]);
  addCurve(svg, corners, "first");
  if (corners.length <= 20) for (const [cx, cy] of corners) add(svg, "circle", { class: "key first", cx, cy, r: 3 });
  addCursor(svg, x, 24, 190);
}

function drawSpeeds(svg) {
  const { top, unit, imaged, steady } = data.speeds;
  const x = axis(0, top, 44, 346);
  const y = axis(0, 1.1 * Math.max(1, ...imaged, ...steady), 190, 24, 1);
  frameChart(svg, x, y, `Speed (${unit})`, "Steps");
  const series = [[imaged, "first", "as imaged"], [steady, "second", "drift and rotation removed"]];
  series.forEach(([counts, colour, label], row) => {
    const corners = counts.flatMap((count, i) => [i, i + 1].map((edge) => [x((edge * top) / counts.length), y(count)]));
    addCurve(svg, corners, colour);
    add(svg, "text", { class: `key ${colour}`, x: 346, y: 12 + 15 * row, "text-anchor": "end" }, label);
  });
}

/** Cells without daughters get a row each, and a mother lies midway between her daughters. */
function drawTree(svg) {
  const shown = data.tracks.filter((track) => track.inTree);
  const daughters = new Map(shown.map((track) => [track.cell, []]));
  const roots = shown.filter((track) => !daughters.get(track.mother)?.push(track));
  const leaves = shown.filter((track) => !daughters.get(track.cell).length).length;
  const pitch = leaves > 120 ? 7 : Math.min(24, Math.max(13, 440 / leaves));
  const x = timeAxis(10, 490);
  let rows = 0;

  function drawTrack(track) {
    const own = daughters.get(track.cell);
    const levels = own.map(drawTrack);
    const y = own.length ? (levels[0] + levels.at(-1)) / 2 : pitch * (rows++ + 0.6);
    const [x1, x2] = [x(timeOf(track.first)), x(timeOf(track.last))];
    own.forEach((daughter, i) => add(svg, "path", { class: "fork", d: `M${x2} ${y}V${levels[i]}H${x(timeOf(daughter.first))}` }));
    const line = add(svg, "line", { class: "track", x1, x2, y1: y, y2: y, "data-cell": track.cell });
    add(line, "title", {}, `Cell ${track.cell}`);
    if (!own.length && pitch > 7) add(svg, "text", { x: x2 + 8, y: y + 4 }, track.cell);
    if (own.length > 1 && pitch > 7 && x2 - x1 > 30) add(svg, "text", { x: x2 - 5, y: y - 4, "text-anchor": "end" }, track.cell);
    return y;
  }

  roots.forEach(drawTrack);
  const height = pitch * (rows + 0.2);
  svg.setAttribute("viewBox", `0 0 540 ${height}`);
  addCursor(svg, x, 0, height);
  const ruler = byId("tree-axis");
  ruler.setAttribute("viewBox", "0 0 540 18");
  for (const tick of x.ticks) add(ruler, "text", { x: x(tick), y: 12, "text-anchor": "middle" }, rounded(tick));
  add(ruler, "text", { x: 540, y: 12, "text-anchor": "end" }, data.clock.unit);
}

drawOverTime(byId("count"), data.organoid.cells, "Cells");
drawOverTime(byId("rotation"), data.organoid.rotation, "Degrees turned, summed over frames");
drawSpeeds(byId("speeds"));
drawTree(byId("tree"));
