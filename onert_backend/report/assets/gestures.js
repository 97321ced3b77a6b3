// Panning and zooming, by pointer and by keyboard. Each calls `changed` when it moves the view.

const ZOOM_STEP = 2;
const PAN_STEP = 0.2;
const WHEEL_PIXELS_TO_DOUBLE = 240;
const WHEEL_LINE_PIXELS = 30;

/** Let a pointer move a plot's time and, if it is given, its `address`. */
function bindPointer(plot, address, changed) {
  const { canvas, time } = plot;
  let held = null;

  function zoomAt(event, factor) {
    const { across, up } = plot.locate(event);
    time.zoom(factor, across);
    if (!event.shiftKey) address?.zoom(factor, up);
    changed();
  }

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    held = plot.locate(event);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!held) return;
    const now = plot.locate(event);
    time.pan(held.across - now.across);
    address?.pan(held.up - now.up);
    held = now;
    changed();
  });
  canvas.addEventListener("lostpointercapture", () => (held = null));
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
