// Zooming and panning a canvas by wheel, mouse, fingers and keys. See `fittedView` in drawing.js for what a view is.

const MAX_PIXELS_PER_CELL = 40;
const MAX_PIXELS_PER_M = MAX_PIXELS_PER_CELL / palette.cellM;
const ZOOM_STEP = 2;
const WHEEL_PIXELS_PER_DOUBLING = 200;
const WHEEL_PIXELS_PER_LINE = 33;
const ARROW_KEY_PIXELS = 60;
// Which way each key moves the view, as [right, up].
const ARROW_KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

// Returns where an event happened on a canvas, as [left, top] in CSS pixels.
function positionOn(canvas, event) {
  const { left, top } = canvas.getBoundingClientRect();
  // A wheel's events have whole pixels, and a pointer's have fractions. They must agree on the place.
  return [Math.floor(event.clientX) - left, Math.floor(event.clientY) - top];
}

class Viewport {
  // `onChange` is called whenever the reader has moved the view.
  constructor(canvas, onChange) {
    this.canvas = canvas;
    this.onChange = onChange;
    // The view that the reader chose, or null for the fitted one.
    this.chosenView = null;
    // The bounds that the fitted view shows, and those of all that there is to see.
    this.home = null;
    this.limits = null;
    // The position of each finger or mouse that is pressed, by its id.
    this.pointers = new Map();

    canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    canvas.addEventListener("dblclick", (event) => this.zoom(ZOOM_STEP, positionOn(canvas, event)));
    canvas.addEventListener("keydown", (event) => this.onKey(event));
    canvas.addEventListener("pointerdown", (event) => this.onPress(event));
    canvas.addEventListener("pointermove", (event) => this.onDrag(event));
    for (const type of ["pointerup", "pointercancel"]) {
      canvas.addEventListener(type, (event) => this.pointers.delete(event.pointerId));
    }
  }

  get view() {
    return this.chosenView ?? fittedView(this.canvas, this.home);
  }

  // The view starts on `home`, and can be moved anywhere in that or in `surroundings`.
  setBounds(home, surroundings) {
    this.home = home;
    this.limits = home.map((edge, index) => (index < 2 ? Math.min : Math.max)(edge, surroundings[index]));
  }

  // The view that shows all that there is to see.
  get widestView() {
    return fittedView(this.canvas, this.limits);
  }

  get isZoomedIn() {
    return this.chosenView !== null && this.chosenView.pixelsPerM > this.widestView.pixelsPerM;
  }

  // Returns the allowed view that is nearest to this one.
  limited({ x, y, pixelsPerM }) {
    if (pixelsPerM <= this.widestView.pixelsPerM) return this.widestView;
    const [x0, y0, x1, y1] = this.limits;
    return { x: clamp(x, x0, x1), y: clamp(y, y0, y1), pixelsPerM: Math.min(pixelsPerM, MAX_PIXELS_PER_M) };
  }

  // Takes a view, or with null the fitted one.
  setView(view) {
    this.chosenView = view && this.limited(view);
    this.canvas.classList.toggle("zoomed", this.isZoomedIn);
  }

  show(view) {
    this.setView(view);
    this.onChange();
  }

  // Zooms so that the point at a position on the canvas stays there.
  zoom(factor, position = [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2]) {
    const { view } = this;
    const [x, y] = pointAt(this.canvas, view, position);
    const pixelsPerM = Math.min(factor * view.pixelsPerM, MAX_PIXELS_PER_M);
    const ratio = view.pixelsPerM / pixelsPerM;
    this.show({ x: x + ratio * (view.x - x), y: y + ratio * (view.y - y), pixelsPerM });
  }

  pan(rightPixels, upPixels) {
    const { x, y, pixelsPerM } = this.view;
    this.show({ x: x + rightPixels / pixelsPerM, y: y + upPixels / pixelsPerM, pixelsPerM });
  }

  onWheel(event) {
    // With nothing left to zoom out to, the wheel scrolls the page.
    if (event.deltaY > 0 && this.view.pixelsPerM <= this.widestView.pixelsPerM) return;
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_PIXELS_PER_LINE);
    this.zoom(2 ** (-pixels / WHEEL_PIXELS_PER_DOUBLING), positionOn(this.canvas, event));
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return; // These are the browser's.
    const direction = ARROW_KEY_DIRECTIONS[event.key];
    if (direction) this.pan(ARROW_KEY_PIXELS * direction[0], ARROW_KEY_PIXELS * direction[1]);
    else if (event.key === "+" || event.key === "=") this.zoom(ZOOM_STEP);
    else if (event.key === "-") this.zoom(1 / ZOOM_STEP);
    else if (event.key === "0") this.show(null);
    else return;
    event.preventDefault();
  }

  onPress(event) {
    if (event.button !== 0) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, positionOn(this.canvas, event));
  }

  // One pointer drags the map. With two, the map zooms about the one that has not moved.
  onDrag(event) {
    const before = this.pointers.get(event.pointerId);
    if (!before) return;
    const after = positionOn(this.canvas, event);
    this.pointers.set(event.pointerId, after);
    const other = [...this.pointers.values()].find((position) => position !== after);
    if (other) {
      const distanceTo = ([left, top]) => Math.max(Math.hypot(left - other[0], top - other[1]), 1);
      this.zoom(distanceTo(after) / distanceTo(before), other);
    } else if (event.pointerType !== "touch" || this.isZoomedIn) {
      this.pan(before[0] - after[0], after[1] - before[1]);
    }
  }
}
