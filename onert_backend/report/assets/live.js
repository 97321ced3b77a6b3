// The bytes live at each time, stacked by group.

class LiveChart extends Plot {
  constructor(canvas, plan, time) {
    const most = Math.max(Number(plan.live.total[plan.peak]), plan.bound, plan.capacity ?? 0);
    super(canvas, plan, time, new Span(1.04 * most));
  }

  draw() {
    this.clear();
    this.drawByteAxis();
    this.drawTimeAxis();
    this.drawBands();
    this.drawLimits();
    this.level(this.plan.bound, "text", { width: 1.5, dashes: [6, 4] });
  }

  drawBands() {
    const { pen, plan } = this;
    const slots = Array.from({ length: this.width }, (_, column) => this.fullestSlot(column));
    const stacked = slots.map(() => 0);
    const pixel = (bytes) => Math.round(this.y(bytes));
    pen.globalAlpha = FILL_OPACITY;
    plan.groups.forEach((group, number) => {
      pen.fillStyle = themed(group.colour);
      slots.forEach((slot, column) => {
        const bottom = pixel(stacked[column]);
        stacked[column] += Number(plan.live.byGroup[number][slot]);
        const top = pixel(stacked[column]);
        pen.fillRect(MARGIN.left + column, top, 1, bottom - top);
      });
    });
    pen.globalAlpha = 1;
  }

  /** A column of pixels may cover many slots. Showing the fullest means that no spike is lost. */
  fullestSlot(column) {
    const { total } = this.plan.live;
    const end = Math.min(this.time.at((column + 1) / this.width), total.length);
    let fullest = Math.floor(this.time.at(column / this.width));
    for (let slot = fullest + 1; slot < end; slot++) {
      if (total[slot] > total[fullest]) fullest = slot;
    }
    return fullest;
  }

  slotAt({ across }) {
    return this.fullestSlot(Math.floor(across * this.width));
  }
}
