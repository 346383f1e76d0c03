// Unpacks an episode that packing.py has packed. Positions are in metres, in the frame of the scene's grid.
"use strict";

const BYTES_PER_NUMBER = 4;
const COLUMNS_PER_POSE = 3;

function decodeBase64(text) {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

async function decompress(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// Returns a table's columns. The bytes are the differences down each column: the lowest byte of all, then the next.
function decodeTable(bytes, numRows, numColumns, scale) {
  const size = numRows * numColumns;
  const columns = [];
  for (let column = 0; column < numColumns; column++) {
    const values = new Float64Array(numRows);
    let sum = 0;
    for (let row = 0; row < numRows; row++) {
      let difference = 0;
      for (let byte = 0; byte < BYTES_PER_NUMBER; byte++) {
        difference |= bytes[byte * size + column * numRows + row] << (8 * byte);
      }
      sum += difference;
      values[row] = sum / scale;
    }
    columns.push(values);
  }
  return columns;
}

// Returns the tables, each a list of columns, and the grids, each a list of bytes, by their names.
async function decodeData(packed) {
  const bytes = await decompress(decodeBase64(packed.data));
  const tables = {};
  const grids = {};
  let offset = 0;
  for (const [name, [numRows, numColumns, scale]] of Object.entries(packed.tables)) {
    tables[name] = decodeTable(bytes.subarray(offset), numRows, numColumns, scale);
    offset += BYTES_PER_NUMBER * numRows * numColumns;
  }
  for (const [name, size] of Object.entries(packed.grids)) {
    grids[name] = bytes.subarray(offset, offset + size);
    offset += size;
  }
  return { tables, grids };
}

// Turns columns into rows.
function transpose(columns) {
  return Array.from(columns[0], (_, row) => columns.map((column) => column[row]));
}

// Returns each robot's true and estimated path, as an [x, y, yaw] for every step, and its actions and collisions.
function unpackRobots(tables) {
  const poseColumns = tables.poses;
  const paths = [];
  for (let first = 0; first < poseColumns.length; first += COLUMNS_PER_POSE) {
    paths.push(transpose(poseColumns.slice(first, first + COLUMNS_PER_POSE)));
  }
  return tables.actions.map((actions, robot) => ({
    truePath: paths[2 * robot],
    estimatedPath: paths[2 * robot + 1],
    actions,
    collided: tables.collided[robot],
  }));
}

// Returns the frames: the steps at which the map, the views and the plan were kept.
function unpackFrames(tables, grids) {
  const frameRows = transpose(tables.frames);
  const goals = transpose(tables.goals);
  const planPoints = transpose(tables.plans);
  const heatPoints = transpose(tables.heat);
  const [changedCells] = tables.changedCells;
  const egoCells = grids.egos.length / frameRows.length;

  const frames = [];
  let firstChange = 0;
  let firstPlanPoint = 0;
  let firstHeatPoint = 0;
  for (const [index, [step, numChanges, numPlanPoints, numHeatPoints]] of frameRows.entries()) {
    frames.push({
      step,
      // The cells that changed since the frame before, as indices into the window, and their classes.
      changedCells: changedCells.subarray(firstChange, firstChange + numChanges),
      newClasses: grids.newClasses.subarray(firstChange, firstChange + numChanges),
      ego: grids.egos.subarray(index * egoCells, (index + 1) * egoCells),
      goal: goals[index],
      plan: planPoints.slice(firstPlanPoint, firstPlanPoint + numPlanPoints),
      heat: heatPoints.slice(firstHeatPoint, firstHeatPoint + numHeatPoints),
    });
    firstChange += numChanges;
    firstPlanPoint += numPlanPoints;
    firstHeatPoint += numHeatPoints;
  }
  return frames;
}

// Returns the true layout: cell by cell in the window round the episode, and as a coarser overview of the building.
function unpackLayout(packed, grids) {
  const [x0, y0, x1, y1] = packed.window;
  const [overviewHeight, overviewWidth] = packed.overviewShape;
  return {
    window: packed.window,
    widthCells: x1 - x0,
    heightCells: y1 - y0,
    kinds: grids.kinds,
    overview: { window: packed.overviewWindow, width: overviewWidth, height: overviewHeight, kinds: grids.overview },
  };
}

async function unpackEpisode(packed) {
  const { tables, grids } = await decodeData(packed);
  const [cameraHeight, cameraWidth] = packed.cameraShape;
  return {
    layout: unpackLayout(packed, grids),
    // The pose [x, y, yaw] of the scene's grid in the scene's own frame, which the result files use.
    gridOrigin: packed.gridOrigin,
    // The floors of a building lie side by side, each on a panel of this width.
    floorLevelsM: packed.floorLevelsM,
    panelWidthM: packed.panelWidthM,
    lastStep: tables.poses[0].length - 1,
    mapped: packed.mapped,
    targets: packed.targets,
    wanted: packed.wanted,
    objects: packed.objects,
    metrics: Object.fromEntries(packed.metricNames.map((name, column) => [name, tables.metrics[column]])),
    robots: unpackRobots(tables),
    frames: unpackFrames(tables, grids),
    camera: {
      width: cameraWidth,
      height: cameraHeight,
      isRgb: packed.cameraShape.length === 3,
      spriteSheet: await createImageBitmap(new Blob([decodeBase64(packed.cameras)])),
    },
  };
}
