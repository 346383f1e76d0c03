// Plays an episode that packing.py has packed. Positions are in metres, in the frame of the scene's grid.
"use strict";
const element = (id) => document.getElementById(id);
const colours = JSON.parse(element("colours").textContent);
const slider = element("step");
const INK = "#1a1a1a", FREE = 1, OCCUPIED = 2, STEPS_PER_SECOND = 40;
const layers = Object.fromEntries(["truth", ...Object.keys(colours.marks)].map((name) => [name, true]));
let episode = null, wanted = null, timer = null;

const bytesOf = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
const robotColour = (robot) => colours.robots[robot % colours.robots.length];
const css = (rgb) => `rgb(${rgb})`;

async function unpack(packed) {
  const stream = new Blob([bytesOf(packed.data)]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const [x0, y0, x1, y1] = packed.window;
  const result = { ...packed, width: x1 - x0, height: y1 - y0 };
  let at = 0;
  for (const [name, [rows, columns, scale]] of Object.entries(packed.tables)) {
    const size = rows * columns, values = new Float64Array(size);
    for (let index = 0, sum = 0; index < size; index++) {
      const plane = (number) => bytes[at + number * size + index] << (8 * number);
      sum = (index % rows ? sum : 0) + (plane(0) | plane(1) | plane(2) | plane(3));
      values[index] = sum / scale;
    }
    result[name] = Array.from({ length: columns }, (_, column) => values.subarray(column * rows, (column + 1) * rows));
    at += 4 * size;
  }
  for (const [name, size] of Object.entries(packed.grids)) result[name] = bytes.subarray(at, (at += size));
  result.cameras = await createImageBitmap(new Blob([bytesOf(packed.cameras)]));
  // Where each frame's changes, plan and heat begin.
  result.firsts = result.frames.slice(1).map((counts) => {
    let sum = 0;
    return [0, ...counts.map((count) => (sum += count))];
  });
  return result;
}

function rowsOf(columns, first, end) {
  return Array.from({ length: end - first }, (_, row) => columns.map((column) => column[first + row]));
}

function imageOf(width, height, colourAt, canvas = document.createElement("canvas")) {
  const image = new ImageData(width, height), data = image.data.fill(255);
  for (let index = 0; index < width * height; index++) {
    const colour = colourAt(index);
    data[4 * index] = colour[0], data[4 * index + 1] = colour[1], data[4 * index + 2] = colour[2];
  }
  Object.assign(canvas, { width, height }).getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  return canvas;
}

// The map's pixels at a frame. Going forward paints only the changes; going back starts from the blank map.
function mapAt(frame) {
  const { width, height, kinds, classes, places: [places], firsts: [firsts] } = episode;
  const colourOf = (claim, place) => colours.cells[layers.truth ? colours.looks[claim][kinds[place]] : claim];
  if (episode.map?.truth !== layers.truth) {
    const canvas = imageOf(width, height, (place) => colourOf(0, place));
    episode.map = { canvas, truth: layers.truth, blank: canvas.getContext("2d").getImageData(0, 0, width, height) };
  }
  const map = episode.map;
  if (!(map.frame <= frame)) Object.assign(map, { frame: -1, image: new ImageData(map.blank.data.slice(), width) });
  for (let change = firsts[map.frame + 1]; change < firsts[frame + 1]; change++) {
    map.image.data.set(colourOf(classes[change], places[change]), 4 * places[change]);
  }
  if (map.frame !== frame) map.canvas.getContext("2d").putImageData(map.image, 0, 0);
  map.frame = frame;
  return map.canvas;
}

function fitted(canvas) {
  const style = getComputedStyle(canvas), height = canvas.clientHeight;
  const width = canvas.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight);
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return [Object.assign(pen, { lineJoin: "round", font: "12px system-ui, sans-serif" }), width, height];
}

function trace(pen, points, style) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  Object.assign(pen, style);
  if (style.fillStyle) pen.closePath(), pen.fill();
  if (style.strokeStyle) pen.stroke();
}

