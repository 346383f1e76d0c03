// The player's panels: the agent's map, the truth, the camera, the egocentric map and the metrics.

// Classes are numbered as in mapper/grid/occupancy.py, and are also indices into `palette.cells`.
const UNKNOWN = 0;
const MAX_HEAT_OPACITY = 0.8;
// The truth's panel is the smaller one, and so are its markers.
const TRUTH_MARKER_SCALE = 0.7;
const FLOOR_NAME_WIDTH_PIXELS = 100;
const FLOOR_NAME_HEIGHT_PIXELS = 24;
const STALL_RING_RADIUS_M = 1;
const MIN_STALL_RING_RADIUS_PIXELS = 15;

// The agent's map, with a pixel for each cell. With `againstTruth`, the colours show what is wrong or missing.
class MapImage {
  constructor(episode, againstTruth) {
    this.layout = episode.layout;
    this.frames = episode.frames;
    this.againstTruth = againstTruth;
    this.canvas = document.createElement("canvas");
    this.blank = makeImage(this.layout.widthCells, this.layout.heightCells, (cell) => this.colourOf(UNKNOWN, cell));
    // What lies beyond the window, where the agent has mapped nothing.
    this.surroundings = makeOverviewCanvas(this.layout, (kind) => this.colourIndexOf(UNKNOWN, kind));
    this.clear();
  }

  colourIndexOf(cellClass, kind) {
    return this.againstTruth ? palette.colourIndex[cellClass][kind] : cellClass;
  }

  colourOf(cellClass, cell) {
    return palette.cells[this.colourIndexOf(cellClass, this.layout.kinds[cell])];
  }

  // Returns the colour of the cell at a point in metres, or null beyond the window.
  colourAt([x, y]) {
    const { window: [x0, y0], widthCells, heightCells } = this.layout;
    const column = Math.floor(x / palette.cellM) - x0;
    const row = Math.floor(y / palette.cellM) - y0;
    if (column < 0 || column >= widthCells || row < 0 || row >= heightCells) return null;
    const firstByte = BYTES_PER_PIXEL * (row * widthCells + column);
    return cssColour(this.image.data.subarray(firstByte, firstByte + 3));
  }

  clear() {
    this.image = new ImageData(this.blank.data.slice(), this.blank.width);
    this.frameIndex = -1;
    showImage(this.canvas, this.image);
  }

  // Going forward paints only the changes. Going back starts again from the blank map.
  seek(frameIndex) {
    if (frameIndex < this.frameIndex) this.clear();
    let firstCell = Infinity;
    let lastCell = -Infinity;
    for (const { changedCells, newClasses } of this.frames.slice(this.frameIndex + 1, frameIndex + 1)) {
      for (let change = 0; change < changedCells.length; change++) {
        const cell = changedCells[change];
        this.image.data.set(this.colourOf(newClasses[change], cell), BYTES_PER_PIXEL * cell);
        firstCell = Math.min(firstCell, cell);
        lastCell = Math.max(lastCell, cell);
      }
    }
    this.frameIndex = frameIndex;
    if (lastCell < firstCell) return;
    const { width } = this.image;
    const firstRow = Math.floor(firstCell / width);
    const numRows = Math.floor(lastCell / width) - firstRow + 1;
    this.canvas.getContext("2d").putImageData(this.image, 0, 0, 0, firstRow, width, numRows);
  }
}

// Returns a canvas of the whole building. `colourIndexOf` turns a true kind into an index into `palette.cells`.
function makeOverviewCanvas(layout, colourIndexOf) {
  const { width, height, kinds } = layout.overview;
  const canvas = document.createElement("canvas");
  showImage(canvas, makeImage(width, height, (pixel) => palette.cells[colourIndexOf(kinds[pixel])]));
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
    if (episode.robots.length > 1) labelPoint(context, pixelM, String(robot), truePath[step]);
  }
}

function stallPosition(episode, stall) {
  return episode.robots[stall.robot].truePath[Math.floor((stall.firstStep + stall.lastStep) / 2)];
}

function drawStalls(context, pixelM, episode) {
  context.strokeStyle = palette.stall;
  context.lineWidth = 2.5 * pixelM;
  for (const stall of episode.stalls) {
    const [x, y] = stallPosition(episode, stall);
    traceCircle(context, x, y, Math.max(STALL_RING_RADIUS_M, MIN_STALL_RING_RADIUS_PIXELS * pixelM));
    context.stroke();
  }
}

