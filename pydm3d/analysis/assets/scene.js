// The meshes in 3D, drawn with a depth buffer in plain JavaScript: no OpenGL is needed.

const sceneView = (() => {
  const canvas = byId("scene");
  const context = canvas.getContext("2d");
  const size = canvas.width;
  const image = context.createImageData(size, size);
  const faces = Int32Array.from(data.faces.flat());
  const points = new Float32Array(3 * data.directions.length);
  const normals = new Float32Array(points.length);
  const lights = new Float32Array(data.directions.length);
  const layers = data.kinds.map(() => ({
    depth: new Float32Array(size * size),
    light: new Float32Array(size * size),
    owner: new Int32Array(size * size),
    cells: [],
  }));
  const [LIGHT_X, LIGHT_Y, LIGHT_Z] = [-0.36, -0.48, -0.8];

  const apply = (matrix, [x, y, z]) => matrix.map((row) => row[0] * x + row[1] * y + row[2] * z);
  const product = (a, b) => a.map((row) => [0, 1, 2].map((j) => row[0] * b[0][j] + row[1] * b[1][j] + row[2] * b[2][j]));

  // The camera looks along z, with x to the right and y downward, as at a slice.
  let camera = [[1, 0, 0], [0, 1, 0], [0, 0, 1]];

  function turn(sideways, downward) {
    const [c, s, cd, sd] = [Math.cos(sideways), Math.sin(sideways), Math.cos(downward), Math.sin(downward)];
    camera = product([[1, 0, 0], [0, cd, -sd], [0, sd, cd]], product([[c, 0, -s], [0, 1, 0], [s, 0, c]], camera));
  }
  turn(0.3, -0.35);

  /** How points of a shown frame reach the canvas. */
  function projection(index) {
    const steady = byId("steady").checked;
    const { centre, radius } = data.fields[steady ? "steady" : "imaged"];
    const { rotation, shift } = data.frames[index];
    const zoom = (0.47 * size * 2 ** byId("zoom").value) / radius;
    const matrix = (steady ? product(camera, rotation) : camera).map((row) => row.map((value) => value * zoom));
    const origin = apply(camera, centre.map((value, i) => ((steady ? shift[i] : 0) - value) * zoom));
    return { zoom, matrix, place: (point) => apply(matrix, point).map((value, i) => value + origin[i] + size / 2) };
  }

  function fillTriangle({ depth, light, owner }, id, a, b, c) {
    const ax = points[3 * a], ay = points[3 * a + 1], az = points[3 * a + 2];
    const bx = points[3 * b] - ax, by = points[3 * b + 1] - ay, bz = points[3 * b + 2] - az;
    const cx = points[3 * c] - ax, cy = points[3 * c + 1] - ay, cz = points[3 * c + 2] - az;
    const area = bx * cy - by * cx;
    if (area >= 0) return;
    const x0 = Math.max(Math.ceil(ax + Math.min(0, bx, cx)), 0), x1 = Math.min(ax + Math.max(0, bx, cx), size - 1);
    const y0 = Math.max(Math.ceil(ay + Math.min(0, by, cy)), 0), y1 = Math.min(ay + Math.max(0, by, cy), size - 1);
    for (let y = y0; y <= y1; y++) {
      for (let x = x0; x <= x1; x++) {
        const u = ((x - ax) * cy - (y - ay) * cx) / area, v = (bx * (y - ay) - by * (x - ax)) / area;
        if (u < -1e-4 || v < -1e-4 || u + v > 1.0001) continue;
        const z = az + u * bz + v * cz, pixel = y * size + x;
        if (z >= depth[pixel]) continue;
        depth[pixel] = z;
        light[pixel] = lights[a] + u * (lights[b] - lights[a]) + v * (lights[c] - lights[a]);
        owner[pixel] = id;
      }
    }
  }

  function lightPoints() {
    normals.fill(0);
    for (let f = 0; f < faces.length; f += 3) {
      const a = 3 * faces[f], b = 3 * faces[f + 1], c = 3 * faces[f + 2];
      for (let i = 0; i < 3; i++) {
        const j = (i + 1) % 3, k = (i + 2) % 3;
        const part = (points[b + j] - points[a + j]) * (points[c + k] - points[a + k])
          - (points[b + k] - points[a + k]) * (points[c + j] - points[a + j]);
        normals[a + i] += part;
        normals[b + i] += part;
        normals[c + i] += part;
      }
    }
    for (let i = 0; i < lights.length; i++) {
      const x = normals[3 * i], y = normals[3 * i + 1], z = normals[3 * i + 2];
      const facing = (x * LIGHT_X + y * LIGHT_Y + z * LIGHT_Z) / (Math.sqrt(x * x + y * y + z * z) || 1);
      lights[i] = 0.3 + 0.72 * Math.max(facing, 0);
    }
  }

  function fillLayer(layer, shapes, { matrix, place }) {
    const rays = Float32Array.from(data.directions.flatMap((direction) => apply(matrix, direction)));
    layer.depth.fill(Infinity);
    layer.owner.fill(-1);
    layer.cells = shapes.map((shape) => shape.cell);
    shapes.forEach(({ centre, radii, reach }, id) => {
      const middle = place(centre);
      for (let i = 0; i < points.length; i++) points[i] = middle[i % 3] + (rays[i] * radii[(i / 3) | 0] * reach) / 255;
      lightPoints();
      for (let f = 0; f < faces.length; f += 3) fillTriangle(layer, id, faces[f], faces[f + 1], faces[f + 2]);
    });
  }

  /** The first layer is solid, and a second lies over it like tinted glass. */
  function paint(used) {
    const pixels = image.data.fill(0);
    used.forEach(({ owner, light, cells }, level) => {
      const colours = cells.map((cell) => (cell === view.cell ? [255, 255, 255] : colourOf(cell)));
      for (let pixel = 0; pixel < owner.length; pixel++) {
        if (owner[pixel] < 0) continue;
        const colour = colours[owner[pixel]], at = 4 * pixel;
        const share = level && pixels[at + 3] ? 0.2 : 1;
        for (let i = 0; i < 3; i++) pixels[at + i] += share * (colour[i] * light[pixel] - pixels[at + i]);
        pixels[at + 3] ||= level ? 90 : 255;
      }
    });
    context.putImageData(image, 0, 0);
  }

  function strokeLine(corners, colour, width) {
    context.beginPath();
    for (const [x, y] of corners) context.lineTo(x, y);
    Object.assign(context, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
    context.stroke();
  }

  /** The sides of the image and the slice that is shown, behind the meshes. */
  function drawBox({ place }) {
    const [width, height, depth] = data.extent;
    const rim = (z) => [[0, 0], [width, 0], [width, height], [0, height], [0, 0]].map(([x, y]) => place([x, y, z]));
    context.globalCompositeOperation = "destination-over";
    strokeLine(rim(data.slices[byId("depth").value].height), "#3bc9db88", 2);
    const [near, far] = [rim(0), rim(depth)];
    for (const line of [near, far, ...near.map((corner, i) => [corner, far[i]])]) strokeLine(line, "#2b3442", 2);
    context.globalCompositeOperation = "source-over";
  }

  /** Where the chosen cell has been, and a ring that shows it even behind others. */
  function drawPath(zoom) {
    const path = data.frames.slice(0, view.index + 1).flatMap((_, index) => {
      const shape = shapesAt(index, data.kinds[0]).get(view.cell);
      return shape ? [projection(index).place(shape.centre)] : [];
    });
    const now = shapesAt(view.index, data.kinds[0]).get(view.cell);
    for (const [colour, width] of [["#000a", 7], ["#fff", 3]]) {
      strokeLine(path, colour, width);
      if (!now) continue;
      context.beginPath();
      context.arc(path.at(-1)[0], path.at(-1)[1], now.reach * zoom + 6, 0, 2 * Math.PI);
      context.stroke();
    }
  }

  function drawSpeedKey() {
    const ramp = context.createLinearGradient(size - 244, 0, size - 24, 0);
    SPEED_COLOURS.forEach((colour, i) => ramp.addColorStop(i / (SPEED_COLOURS.length - 1), `rgb(${colour})`));
    context.fillText(`0 to ${rounded(data.speeds.top)} ${data.speeds.unit}`, size - 244, size - 42);
    context.fillStyle = ramp;
    context.fillRect(size - 244, size - 33, 220, 10);
  }

  function draw() {
    const shown = projection(view.index);
    const kinds = shownKinds();
    kinds.forEach((kind, i) => fillLayer(layers[i], [...shapesAt(view.index, kind).values()], shown));
    paint(layers.slice(0, kinds.length));
    drawBox(shown);
    if (view.cell !== null) drawPath(shown.zoom);
    drawScaleBar(context, shown.zoom);
    if (byId("colouring").value === "speed") drawSpeedKey();
  }

  function cellAt(x, y) {
    const hits = layers.slice(0, shownKinds().length).map(({ cells, owner }) => cells[owner[y * size + x]]);
    return hits.find((cell) => cell !== undefined) ?? null;
  }

  return { draw, turn, cellAt };
})();
