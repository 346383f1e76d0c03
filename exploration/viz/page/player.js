// The player's state and its controls: the account of the episode, the slider, the buttons, the legend and the layers.

const STEPS_PER_SECOND = 40;
const TRUTH_LAYER = "against the truth";
// The view of a robot or a stall is at least this close.
const CLOSE_PIXELS_PER_M = 60;
const slider = element("step");
// Chooses the robot of a team whose actions are shown.
const robotChooser = element("robot");
// What the page says of each episode. See `_episode_accounts` in report.py.
const accounts = readJson("accounts");
const viewport = new Viewport(element("map"), onPlayerMoved);

const player = {
  // The episode that is shown, and its images. They are null while there is none.
  episode: null,
  mapImage: null,
  truthCanvas: null,
  // The account of the episode that was asked for last.
  account: null,
  // The timer that advances the slider, or null while paused.
  timer: null,
  // Whether each layer's checkbox is ticked, by the layer's name.
  shownLayers: {},
};

// Draws every panel at the slider's step. The map and the views are those of the last frame up to that step.
function drawPlayer() {
  const { episode, shownLayers } = player;
  if (episode === null) return;
  const step = slider.valueAsNumber;
  const frameIndex = episode.frames.findLastIndex((frame) => frame.step <= step);
  const frame = episode.frames[frameIndex];
  if (player.mapImage === null || player.mapImage.againstTruth !== shownLayers[TRUTH_LAYER]) {
    player.mapImage = new MapImage(episode, shownLayers[TRUTH_LAYER]);
  }
  player.mapImage.seek(frameIndex);

  drawCameraPanel(episode, frameIndex);
  drawEgoMapPanel(frame);
  drawMapPanel(episode, player.mapImage, viewport.view, step, frame, shownLayers);
  drawTruthPanel(episode, player.truthCanvas, viewport.view, step);
  fillMetricsTable(episode, step, robotChooser.selectedIndex);
  drawTimeline(episode, step, robotChooser.selectedIndex);
}

function currentAddress() {
  return { episode: player.account.name, step: slider.valueAsNumber, view: viewport.chosenView };
}

// Follows a change of the step or the view.
function onPlayerMoved() {
  if (player.episode === null) return;
  drawPlayer();
  replaceAddress(currentAddress());
}

function goToStep(step) {
  slider.value = step;
  onPlayerMoved();
}

function zoomTo([x, y]) {
  viewport.show({ x, y, pixelsPerM: Math.max(viewport.view.pixelsPerM, CLOSE_PIXELS_PER_M) });
}

// Goes to the start of the first stall after this step, or else of the first of all.
function goToNextStall() {
  const { stalls } = player.episode;
  const stall = stalls.find(({ firstStep }) => firstStep > slider.valueAsNumber) ?? stalls[0];
  pause();
  robotChooser.selectedIndex = stall.robot;
  slider.value = stall.firstStep;
  zoomTo(stallPosition(player.episode, stall));
}

function isAtEnd() {
  return slider.value === slider.max;
}

function pause() {
  clearInterval(player.timer);
  player.timer = null;
  element("play").textContent = "Play";
}

function advance() {
  goToStep(slider.valueAsNumber + 1);
  if (isAtEnd()) pause();
}

function play() {
  if (isAtEnd()) slider.value = 0;
  player.timer = setInterval(advance, 1000 / STEPS_PER_SECOND);
  element("play").textContent = "Pause";
}

function togglePlaying() {
  if (player.timer === null) play();
  else pause();
}

// Returns an element with this text, after a swatch if there is a colour.
function makeLabel(tagName, text, colour) {
  const label = document.createElement(tagName);
  if (colour) {
    const swatch = document.createElement("span");
    swatch.className = "swatch";
    swatch.style.background = colour;
    label.append(swatch);
  }
  label.append(text);
  return label;
}

// Returns [name, colour] for each colour that a cell of the episode's map can have.
function cellColours(episode) {
  const names = episode.mapped ? palette.cellNames.mapped : palette.cellNames.seen;
  return [...names.map((name, index) => [name, cssColour(palette.cells[index])]), ...Object.entries(episode.objects)];
}

// Says where the pointer is, in the scene's own frame, and what the map has there.
function describePointedCell(event) {
  const { episode, mapImage } = player;
  if (episode === null) return;
  const point = pointAt(element("map"), viewport.view, positionOn(element("map"), event));
  const floor = clamp(Math.floor(point[0] / episode.panelWidthM), 0, episode.floorLevelsM.length - 1);
  const gridX = point[0] - floor * episode.panelWidthM;
  const gridY = point[1];
  const [originX, originY, yaw] = episode.gridOrigin;
  const x = originX + gridX * Math.cos(yaw) - gridY * Math.sin(yaw);
  const y = originY + gridX * Math.sin(yaw) + gridY * Math.cos(yaw);
  const pointedColour = mapImage.colourAt(point);
  const [name] = cellColours(episode).find(([, colour]) => colour === pointedColour) ?? ["far from the episode"];
  element("pointed-cell").textContent = `x = ${x.toFixed(2)} m, y = ${y.toFixed(2)} m: ${name}`;
}