// Draws cells and a scale bar. Returns a pen that works in metres, y up, and the metres in a pixel.
function drawGrid(canvas, cells) {
  const [pen, width, height] = fitted(canvas), [x0, y0, x1, y1] = episode.window.map((cell) => cell * colours.cellM);
  const scale = Math.min(width / (x1 - x0), (height - 20) / (y1 - y0));
  Object.assign(pen, { fillStyle: css(colours.cells[0]) }).fillRect(0, 0, width, height);
  const power = 10 ** Math.floor(Math.log10(width / 4 / scale));
  const bar = [5, 2, 1].map((factor) => factor * power).find((metres) => metres * scale <= width / 4);
  Object.assign(pen, { fillStyle: INK }).fillRect(8, height - 11, bar * scale, 3);
  pen.fillText(`${bar} m`, 14 + bar * scale, height - 5);
  pen.translate(width / 2, (height - 20) / 2);
  pen.scale(scale, -scale);
  pen.translate(-(x0 + x1) / 2, -(y0 + y1) / 2);
  Object.assign(pen, { imageSmoothingEnabled: scale * colours.cellM < 3, imageSmoothingQuality: "high" });
  pen.drawImage(cells, x0, y0, x1 - x0, y1 - y0);
  return [pen, 1 / scale];
}

// Each robot has six columns: its true pose, and its estimated one.
function drawPaths(pen, pixel, name, step) {
  for (let robot = 0; robot < episode.poses.length / 6; robot++) {
    const first = 6 * robot + (name === "true path" ? 0 : 3), poses = rowsOf(episode.poses.slice(first, first + 3), 0, step + 1);
    const [x, y, yaw] = poses.at(-1), cos = Math.cos(yaw) * pixel, sin = Math.sin(yaw) * pixel;
    const arrow = [[11, 0], [-7, 7], [-3, 0], [-7, -7]].map(([a, b]) => [x + cos * a - sin * b, y + sin * a + cos * b]);
    const colour = name === "true path" ? robotColour(robot) : colours.marks[name];
    trace(pen, poses, { strokeStyle: colour, lineWidth: 1.6 * pixel });
    trace(pen, arrow, { fillStyle: colour, strokeStyle: INK, lineWidth: pixel });
  }
}

function drawTargets(pen, pixel) {
  for (const target of episode.targets) {
    const corner = (_, n) => [Math.sin, Math.cos].map(
      (along, axis) => target[axis] + (n % 2 ? 5 : 11) * pixel * along((n * Math.PI) / 5));
    trace(pen, Array.from({ length: 10 }, corner), { fillStyle: INK });
  }
}

function drawMap(step, frame) {
  const [pen, pixel] = drawGrid(element("map"), mapAt(frame)), [, plans, heats] = episode.firsts;
  const circle = (x, y, radius) => (pen.beginPath(), pen.arc(x, y, radius, 0, 2 * Math.PI), pen);
  for (const [x, y, side, weight] of layers["goal heat map"] ? rowsOf(episode.heat, heats[frame], heats[frame + 1]) : []) {
    Object.assign(pen, { globalAlpha: 0.8 * weight, fillStyle: colours.marks["goal heat map"] });
    circle(x, y, Math.max(side / 2, 2 * pixel)).fill();
  }
  pen.globalAlpha = 1;
  const plan = rowsOf(episode.plans, plans[frame], plans[frame + 1]);
  if (layers["goal and plan"] && plan.length) {
    const from = episode.poses.slice(3, 5).map((column) => column[episode.frames[0][frame]]);
    trace(pen, [from, ...plan], { strokeStyle: colours.marks["goal and plan"], lineWidth: 2 * pixel });
    circle(episode.goals[0][frame], episode.goals[1][frame], 6 * pixel).stroke();
  }
  drawTargets(pen, pixel);
  for (const name of ["estimated path", "true path"]) if (layers[name]) drawPaths(pen, pixel, name, step);
}

function drawTruth(step) {
  const colourAt = (place) => colours.cells[[FREE, OCCUPIED].includes(episode.kinds[place]) ? episode.kinds[place] : 0];
  const [pen, pixel] = drawGrid(element("truth"), (episode.truth ??= imageOf(episode.width, episode.height, colourAt)));
  drawTargets(pen, 0.7 * pixel);
  drawPaths(pen, 0.7 * pixel, "true path", step);
}

