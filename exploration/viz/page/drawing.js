// Drawing on a canvas: images from cells, shapes, and a view of the scene in metres.

const BLACK = "#1a1a1a";
const WHITE = "#ffffff";
const BYTES_PER_PIXEL = 4;
// The floors of a building lie side by side. A path that jumps this far in one step has gone to another.
const PANEL_JUMP_M = 3;
const SCALE_BAR_HEIGHT_PIXELS = 20;
// Cells that are smaller than this on the screen are smoothed.
const SMOOTH_BELOW_PIXELS = 3;
// Cells that are at least this large on the screen are outlined.
const OUTLINE_FROM_PIXELS = 10;
// The corners of a robot's marker, as [forward, left] in pixels.
const ARROW = [[11, 0], [-7, 7], [-3, 0], [-7, -7]];

function element(id) {
  return document.getElementById(id);
}

function readJson(id) {
  return JSON.parse(element(id).textContent);
}

// See `_player_palette` and `_metric_formats` in report.py.
const palette = readJson("palette");
const metricFormats = readJson("metrics");

function clamp(value, lowest, highest) {
  return Math.min(Math.max(value, lowest), highest);
}

// Returns the greatest number up to `limit` that is 1, 2 or 5 times a power of ten.
function roundNumberUpTo(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  const factor = [5, 2].find((candidate) => candidate * power <= limit) ?? 1;
  return Number((factor * power).toPrecision(1));
}

// Turns [red, green, blue] into the form "#ff0000".
function cssColour(channels) {
  return `#${Array.from(channels, (channel) => channel.toString(16).padStart(2, "0")).join("")}`;
}

function robotColour(robot) {
  return palette.robots[robot % palette.robots.length];
}

// Returns an image in which the pixel with each index has the colour [red, green, blue] that `colourAt` gives it.
function makeImage(width, height, colourAt) {
  const image = new ImageData(width, height);
  const bytes = image.data.fill(255);
  for (let index = 0; index < width * height; index++) {
    const colour = colourAt(index);
    for (let channel = 0; channel < 3; channel++) {
      bytes[BYTES_PER_PIXEL * index + channel] = colour[channel];
    }
  }
  return image;
}

// Gives a canvas this many pixels, and returns its context.
function resizeCanvas(canvas, width, height) {
  canvas.width = width;
  canvas.height = height;
  return canvas.getContext("2d", { willReadFrequently: true });
}

function showImage(canvas, image) {
  resizeCanvas(canvas, image.width, image.height).putImageData(image, 0, 0);
}

// Clears a canvas and matches its pixels to the screen's. The context and the size are in CSS pixels.
function fitToScreen(canvas) {
  const width = canvas.clientWidth;
  const height = canvas.clientHeight;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.lineJoin = "round";
  context.font = "12px system-ui, sans-serif";
  return { context, width, height };
}

function tracePoints(context, points) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
}

function traceCircle(context, x, y, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
}

function strokeLine(context, points, colour, width) {
  tracePoints(context, points);
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.stroke();
}

function fillPolygon(context, corners, colour) {
  tracePoints(context, corners);
  context.closePath();
  context.fillStyle = colour;
  context.fill();
}

// Writes text with a white edge, which can be read on any cell.
function drawLabel(context, text, x, y) {
  context.strokeStyle = WHITE;
  context.lineWidth = 3;
  context.strokeText(text, x, y);
  context.fillStyle = BLACK;
  context.fillText(text, x, y);
}

function drawScaleBar(context, width, height, pixelsPerM) {
  const lengthM = roundNumberUpTo(width / 4 / pixelsPerM);
  context.fillStyle = WHITE;
  context.fillRect(7, height - 12, lengthM * pixelsPerM + 2, 5);
  context.fillStyle = BLACK;
  context.fillRect(8, height - 11, lengthM * pixelsPerM, 3);
  drawLabel(context, `${lengthM} m`, 14 + lengthM * pixelsPerM, height - 5);
}

// Turns a window [x0, y0, x1, y1] in cells into bounds in metres.
function boundsOf(windowCells) {
  return windowCells.map((cell) => cell * palette.cellM);
}