function fillLegend(episode) {
  const legend = element("legend");
  const addEntry = (text, colour) => legend.append(makeLabel("span", text, colour));
  legend.replaceChildren();
  for (const [name, colour] of cellColours(episode)) addEntry(name, colour);
  if (episode.robots.length > 1) {
    for (const robot of episode.robots.keys()) addEntry(`robot ${robot}`, robotColour(robot));
  }
  if (episode.targets.length > 0) addEntry(`★ ${episode.wanted}`);
  if (episode.stalls.length > 0) addEntry("stall", palette.stall);
}

function addLayerCheckbox(name, colour) {
  const checkbox = document.createElement("input");
  checkbox.type = "checkbox";
  checkbox.checked = true;
  player.shownLayers[name] = true;
  checkbox.onchange = () => {
    player.shownLayers[name] = checkbox.checked;
    drawPlayer();
  };
  const label = makeLabel("label", name, colour);
  label.prepend(checkbox);
  element("layers").append(label);
}

function hideCheckboxesOfEmptyLayers(episode) {
  const isEmpty = {
    "goal heat map": episode.frames.every((frame) => frame.heat.length === 0),
    "goal and plan": episode.frames.every((frame) => frame.plan.length === 0),
  };
  for (const label of element("layers").children) label.hidden = isEmpty[label.textContent] ?? false;
}

// States an episode's results, how it ended, and its stalls.
function fillAccount({ name, scene, results, ending, stalls }) {
  element("playing").textContent = name;
  element("results").replaceChildren();
  for (const [metric, text] of Object.entries(results)) {
    const result = document.createElement("span");
    result.append(makeMetricTitle(metric), " ", makeLabel("strong", text));
    element("results").append(result);
  }
  const sceneLabel = makeLabel("span", `Scene: ${scene}`);
  sceneLabel.className = "muted";
  element("results").append(sceneLabel);
  const sentences = [ending, ...stalls.map((stall) => stall.text)];
  element("account").replaceChildren(...sentences.map((sentence) => makeLabel("p", sentence)));
  element("next-stall").textContent = stalls.length > 1 ? "Go to the next stall" : "Go to the stall";
}

function explainMissingRecording({ command }) {
  if (command) {
    element("notice").append("This page has no room for its recording. To add it, run ", makeLabel("code", command));
  } else {
    element("notice").append("It was not recorded. To play it, evaluate again with EVAL.VIEWS above 0.");
  }
}

// Shows an episode, or says why the page cannot play it. By default, it is at its last step, and all of it is in view.
async function openEpisode(index, { step = null, view = null } = {}) {
  const account = accounts[index];
  pause();
  player.account = account;
  player.episode = null;
  const id = `episode-${index}`;
  const episode = element(id) && { ...(await unpackEpisode(readJson(id))), stalls: account.stalls };
  // Another episode may have been chosen while this one was being unpacked.
  if (player.account !== account) return;

  fillAccount(account);
  element("notice").replaceChildren();
  element("player").hidden = episode === null;
  element("play").hidden = episode === null;
  robotChooser.hidden = episode === null || episode.robots.length === 1;
  element("next-stall").hidden = episode === null || account.stalls.length === 0;
  if (episode === null) {
    explainMissingRecording(account);
    return;
  }
  player.episode = episode;
  robotChooser.replaceChildren(...episode.robots.map((_, robot) => new Option(`Actions of robot ${robot}`)));
  robotChooser.selectedIndex = account.stalls[0]?.robot ?? 0;
  element("map-caption").textContent = episode.mapped ? "the agent's map" : "what has been seen";
  player.mapImage = null;
  player.truthCanvas = makeOverviewCanvas(episode.layout, (kind) => kind);
  viewport.setBounds(boundsOf(episode.layout.window), boundsOf(episode.layout.overview.window));
  fillLegend(episode);
  hideCheckboxesOfEmptyLayers(episode);
  slider.max = episode.lastStep;
  slider.value = step ?? episode.lastStep;
  viewport.setView(view);
  drawPlayer();
}

// Handles an event only while an episode is shown, and not while the next is being unpacked.
function listen(id, type, handler) {
  element(id).addEventListener(type, (event) => {
    if (player.episode !== null) handler(event);
  });
}

addLayerCheckbox(TRUTH_LAYER);
for (const [name, colour] of Object.entries(palette.overlays)) addLayerCheckbox(name, colour);
window.onresize = drawPlayer;
listen("step", "input", onPlayerMoved);
listen("play", "click", togglePlaying);
listen("next-stall", "click", goToNextStall);
listen("timeline", "click", (event) => goToStep(stepAt(player.episode, event.offsetX)));
listen("zoom-in", "click", () => viewport.zoom(ZOOM_STEP));
listen("zoom-out", "click", () => viewport.zoom(1 / ZOOM_STEP));
listen("zoom-to-fit", "click", () => viewport.show(null));
listen("zoom-to-robot", "click", () => {
  zoomTo(player.episode.robots[robotChooser.selectedIndex].truePath[slider.valueAsNumber]);
});
listen("robot", "change", drawPlayer);
listen("map", "pointermove", describePointedCell);
listen("map", "pointerdown", describePointedCell);
listen("truth", "click", (event) => {
  const [x, y] = pointAt(element("truth"), truthView(player.episode), positionOn(element("truth"), event));
  viewport.show({ ...viewport.view, x, y });
});
for (const id of ["step", "map"]) {
  listen(id, "keydown", (event) => {
    if (event.key !== " ") return;
    event.preventDefault();
    togglePlaying();
  });
}
