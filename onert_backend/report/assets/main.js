// Ties the plan, the charts and the controls together.

const byId = (id) => document.getElementById(id);

const plan = readPlan(JSON.parse(byId("data").textContent));
const view = new View(plan);
const map = new AddressMap(byId("map"), plan, view.time, view.address);
const live = new LiveChart(byId("live"), plan, view.time);
const tooltip = new Tooltip(byId("tooltip"), byId("outline"), map);
const search = new Search(plan.buffers);

// The buffers that the tooltip tells of while the pointer is off the charts: one or none.
let chosen = [];

function draw() {
  map.draw(search.matches);
  live.draw();
  tooltip.showBuffers(chosen);
  const first = plan.times[Math.floor(view.time.from)];
  const last = plan.times[Math.min(Math.ceil(view.time.to), plan.slots)];
  byId("range").value = `${plan.steps.length ? "Steps" : "Times"} ${first} to ${last}.`;
  byId("matches").value = search.status;
  byId("previous").disabled = byId("next").disabled = !search.matches?.length;
  byId("charts").ariaBusy = "false";
}

/** Draw at the next frame, once, however many events come before it. */
function redraw() {
  if (byId("charts").ariaBusy === "true") return;
  byId("charts").ariaBusy = "true";
  requestAnimationFrame(draw);
}

function choose(buffer) {
  chosen = buffer ? [buffer] : [];
  if (buffer) view.frame(buffer);
  redraw();
}

function onClick(button, action) {
  button.addEventListener("click", () => {
    action();
    redraw();
  });
}

function bindHover(plot, show) {
  function hover(event) {
    const place = plot.locate(event);
    if (place.inside) show(place, event);
    else tooltip.showBuffers(chosen);
  }
  plot.canvas.addEventListener("pointermove", hover);
  // A finger cannot hover, so it taps.
  plot.canvas.addEventListener("click", (event) => {
    chosen = [];
    hover(event);
  });
  plot.canvas.addEventListener("pointerleave", () => tooltip.showBuffers(chosen));
}

function bindButtons() {
  onClick(byId("zoom-in"), () => view.zoom(ZOOM_STEP));
  onClick(byId("zoom-out"), () => view.zoom(1 / ZOOM_STEP));
  onClick(byId("reset"), () => {
    choose(null);
    view.reset();
  });
  for (const button of document.querySelectorAll("[data-pool]")) {
    const { low, high } = plan.pools[button.dataset.pool];
    onClick(button, () => view.address.frame(low, high, 1));
  }
  for (const button of document.querySelectorAll("[data-buffer]")) {
    onClick(button, () => {
      choose(plan.buffers[button.dataset.buffer]);
      map.canvas.focus();
      byId("charts").scrollIntoView();
    });
  }
}

function bindSearch() {
  const input = byId("search");
  onClick(byId("next"), () => choose(search.advance(1)));
  onClick(byId("previous"), () => choose(search.advance(-1)));
  input.addEventListener("input", () => {
    search.find(input.value);
    choose(null);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter") choose(search.advance(event.shiftKey ? -1 : 1));
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") choose(null);
    if (event.key !== "/" || event.target === input) return;
    event.preventDefault();
    input.focus();
  });
}

for (const size of document.querySelectorAll("#legend data")) {
  size.textContent = roughBytes(Number(size.value));
}
if (plan.offScale) byId("off-scale").hidden = false;

bindHover(map, (place, event) => tooltip.showBuffers(map.buffersAt(place), event));
bindHover(live, (place, event) => tooltip.showMoment(live.slotAt(place), event));
bindPointer(map, view.address, redraw);
bindPointer(live, null, redraw);
bindKeys(map.canvas, view, redraw);
bindButtons();
bindSearch();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

// An observer also reports the first size, which draws the page.
new ResizeObserver(draw).observe(map.canvas);