// A view is { x, y, pixelsPerM }: the point at the middle of a canvas, and the scale.
// Returns the view in which bounds fill a canvas, above its scale bar.
function fittedView(canvas, [x0, y0, x1, y1]) {
  const height = canvas.clientHeight - SCALE_BAR_HEIGHT_PIXELS;
  const pixelsPerM = Math.min(canvas.clientWidth / (x1 - x0), height / (y1 - y0));
  return { x: (x0 + x1) / 2, y: (y0 + y1 - SCALE_BAR_HEIGHT_PIXELS / pixelsPerM) / 2, pixelsPerM };
}

// Returns the point [x, y] that a view shows at a position on a canvas, in CSS pixels from its upper left corner.
function pointAt(canvas, view, [left, top]) {
  const x = view.x + (left - canvas.clientWidth / 2) / view.pixelsPerM;
  const y = view.y - (top - canvas.clientHeight / 2) / view.pixelsPerM;
  return [x, y];
}

function visibleBounds(canvas, view) {
  return [...pointAt(canvas, view, [0, canvas.clientHeight]), ...pointAt(canvas, view, [canvas.clientWidth, 0])];
}

// Draws a view of the scene and a scale bar. `drawContent` is given a context that works in metres with y pointing
// up, and the size of a pixel in metres.
function drawScene(canvas, view, drawContent) {
  const { context, width, height } = fitToScreen(canvas);
  context.fillStyle = cssColour(palette.cells[0]);
  context.fillRect(0, 0, width, height);
  context.save();
  context.translate(width / 2, height / 2);
  context.scale(view.pixelsPerM, -view.pixelsPerM);
  context.translate(-view.x, -view.y);
  drawContent(context, 1 / view.pixelsPerM);
  context.restore();
  drawScaleBar(context, width, height, view.pixelsPerM);
}

// Draws the pixels of `cellCanvas` over a window of the scene.
function drawCells(context, pixelM, cellCanvas, windowCells) {
  const [x0, y0, x1, y1] = boundsOf(windowCells);
  context.imageSmoothingEnabled = (x1 - x0) / cellCanvas.width / pixelM < SMOOTH_BELOW_PIXELS;
  context.imageSmoothingQuality = "high";
  context.drawImage(cellCanvas, x0, y0, x1 - x0, y1 - y0);
}

// Draws the lines between the cells within bounds, if the cells are large enough.
function outlineCells(context, pixelM, [x0, y0, x1, y1]) {
  const { cellM } = palette;
  if (cellM / pixelM < OUTLINE_FROM_PIXELS) return;
  context.fillStyle = "#88888840";
  for (let x = Math.ceil(x0 / cellM) * cellM; x < x1; x += cellM) context.fillRect(x, y0, pixelM, y1 - y0);
  for (let y = Math.ceil(y0 / cellM) * cellM; y < y1; y += cellM) context.fillRect(x0, y, x1 - x0, pixelM);
}

// Writes text upright, above and to the right of a point in metres.
function labelPoint(context, pixelM, text, [x, y]) {
  context.save();
  context.translate(x, y);
  context.scale(pixelM, -pixelM);
  drawLabel(context, text, 9, -9);
  context.restore();
}

// Draws a path of [x, y, yaw] up to a step, and an arrow for the robot at that step.
function drawPath(context, pixelM, path, step, colour) {
  let first = 0;
  for (let last = 0; last <= step; last++) {
    if (last === step || Math.abs(path[last + 1][0] - path[last][0]) > PANEL_JUMP_M) {
      strokeLine(context, path.slice(first, last + 1), colour, 1.6 * pixelM);
      first = last + 1;
    }
  }
  const [x, y, yaw] = path[step];
  const cos = Math.cos(yaw) * pixelM;
  const sin = Math.sin(yaw) * pixelM;
  const corners = ARROW.map(([forward, left]) => [x + cos * forward - sin * left, y + sin * forward + cos * left]);
  fillPolygon(context, corners, colour);
  context.strokeStyle = BLACK;
  context.lineWidth = pixelM;
  context.stroke();
}

function drawStar(context, pixelM, [x, y]) {
  const corners = [];
  for (let corner = 0; corner < 10; corner++) {
    const radiusPixels = corner % 2 === 0 ? 11 : 5;
    const angle = (corner * Math.PI) / 5;
    corners.push([x + radiusPixels * pixelM * Math.sin(angle), y + radiusPixels * pixelM * Math.cos(angle)]);
  }
  fillPolygon(context, corners, BLACK);
}
