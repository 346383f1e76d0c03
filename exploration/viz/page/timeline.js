// The timeline above the slider: the task's main metric, a robot's actions and collisions, and the stalls.

// The layout, in CSS pixels. The style sheet lines the slider up with it.
const PLOT_LEFT = 64;
const PLOT_RIGHT_MARGIN = 8;
const GRAPH_TOP = 18;
const GRAPH_BOTTOM = 64;
const ACTIONS_TOP = 71;
const ACTION_ROW_HEIGHT = 11;
const MIN_STEP_TICK_SPACING = 45;
const AXIS_COLOUR = "#555555";

function plotWidth() {
  return element("timeline").clientWidth - PLOT_LEFT - PLOT_RIGHT_MARGIN;
}

// Returns the step that lies so many pixels from the timeline's left edge.
function stepAt(episode, left) {
  return Math.round(clamp((left - PLOT_LEFT) / plotWidth(), 0, 1) * episode.lastStep);
}

// Returns the metric to plot, the top of its axis, and how to write a value on the axis.
function graphScale(episode) {
  if (!("distance_to_goal_m" in episode.metrics)) {
    return { metric: "coverage", top: 1, format: (share) => `${100 * share}%` };
  }
  const largestM = episode.metrics.distance_to_goal_m.reduce((a, b) => Math.max(a, b), 1);
  const unitM = roundNumberUpTo(Math.max(largestM / 2, 1));
  return { metric: "distance_to_goal_m", top: unitM * Math.ceil(largestM / unitM), format: (metres) => `${metres} m` };
}

function drawAxisLabel(context, text, y) {
  context.fillStyle = AXIS_COLOUR;
  context.textAlign = "right";
  context.fillText(text, PLOT_LEFT - 6, y);
}

// Draws the metric, in colour up to the current step.
function drawGraph(context, xOf, episode, step) {
  const { metric, top, format } = graphScale(episode);
  const { title } = metricFormats[metric];
  const yOf = (value) => GRAPH_BOTTOM - ((GRAPH_BOTTOM - GRAPH_TOP) * value) / top;
  const curve = Array.from(episode.metrics[metric], (value, index) => [xOf(index), yOf(value)]);
  fillPolygon(context, [[xOf(0), GRAPH_BOTTOM], ...curve.slice(0, step + 1), [xOf(step), GRAPH_BOTTOM]], "#b5ddf5");
  for (const value of [0, top / 2, top]) {
    strokeLine(context, [[xOf(0), yOf(value)], [xOf(episode.lastStep), yOf(value)]], "#cccccc", 1);
    drawAxisLabel(context, format(value), yOf(value));
  }
  strokeLine(context, curve, "#0072b2", 1.5);
  context.textAlign = "left";
  context.fillText(title, PLOT_LEFT, GRAPH_TOP / 2);
  element("timeline").ariaLabel = `${title} from ${format(0)} to ${format(top)}, and the actions, at each step`;
}

// Draws a row for each action and one for collisions, with a mark at each step that has it.
function drawActions(context, xOf, { actions, collided }) {
  const rows = palette.actionNames.map(([action, name]) => [name, AXIS_COLOUR, (step) => actions[step] === action]);
  rows.push(["collision", palette.stall, (step) => collided[step]]);
  // In a long episode, a single action must not fade away.
  const markWidth = Math.max(xOf(1) - xOf(0), 1);
  for (const [row, [name, colour, isMarked]] of rows.entries()) {
    const top = ACTIONS_TOP + row * ACTION_ROW_HEIGHT;
    drawAxisLabel(context, name, top + ACTION_ROW_HEIGHT / 2);
    context.fillStyle = "#0000000a";
    context.fillRect(PLOT_LEFT, top + 1, plotWidth(), ACTION_ROW_HEIGHT - 2);
    context.beginPath();
    for (let step = 1; step < actions.length; step++) {
      if (isMarked(step)) context.rect(xOf(step) - markWidth, top + 1, markWidth, ACTION_ROW_HEIGHT - 2);
    }
    context.fillStyle = colour;
    context.fill();
  }
}

function drawStepAxis(context, xOf, lastStep, y) {
  // Round numbers are at most 2.5 times apart, so this keeps the ticks at least the spacing apart.
  const stepsPerTick = roundNumberUpTo(Math.max((2.5 * MIN_STEP_TICK_SPACING * lastStep) / plotWidth(), 1));
  drawAxisLabel(context, "step", y);
  for (let step = 0; step <= lastStep; step += stepsPerTick) {
    const halfWidth = context.measureText(step).width / 2;
    context.textAlign = "center";
    context.fillText(step, Math.min(xOf(step), xOf(lastStep) + PLOT_RIGHT_MARGIN - halfWidth), y);
  }
}

// `robot` is the one whose actions are shown.
function drawTimeline(episode, step, robot) {
  const { context, height } = fitToScreen(element("timeline"));
  const pixelsPerStep = plotWidth() / episode.lastStep;
  const xOf = (someStep) => PLOT_LEFT + pixelsPerStep * someStep;
  const bottom = height - ACTION_ROW_HEIGHT - 2;
  context.font = "11px system-ui, sans-serif";
  context.textBaseline = "middle";

  drawGraph(context, xOf, episode, step);
  context.fillStyle = `${palette.stall}22`;
  for (const { firstStep, lastStep } of episode.stalls) {
    context.fillRect(xOf(firstStep), GRAPH_TOP, xOf(lastStep) - xOf(firstStep), bottom - GRAPH_TOP);
  }
  drawActions(context, xOf, episode.robots[robot]);
  drawStepAxis(context, xOf, episode.lastStep, height - ACTION_ROW_HEIGHT / 2);
  strokeLine(context, [[xOf(step), GRAPH_TOP], [xOf(step), bottom]], BLACK, 1);
}