function drawViews(frame) {
  const [height, width, inColour] = episode.camera, columns = episode.cameras.width / width;
  const pen = Object.assign(element("camera"), { width, height }).getContext("2d", { willReadFrequently: true });
  pen.drawImage(episode.cameras, -(frame % columns) * width, -Math.floor(frame / columns) * height);
  const levels = pen.getImageData(0, 0, width, height).data;
  if (!inColour) imageOf(width, height, (index) => colours.depth[levels[4 * index]], element("camera"));
  element("camera-caption").textContent = `${inColour ? "camera" : "depth"} at step ${episode.frames[0][frame]}`;
  const size = episode.egos.length / episode.frames[0].length, side = Math.sqrt(size);
  element("ego").parentNode.hidden = !size;
  if (size) imageOf(side, side, (index) => colours.cells[episode.egos[frame * size + index]], element("ego"));
}

function drawMetrics(step) {
  const names = episode.metricNames, shown = (value) => (Number.isInteger(value) ? value : value.toFixed(value < 10 ? 3 : 1));
  element("now").replaceChildren();
  for (const entry of [["step", step], ...names.map((name, column) => [name, shown(episode.metrics[column][step])])]) {
    const row = element("now").insertRow();
    for (const text of entry) row.insertCell().textContent = text;
  }
  const name = names.includes("distance_to_goal_m") ? "distance_to_goal_m" : "coverage", values = episode.metrics[names.indexOf(name)];
  const [pen, width, height] = fitted(element("progress")), top = values.reduce((a, b) => Math.max(a, b), 1e-9);
  const points = [...values].map((value, at) => [(width * at) / (values.length - 1), height * (1 - value / top)]);
  trace(pen, [[0, height], ...points, [width, height]], { fillStyle: "#ececec" });
  trace(pen, [[0, height], ...points.slice(0, step + 1), [points[step][0], height]], { fillStyle: "#b5ddf5" });
  Object.assign(pen, { fillStyle: "#555" }).fillText(name, 2, 12);
}

function draw() {
  if (!episode) return;
  const step = slider.valueAsNumber, frame = episode.frames[0].findLastIndex((taken) => taken <= step);
  drawViews(frame);
  drawMap(step, frame);
  drawTruth(step);
  drawMetrics(step);
}

function labelled(tag, name, colour) {
  const label = document.createElement(tag), swatch = Object.assign(document.createElement("span"), { className: "swatch" });
  swatch.style.background = colour;
  label.append(...(colour ? [swatch] : []), name);
  return label;
}

function setPlaying(on) {
  clearInterval(timer);
  element("play").textContent = on ? "Pause" : "Play";
  if (on && slider.value === slider.max) slider.value = 0;
  const advance = () => (slider.stepUp(), draw(), slider.value === slider.max && setPlaying(false));
  timer = on ? setInterval(advance, 1000 / STEPS_PER_SECOND) : null;
}

async function openEpisode(index, name) {
  setPlaying(false);
  const source = element(`episode-${(wanted = index)}`), unpacked = source && (await unpack(JSON.parse(source.textContent)));
  if (wanted !== index) return;
  episode = unpacked;
  element("playing").textContent = name;
  element("player").hidden = !episode;
  element("notice").textContent = episode ? "" : `This page has no recording of it. If the evaluation has one, explore viz --episodes ${name} adds it.`;
  if (!episode) return;
  const names = colours.names[episode.mapped ? "mapped" : "seen"];
  const robots = episode.poses.length / 6, entries = [
    ...names.map((text, look) => [text, css(colours.cells[look])]),
    ...Object.entries(episode.objects),
    ...Array.from({ length: robots > 1 ? robots : 0 }, (_, robot) => [`robot ${robot}`, robotColour(robot)]),
    ...(episode.targets.length ? [[`★ ${episode.wanted}`]] : []),
  ];
  element("legend").replaceChildren(...entries.map((entry) => labelled("span", ...entry)));
  element("map-caption").textContent = episode.mapped ? "the agent's map" : "what has been seen";
  const absent = { "goal heat map": !episode.heat[0].length, "goal and plan": !episode.plans[0].length };
  for (const label of element("layers").children) label.hidden = absent[label.textContent] ?? false;
  slider.max = episode.poses[0].length - 1;
  slider.value = slider.max;
  draw();
}

for (const name of Object.keys(layers)) {
  const box = Object.assign(document.createElement("input"), { type: "checkbox", checked: true });
  box.onchange = () => ((layers[name] = box.checked), draw());
  const label = labelled("label", name === "truth" ? "against the truth" : name, colours.marks[name]);
  label.prepend(box);
  element("layers").append(label);
}
slider.oninput = window.onresize = draw;
element("play").onclick = () => setPlaying(timer === null);
