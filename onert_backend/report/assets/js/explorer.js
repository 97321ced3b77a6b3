// The two charts, with their controls and the pinned card.

class Explorer {
  constructor(plan) {
    this.plan = plan;
    this.view = new View(plan);
    this.map = new AddressMap(byId("map"), plan, this.view.time, this.view.address);
    this.live = new LiveChart(byId("live"), plan, this.view.time);
    this.search = new Search(plan);
    this.pinned = null; // or else {tensor} or {slot}
    this.bindCharts();
    this.bindButtons();
    this.bindSearch();
    if (byId("off-scale")) byId("off-scale").hidden = plan.rooms.length > 0;
  }

  draw() {
    const { plan, view, search } = this;
    const slot = this.pinned?.slot;
    this.map.draw(slot === undefined ? search : { lit: new Set(liveAt(plan, slot)) });
    this.live.draw();
    this.outlineThePinned();
    const first = plan.times[Math.floor(view.time.from)];
    const last = plan.times[Math.min(Math.ceil(view.time.to), plan.slots)];
    byId("range").value = `${plan.steps.length ? "Steps" : "Times"} ${first} to ${last}.`;
    byId("matches").value = search.status;
    byId("previous").disabled = byId("next").disabled = !search.matches.length;
    byId("map").classList.toggle("zoomed", view.address.length < view.address.limit);
    byId("charts").ariaBusy = "false";
  }

  /** Draw at the next frame, once, however many events come before it. */
  redraw = () => {
    if (byId("charts").ariaBusy === "true") return;
    byId("charts").ariaBusy = "true";
    requestAnimationFrame(() => this.draw());
  };

  /** Outline what the card tells of, and stand the card on the side that hides less of it. */
  outlineThePinned() {
    const { tensor, slot } = this.pinned ?? {};
    const box = this.pinned && this.map.boxOf(tensor ?? { start: slot, end: slot + 1 });
    const outline = byId("outline");
    outline.hidden = !box;
    if (!box) return;
    for (const [side, pixels] of Object.entries(box)) outline.style[side] = `${pixels}px`;
    const middle = (box.left + box.width / 2 - MARGIN.left) / this.map.width;
    byId("card").classList.toggle("left", middle > 0.55);
  }

  /** Keep a card open, so that its text can be selected. Null closes it. */
  pin(subject) {
    const { plan } = this;
    const options = { pinned: true };
    this.pinned = subject;
    byId("card").hidden = !subject;
    if (subject) {
      const { tensor, slot } = subject;
      const told = tensor ? tensorCard(plan, tensor, options) : momentCard(plan, slot, options);
      byId("card").firstElementChild.replaceWith(told);
      byId("card").scrollIntoView({ block: "nearest" });
    }
    this.redraw();
  }

  /** Bring a tensor or a slot into view, on the map and on the screen, and pin its card. */
  visit(subject) {
    if (subject?.tensor) this.view.frameTensor(subject.tensor);
    else if (subject) this.view.frameSlot(subject.slot);
    if (subject) byId("charts").scrollIntoView();
    this.pin(subject);
  }

  bindCharts() {
    const { plan, view, map, live, redraw } = this;
    bindMapTooltip(map);
    bindTooltip(live, (place) => [momentCard(plan, live.slotAt(place))]);
    bindPointer(map, view.address, redraw, (place) => {
      const [tensor] = map.tensorsAt(place);
      this.pin(tensor ? { tensor } : null);
    });
    bindPointer(live, null, redraw, (place) => this.pin({ slot: live.slotAt(place) }));
    bindKeys(map.canvas, view, redraw);
  }

  bindButtons() {
    const { plan, view, search } = this;
    const actions = {
      "#zoom-in": () => view.zoom(ZOOM_STEP),
      "#zoom-out": () => view.zoom(1 / ZOOM_STEP),
      "#reset": () => {
        view.reset();
        this.pin(null);
      },
      "#unpin": () => this.pin(null),
      "#next": () => this.visit(search.advance(1)),
      "#previous": () => this.visit(search.advance(-1)),
      "[data-peak]": () => this.visit({ slot: plan.peak }),
      "[data-tensor]": ({ tensor }) => this.visit({ tensor: plan.tensors[tensor] }),
      "[data-pool]": ({ pool }) => {
        view.address.frame(plan.pools[pool].low, plan.pools[pool].high, 1);
      },
    };
    // The cards and the table make their buttons as they go, so the document listens for them all.
    document.addEventListener("click", ({ target }) => {
      const selector = Object.keys(actions).find((one) => target.matches(one));
      if (!selector) return;
      actions[selector](target.dataset);
      this.redraw();
    });
  }

  bindSearch() {
    const input = byId("search");
    input.addEventListener("input", () => {
      this.search.find(input.value);
      this.pin(null);
    });
    input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      // A keyboard on the screen would cover the result.
      if (matchMedia("(pointer: coarse)").matches) input.blur();
      this.visit(this.search.advance(event.shiftKey ? -1 : 1));
    });
    document.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.pin(null);
      if (event.key !== "/" || event.target.matches("[type=search]")) return;
      event.preventDefault();
      input.focus();
    });
  }
}
