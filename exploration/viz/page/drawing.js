// Drawing on a canvas: images from cells, shapes, and a view of the scene in metres.

const BLACK = "#1a1a1a";
const BYTES_PER_PIXEL = 4;
// The floors of a building lie side by side. A path that jumps this far in one step has gone to another.
const PANEL_JUMP_M = 3;
const SCALE_BAR_HEIGHT_PIXELS = 20;
// Cells that are smaller than this on the screen are smoothed.
const SMOOTH_BELOW_PIXELS = 3;
// The corners of a robot's marker, as [forward, left] in pixels.
const ARROW = [[11, 0], [-7, 7], [-3, 0], [-7, -7]];

function element(id) {
  return document.getElementById(id);
}

// See `_player_palette` in report.py.
const palette = JSON.parse(element("palette").textContent);

function cssColour([red, green, blue]) {
  return `rgb(${red}, ${green}, ${blue})`;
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
  const style = getComputedStyle(canvas);
  const width = canvas.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight);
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

// Draws a bar of 1, 2 or 5 times a power of ten metres, in the lower left corner.
function drawScaleBar(context, width, height, pixelsPerM) {
  const longestM = width / 4 / pixelsPerM;
  const power = 10 ** Math.floor(Math.log10(longestM));
  const lengthM = [5, 2, 1].map((factor) => factor * power).find((metres) => metres <= longestM);
  context.fillStyle = BLACK;
  context.fillRect(8, height - 11, lengthM * pixelsPerM, 3);
  context.fillText(`${lengthM} m`, 14 + lengthM * pixelsPerM, height - 5);
}

// Draws a window of the scene, whose cells are the pixels of `cellCanvas`, and a scale bar.
// Returns a context that works in metres with y pointing up, and the size of a pixel in metres.
function drawScene(canvas, windowCells, cellCanvas) {
  const { context, width, height } = fitToScreen(canvas);
  const [x0, y0, x1, y1] = windowCells.map((cell) => cell * palette.cellM);
  const mapHeight = height - SCALE_BAR_HEIGHT_PIXELS;
  const pixelsPerM = Math.min(width / (x1 - x0), mapHeight / (y1 - y0));
  context.fillStyle = cssColour(palette.cells[0]);
  context.fillRect(0, 0, width, height);
  drawScaleBar(context, width, height, pixelsPerM);

  context.translate(width / 2, mapHeight / 2);
  context.scale(pixelsPerM, -pixelsPerM);
  context.translate(-(x0 + x1) / 2, -(y0 + y1) / 2);
  context.imageSmoothingEnabled = pixelsPerM * palette.cellM < SMOOTH_BELOW_PIXELS;
  context.imageSmoothingQuality = "high";
  context.drawImage(cellCanvas, x0, y0, x1 - x0, y1 - y0);
  return { context, pixelM: 1 / pixelsPerM };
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
