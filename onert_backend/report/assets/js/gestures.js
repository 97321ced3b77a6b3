// Panning and zooming, by pointer and by keyboard. Each calls `changed` when it moves the view.

const ZOOM_STEP = 2;
const PAN_STEP = 0.2;
const WHEEL_PIXELS_TO_DOUBLE = 240;
const WHEEL_LINE_PIXELS = 30;
const MAX_CLICK_TRAVEL_PIXELS = 8;

/** The middle of some pointers, and how far they are spread around it. */
function grip(pointers) {
  const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
  const clientX = mean(pointers.map((pointer) => pointer.clientX));
  const clientY = mean(pointers.map((pointer) => pointer.clientY));
  const distances = pointers.map((one) => Math.hypot(one.clientX - clientX, one.clientY - clientY));
  return { clientX, clientY, spread: mean(distances) };
}

/** Let pointers move a plot's time and any `address`. A click in the plot calls `picked`. */
function bindPointer(plot, address, changed, picked) {
  const { canvas, time } = plot;
  const held = new Map();
  let travel = 0;

  function zoomAt(event, factor) {
    const { across, up } = plot.locate(event);
    time.zoom(factor, across);
    if (!event.shiftKey) address?.zoom(factor, up);
    changed();
  }

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    if (!held.size) travel = 0;
    held.set(event.pointerId, event);
    canvas.setPointerCapture(event.pointerId);
  });
  // One pointer drags. Two drag by their middle, and pinch.
  canvas.addEventListener("pointermove", (event) => {
    if (!held.has(event.pointerId)) return;
    const before = grip([...held.values()]);
    const now = grip([...held.set(event.pointerId, event).values()]);
    const [from, to] = [plot.locate(before), plot.locate(now)];
    travel += Math.hypot(now.clientX - before.clientX, now.clientY - before.clientY);
    zoomAt(before, before.spread && now.spread ? now.spread / before.spread : 1);
    time.pan(from.across - to.across);
    address?.pan(from.up - to.up);
  });
  canvas.addEventListener("lostpointercapture", (event) => held.delete(event.pointerId));
  // Safari would take two fingers for itself, whatever touch-action says.
  canvas.addEventListener("touchmove", (event) => {
    if (event.touches.length > 1 && event.cancelable) event.preventDefault();
  });
  canvas.addEventListener("click", (event) => {
    const place = plot.locate(event);
    if (place.inside && travel <= MAX_CLICK_TRAVEL_PIXELS) picked(place);
  });
  canvas.addEventListener("dblclick", (event) => zoomAt(event, ZOOM_STEP));
  canvas.addEventListener("wheel", (event) => {
    // A reader who is only scrolling past must not be caught by the chart.
    if (!event.ctrlKey && !event.metaKey && document.activeElement !== canvas) return;
    event.preventDefault();
    // With Shift held, browsers report the wheel as turning sideways.
    const turn = (event.deltaY || event.deltaX) * (event.deltaMode ? WHEEL_LINE_PIXELS : 1);
    zoomAt(event, 2 ** (-turn / WHEEL_PIXELS_TO_DOUBLE));
  });
}

function bindKeys(canvas, view, changed) {
  const moves = {
    "+": () => view.zoom(ZOOM_STEP),
    "=": () => view.zoom(ZOOM_STEP),
    "-": () => view.zoom(1 / ZOOM_STEP),
    0: () => view.reset(),
    ArrowLeft: () => view.time.pan(-PAN_STEP),
    ArrowRight: () => view.time.pan(PAN_STEP),
    ArrowDown: () => view.address.pan(-PAN_STEP),
    ArrowUp: () => view.address.pan(PAN_STEP),
  };
  canvas.addEventListener("keydown", (event) => {
    if (!(event.key in moves) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    moves[event.key]();
    changed();
  });
}
