// The player's state and its controls: the slider, the play button, the legend and the layers' checkboxes.

const STEPS_PER_SECOND = 40;
const TRUTH_LAYER = "against the truth";
const slider = element("step");

const player = {
  // The episode that is shown, and its images. They are null while there is none.
  episode: null,
  mapImage: null,
  truthCanvas: null,
  // The index of the episode that was asked for last.
  requestedIndex: null,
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
  drawMapPanel(episode, player.mapImage.canvas, step, frame, shownLayers);
  drawTruthPanel(episode, player.truthCanvas, step);
  fillMetricsTable(episode, step);
  drawProgress(episode, step);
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
  slider.stepUp();
  drawPlayer();
  if (isAtEnd()) pause();
}

function play() {
  if (isAtEnd()) slider.value = 0;
  player.timer = setInterval(advance, 1000 / STEPS_PER_SECOND);
  element("play").textContent = "Pause";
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

function fillLegend(episode) {
  const legend = element("legend");
  const addEntry = (text, colour) => legend.append(makeLabel("span", text, colour));
  legend.replaceChildren();
  const cellNames = episode.mapped ? palette.cellNames.mapped : palette.cellNames.seen;
  for (const [index, name] of cellNames.entries()) addEntry(name, cssColour(palette.cells[index]));
  for (const [name, colour] of Object.entries(episode.objects)) addEntry(name, colour);
  if (episode.robots.length > 1) {
    for (const robot of episode.robots.keys()) addEntry(`robot ${robot}`, robotColour(robot));
  }
  if (episode.targets.length > 0) addEntry(`★ ${episode.wanted}`);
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

// Shows an episode at its last step, or says that the page has no recording of it.
async function openEpisode(index, name) {
  pause();
  player.requestedIndex = index;
  const source = element(`episode-${index}`);
  const episode = source === null ? null : await unpackEpisode(JSON.parse(source.textContent));
  // Another episode may have been chosen while this one was being unpacked.
  if (player.requestedIndex !== index) return;

  player.episode = episode;
  player.mapImage = null;
  player.truthCanvas = null;
  element("playing").textContent = name;
  element("player").hidden = episode === null;
  if (episode === null) {
    element("notice").textContent =
      `This page has no recording of it. If the evaluation has one, explore viz --episodes ${name} adds it.`;
    return;
  }
  element("notice").textContent = "";
  element("map-caption").textContent = episode.mapped ? "the agent's map" : "what has been seen";
  player.truthCanvas = makeTruthCanvas(episode);
  fillLegend(episode);
  hideCheckboxesOfEmptyLayers(episode);
  slider.max = episode.robots[0].truePath.length - 1;
  slider.value = slider.max;
  drawPlayer();
}

addLayerCheckbox(TRUTH_LAYER);
for (const [name, colour] of Object.entries(palette.overlays)) addLayerCheckbox(name, colour);
slider.oninput = drawPlayer;
window.onresize = drawPlayer;
element("play").onclick = () => {
  if (player.timer === null) play();
  else pause();
};
