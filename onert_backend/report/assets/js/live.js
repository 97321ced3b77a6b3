// The bytes live at each time, stacked by kind.

class LiveChart extends Plot {
  constructor(canvas, plan, time) {
    const most = Number(plan.live.total[plan.peak]);
    // This chart adds the pools up, so no one pool's room belongs on it.
    const rooms = plan.pools.length > 1 ? [] : plan.rooms;
    super(canvas, plan, time, spanUpTo(most, ...rooms));
    Object.assign(this, { most, rooms });
  }

  draw() {
    this.clear();
    this.drawByteAxis();
    this.drawTimeAxis();
    this.drawBands();
    this.drawLimits(this.rooms);
    this.level(this.most, "muted", { width: 1.5, dashes: [6, 4] });
  }

  drawBands() {
    const { pen, plan } = this;
    const slots = Array.from({ length: this.width }, (_, column) => this.slotOf(column));
    const stacked = slots.map(() => 0);
    const pixel = (bytes) => Math.round(this.y(bytes));
    pen.globalAlpha = FILL_OPACITY;
    plan.kinds.forEach((kind, number) => {
      pen.fillStyle = themed(kind.colour);
      // As one shape, a band has no seams on paper.
      pen.beginPath();
      slots.forEach((slot, column) => {
        const bottom = pixel(stacked[column]);
        stacked[column] += Number(plan.live.byKind[number][slot]);
        const top = pixel(stacked[column]);
        pen.rect(MARGIN.left + column, top, 1, bottom - top);
      });
      pen.fill();
    });
    pen.globalAlpha = 1;
  }

  /** A column of pixels may cover many slots. Showing the fullest means that no spike is lost. */
  slotOf(column) {
    const end = Math.min(this.time.at((column + 1) / this.width), this.plan.slots);
    return fullestSlot(this.plan, Math.floor(this.time.at(column / this.width)), end);
  }

  slotAt({ across }) {
    return this.slotOf(Math.floor(across * this.width));
  }
}