// Names each floor of a building that has several, in the upper left corner of what is in view of it.
function nameFloors(context, pixelM, episode, [viewLeft, , , viewTop]) {
  if (episode.floorLevelsM.length === 1) return;
  const [left, , , top] = boundsOf(episode.layout.overview.window);
  for (const [floor, levelM] of episode.floorLevelsM.entries()) {
    const x = Math.max(left + floor * episode.panelWidthM, viewLeft);
    const y = Math.min(top, viewTop - FLOOR_NAME_HEIGHT_PIXELS * pixelM);
    const hasRoom = x + FLOOR_NAME_WIDTH_PIXELS * pixelM < (floor + 1) * episode.panelWidthM;
    if (hasRoom) labelPoint(context, pixelM, `floor ${floor + 1}, at ${levelM.toFixed(1)} m`, [x, y]);
  }
}

// `shownLayers` says, for the name of each overlay, whether to draw it.
function drawMapPanel(episode, mapImage, view, step, frame, shownLayers) {
  const canvas = element("map");
  drawScene(canvas, view, (context, pixelM) => {
    drawCells(context, pixelM, mapImage.surroundings, episode.layout.overview.window);
    drawCells(context, pixelM, mapImage.canvas, episode.layout.window);
    outlineCells(context, pixelM, visibleBounds(canvas, view));
    if (shownLayers["goal heat map"]) drawHeatMap(context, pixelM, frame.heat);
    if (shownLayers["goal and plan"] && frame.plan.length > 0) drawPlan(context, pixelM, episode, frame);
    for (const target of episode.targets) drawStar(context, pixelM, target);
    drawStalls(context, pixelM, episode);
    if (shownLayers["estimated path"]) {
      for (const { estimatedPath } of episode.robots) {
        drawPath(context, pixelM, estimatedPath, step, palette.overlays["estimated path"]);
      }
    }
    if (shownLayers["true path"]) drawTruePaths(context, pixelM, episode, step);
    nameFloors(context, pixelM, episode, visibleBounds(canvas, view));
  });
}

function truthView(episode) {
  return fittedView(element("truth"), boundsOf(episode.layout.overview.window));
}

// Draws the whole building. If the map's panel shows only a part of it, that part is framed.
function drawTruthPanel(episode, truthCanvas, mapView, step) {
  const [x0, y0, x1, y1] = visibleBounds(element("map"), mapView);
  const [left, bottom, right, top] = boundsOf(episode.layout.overview.window);
  const view = truthView(episode);
  // The overview may reach a fraction of a pixel further than the building does.
  const isCropped = Math.max(x0 - left, y0 - bottom, right - x1, top - y1) * view.pixelsPerM > 1;
  element("truth-caption").textContent = isCropped ? "the truth, and the map's view" : "the truth";
  drawScene(element("truth"), view, (context, pixelM) => {
    const markerPixelM = TRUTH_MARKER_SCALE * pixelM;
    drawCells(context, pixelM, truthCanvas, episode.layout.overview.window);
    for (const target of episode.targets) drawStar(context, markerPixelM, target);
    drawStalls(context, markerPixelM, episode);
    drawTruePaths(context, markerPixelM, episode, step);
    if (!isCropped) return;
    context.strokeStyle = palette.overlays["goal and plan"];
    context.lineWidth = 1.5 * pixelM;
    context.strokeRect(x0, y0, x1 - x0, y1 - y0);
  });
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

// Returns a metric's title, with its explanation as a tooltip.
function makeMetricTitle(metric) {
  const title = document.createElement("abbr");
  title.textContent = metricFormats[metric].title;
  title.title = metricFormats[metric].explanation;
  return title;
}

function describeAction({ actions, collided }, step) {
  if (step === 0) return "none";
  const name = new Map(palette.actionNames).get(actions[step]) ?? String(actions[step]);
  return collided[step] ? `${name}, collided` : name;
}

function fillMetricsTable(episode, step, robot) {
  const table = element("now");
  const addRow = (title, text) => {
    const row = table.insertRow();
    row.insertCell().append(title);
    row.insertCell().append(text);
  };
  table.replaceChildren();
  addRow("Step", String(step));
  addRow(episode.robots.length > 1 ? `Action of robot ${robot}` : "Action", describeAction(episode.robots[robot], step));
  for (const [metric, values] of Object.entries(episode.metrics)) {
    // The values come rounded, by the same code as the tables' are.
    addRow(makeMetricTitle(metric), values[step].toFixed(metricFormats[metric].decimals));
  }
}
