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

// Returns each robot's true and estimated path, as an [x, y, yaw] for every step.
function unpackRobots(poseColumns) {
  const paths = [];
  for (let first = 0; first < poseColumns.length; first += COLUMNS_PER_POSE) {
    paths.push(transpose(poseColumns.slice(first, first + COLUMNS_PER_POSE)));
  }
  const robots = [];
  for (let index = 0; index < paths.length; index += 2) {
    robots.push({ truePath: paths[index], estimatedPath: paths[index + 1] });
  }
  return robots;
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

async function unpackEpisode(packed) {
  const { tables, grids } = await decodeData(packed);
  const [x0, y0, x1, y1] = packed.window;
  const [cameraHeight, cameraWidth] = packed.cameraShape;
  return {
    window: packed.window,
    widthCells: x1 - x0,
    heightCells: y1 - y0,
    kinds: grids.kinds,
    mapped: packed.mapped,
    targets: packed.targets,
    wanted: packed.wanted,
    objects: packed.objects,
    metrics: Object.fromEntries(packed.metricNames.map((name, column) => [name, tables.metrics[column]])),
    robots: unpackRobots(tables.poses),
    frames: unpackFrames(tables, grids),
    camera: {
      width: cameraWidth,
      height: cameraHeight,
      isRgb: packed.cameraShape.length === 3,
      spriteSheet: await createImageBitmap(new Blob([decodeBase64(packed.cameras)])),
    },
  };
}
