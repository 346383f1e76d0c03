// The part of the page's address after "#", which says what the player shows: episode=NAME&step=N&view=X,Y,SCALE.

// Browsers refuse to change the address many times a second.
const ADDRESS_PERIOD_MS = 350;

const addressWriter = { timer: null, waiting: null };

// Returns { episode, step, view }. Each is null if the address lacks it, or if it makes no sense.
function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const step = Number.parseInt(fields.get("step"), 10);
  const [x, y, pixelsPerM] = (fields.get("view") ?? "").split(",").map(Number);
  return {
    episode: fields.get("episode"),
    step: Number.isFinite(step) ? step : null,
    view: [x, y, pixelsPerM].every(Number.isFinite) ? { x, y, pixelsPerM } : null,
  };
}

function formatAddress({ episode, step = null, view = null }) {
  let text = `#episode=${encodeURIComponent(episode)}`;
  if (step !== null) text += `&step=${step}`;
  if (view !== null) text += `&view=${view.x.toFixed(3)},${view.y.toFixed(3)},${view.pixelsPerM.toFixed(1)}`;
  return text;
}

// Changes the address in place: at once if it has been left alone for a while, and otherwise soon.
function replaceAddress(address) {
  addressWriter.waiting = address;
  if (addressWriter.timer === null) writeWaitingAddress();
}

function writeWaitingAddress() {
  const { waiting } = addressWriter;
  forgetWaitingAddress();
  if (waiting === null) return;
  history.replaceState(null, "", formatAddress(waiting));
  addressWriter.timer = setTimeout(writeWaitingAddress, ADDRESS_PERIOD_MS);
}

function forgetWaitingAddress() {
  clearTimeout(addressWriter.timer);
  addressWriter.timer = null;
  addressWriter.waiting = null;
}

// Goes to a new address, so that the browser's Back button returns to the present one.
function pushAddress(address) {
  writeWaitingAddress();
  forgetWaitingAddress();
  history.pushState(null, "", formatAddress(address));
}
