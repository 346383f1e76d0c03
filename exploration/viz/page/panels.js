// The player's panels: the agent's map, the truth, the camera, the egocentric map and the metrics.

// These classes have the same numbers in mapper/grid/occupancy.py, and are also indices into `palette.cells`.
const UNKNOWN = 0;
const FREE = 1;
const OCCUPIED = 2;
const MAX_HEAT_OPACITY = 0.8;
// The truth's panel is the smaller one, and so are its markers.
const TRUTH_MARKER_SCALE = 0.7;

// The agent's map, with a pixel for each cell. With `againstTruth`, the colours show what is wrong or missing.
class MapImage {
  constructor(episode, againstTruth) {
    this.episode = episode;
    this.againstTruth = againstTruth;
    this.canvas = document.createElement("canvas");
    this.blank = makeImage(episode.widthCells, episode.heightCells, (cell) => this.colourOf(UNKNOWN, cell));
    this.clear();
  }

  colourOf(cellClass, cell) {
    const index = this.againstTruth ? palette.colourIndex[cellClass][this.episode.kinds[cell]] : cellClass;
    return palette.cells[index];
  }

  clear() {
    this.image = new ImageData(this.blank.data.slice(), this.blank.width);
    this.frameIndex = -1;
  }

  // Going forward paints only the changes. Going back starts again from the blank map.
  seek(frameIndex) {
    if (frameIndex === this.frameIndex) return;
    if (frameIndex < this.frameIndex) this.clear();
    for (const { changedCells, newClasses } of this.episode.frames.slice(this.frameIndex + 1, frameIndex + 1)) {
      for (let change = 0; change < changedCells.length; change++) {
        const cell = changedCells[change];
        this.image.data.set(this.colourOf(newClasses[change], cell), BYTES_PER_PIXEL * cell);
      }
    }
    this.frameIndex = frameIndex;
    showImage(this.canvas, this.image);
  }
}

// Returns a canvas with a pixel for each cell of the true layout.
function makeTruthCanvas(episode) {
  const colourAt = (cell) => {
    const kind = episode.kinds[cell];
    const isInLayout = kind === FREE || kind === OCCUPIED;
    return palette.cells[isInLayout ? kind : UNKNOWN];
  };
  const canvas = document.createElement("canvas");
  showImage(canvas, makeImage(episode.widthCells, episode.heightCells, colourAt));
  return canvas;
}

function drawHeatMap(context, pixelM, heat) {
  context.fillStyle = palette.overlays["goal heat map"];
  for (const [x, y, sideM, weight] of heat) {
    context.globalAlpha = MAX_HEAT_OPACITY * weight;
    traceCircle(context, x, y, Math.max(sideM / 2, 2 * pixelM));
    context.fill();
  }
  context.globalAlpha = 1;
}

// Draws the first robot's plan, from where it believed itself to be, and a ring round its goal.
function drawPlan(context, pixelM, episode, frame) {
  const start = episode.robots[0].estimatedPath[frame.step];
  strokeLine(context, [start, ...frame.plan], palette.overlays["goal and plan"], 2 * pixelM);
  const [goalX, goalY] = frame.goal;
  traceCircle(context, goalX, goalY, 6 * pixelM);
  context.stroke();
}

function drawTruePaths(context, pixelM, episode, step) {
  for (const [robot, { truePath }] of episode.robots.entries()) {
    drawPath(context, pixelM, truePath, step, robotColour(robot));
  }
}

// `shownLayers` says, for the name of each overlay, whether to draw it.
function drawMapPanel(episode, mapCanvas, step, frame, shownLayers) {
  const { context, pixelM } = drawScene(element("map"), episode.window, mapCanvas);
  if (shownLayers["goal heat map"]) drawHeatMap(context, pixelM, frame.heat);
  if (shownLayers["goal and plan"] && frame.plan.length > 0) drawPlan(context, pixelM, episode, frame);
  for (const target of episode.targets) drawStar(context, pixelM, target);
  if (shownLayers["estimated path"]) {
    for (const { estimatedPath } of episode.robots) {
      drawPath(context, pixelM, estimatedPath, step, palette.overlays["estimated path"]);
    }
  }
  if (shownLayers["true path"]) drawTruePaths(context, pixelM, episode, step);
}

function drawTruthPanel(episode, truthCanvas, step) {
  const { context, pixelM } = drawScene(element("truth"), episode.window, truthCanvas);
  const markerPixelM = TRUTH_MARKER_SCALE * pixelM;
  for (const target of episode.targets) drawStar(context, markerPixelM, target);
  drawTruePaths(context, markerPixelM, episode, step);
}

function drawCameraPanel(episode, frameIndex) {
  const { width, height, isRgb, spriteSheet } = episode.camera;
  const imagesPerRow = spriteSheet.width / width;
  const column = frameIndex % imagesPerRow;
  const row = Math.floor(frameIndex / imagesPerRow);
  const context = resizeCanvas(element("camera"), width, height);
  context.drawImage(spriteSheet, -column * width, -row * height);
  if (!isRgb) {
    const greys = context.getImageData(0, 0, width, height).data;
    const colourAt = (pixel) => palette.depth[greys[BYTES_PER_PIXEL * pixel]];
    context.putImageData(makeImage(width, height, colourAt), 0, 0);
  }
  const sensor = isRgb ? "camera" : "depth";
  element("camera-caption").textContent = `${sensor} at step ${episode.frames[frameIndex].step}`;
}

function drawEgoMapPanel(frame) {
  const sideCells = Math.sqrt(frame.ego.length);
  element("ego").parentNode.hidden = sideCells === 0;
  if (sideCells === 0) return;
  showImage(element("ego"), makeImage(sideCells, sideCells, (cell) => palette.cells[frame.ego[cell]]));
}

function formatNumber(value) {
  if (Number.isInteger(value)) return String(value);
  return value.toFixed(value < 10 ? 3 : 1);
}

function fillMetricsTable(episode, step) {
  const table = element("now");
  const addRow = (name, value) => {
    const row = table.insertRow();
    row.insertCell().textContent = name;
    row.insertCell().textContent = formatNumber(value);
  };
  table.replaceChildren();
  addRow("step", step);
  for (const [name, values] of Object.entries(episode.metrics)) addRow(name, values[step]);
}

// Draws the task's main metric above the slider, in colour up to the current step.
function drawProgress(episode, step) {
  const name = "distance_to_goal_m" in episode.metrics ? "distance_to_goal_m" : "coverage";
  const values = episode.metrics[name];
  const largest = values.reduce((a, b) => Math.max(a, b), 1e-9);
  const { context, width, height } = fitToScreen(element("progress"));
  const lastStep = values.length - 1;
  const curve = Array.from(values, (value, index) => [(width * index) / lastStep, height * (1 - value / largest)]);
  const [currentX] = curve[step];
  fillPolygon(context, [[0, height], ...curve, [width, height]], "#ececec");
  fillPolygon(context, [[0, height], ...curve.slice(0, step + 1), [currentX, height]], "#b5ddf5");
  context.fillStyle = "#555";
  context.fillText(name, 2, 12);
}
