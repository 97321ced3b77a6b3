// The map of address against time.

// Buffers may overlap, and the lower one must show through.
const FILL_OPACITY = 0.88;
const DIMMED_OPACITY = 0.14;
const REACH_PIXELS = 3;
const LABEL = { width: 44, height: 14, padding: 4, narrowestLetter: 3 };

class AddressMap extends Plot {
  /** Draw the buffers, dimming all but the `matches` if there is a search. */
  draw(matches) {
    const { pools, largestFirst } = this.plan;
    this.clear();
    for (const pool of pools) {
      this.drawByteAxis(pool.low, pool === pools.at(-1) ? Infinity : pool.high);
    }
    this.drawTimeAxis();
    if (matches) this.drawBuffers(largestFirst, DIMMED_OPACITY);
    this.drawBuffers(matches ?? largestFirst, FILL_OPACITY, matches ? 3 : 1);
    this.drawNames(matches ?? largestFirst);
    if (pools.length > 1) pools.forEach((pool, number) => this.drawPool(pool, number));
    this.drawLimits();
  }

  /** The pixels of a buffer, cut to the plot and at least `least` each way. Null if unseen. */
  boxOf({ start, end, low, high }, least = 1) {
    const { time, bytes } = this;
    if (end <= time.from || start >= time.to || high < bytes.from || low > bytes.to) return null;
    const left = this.x(Math.max(start, time.from));
    const bottom = this.y(Math.max(low, bytes.from));
    const width = Math.max(this.x(Math.min(end, time.to)) - left, least);
    const height = Math.max(bottom - this.y(Math.min(high, bytes.to)), least);
    return { left, top: bottom - height, width, height };
  }

  drawBuffers(buffers, opacity, least = 1) {
    const { pen } = this;
    const colours = this.plan.groups.map((group) => themed(group.colour));
    let loaded = null;
    pen.globalAlpha = opacity;
    for (const buffer of buffers) {
      const box = buffer.size > 0n && this.boxOf(buffer, least);
      if (!box) continue;
      // Setting a colour costs more than filling a small rectangle.
      if (buffer.group !== loaded) pen.fillStyle = colours[(loaded = buffer.group)];
      // A gap parts neighbours of one colour, where there is room for it.
      const gapX = box.width > 3 ? 1 : 0;
      const gapY = box.height > 3 ? 1 : 0;
      pen.fillRect(box.left, box.top + gapY, box.width - gapX, box.height - gapY);
    }
    pen.globalAlpha = 1;
  }

  drawNames(buffers) {
    const { pen } = this;
    const inks = this.plan.groups.map(({ colour }) => themed(`ink-on-${colour}`) || themed("ink"));
    pen.textAlign = "left";
    for (const buffer of buffers) {
      const box = this.boxOf(buffer);
      if (!box || box.width < LABEL.width || box.height < LABEL.height) continue;
      const name = this.shorten(buffer.occupants[0].name, box.width - 2 * LABEL.padding);
      pen.fillStyle = inks[buffer.group];
      pen.fillText(name, box.left + LABEL.padding, box.top + box.height / 2 + 1);
    }
  }

  /** Cut a name to a width. Its end is kept, since converters give many names the same start. */
  shorten(name, width) {
    const fits = (text) => this.pen.measureText(text).width <= width;
    if (fits(name)) return name;
    // The colour already tells what a suffix such as " [gradient]" does.
    const stem = name.replace(/ \[[^\]]*\]$/, "");
    if (fits(stem)) return stem;
    let tail = stem.slice(-Math.floor(width / LABEL.narrowestLetter));
    while (tail && !fits(`…${tail}`)) tail = tail.slice(1);
    return `…${tail}`;
  }

  drawPool(pool, number) {
    const box = pool.high > pool.low && this.boxOf({ ...pool, start: 0, end: this.plan.slots });
    if (!box) return;
    if (pool.low > 0) this.level(pool.low, "text", { width: 2 });
    if (box.height < LABEL.height) return;
    const [label, right] = [`Pool ${number}`, box.left + box.width];
    const width = this.pen.measureText(label).width + 2 * LABEL.padding;
    const top = box.top + box.height - LABEL.height;
    this.pen.fillStyle = themed("text");
    this.pen.fillRect(right - width, top, width, LABEL.height);
    this.write(label, right - LABEL.padding, top + LABEL.height / 2, "right", { colour: "card" });
  }

  /** The buffers under a point or, since some are thinner than a pixel, the nearest in reach. */
  buffersAt({ across, up }) {
    const [slot, address] = [this.time.at(across), this.bytes.at(up)];
    const under = [];
    let [nearest, reach] = [[], REACH_PIXELS];
    for (const buffer of this.plan.largestFirst) {
      const dx = (clamp(slot, buffer.start, buffer.end) - slot) / this.time.length;
      const dy = (clamp(address, buffer.low, buffer.high) - address) / this.bytes.length;
      const distance = Math.abs(dx) * this.width + Math.abs(dy) * this.height;
      if (distance === 0 && slot < buffer.end && address < buffer.high) under.push(buffer);
      else if (distance < reach && buffer.size > 0n) [nearest, reach] = [[buffer], distance];
    }
    return under.length ? under.reverse() : nearest;
  }
}
