// The map of address against time.

// Tensors may overlap, and the lower one must show through.
const FILL_OPACITY = 0.8;
const DIMMED_OPACITY = 0.16;
const REACH_PIXELS = 3;
const LABEL = { width: 44, height: 14, padding: 4, narrowestLetter: 3 };

const collide = (a, b) =>
  a.left < b.left + b.width &&
  b.left < a.left + a.width &&
  Math.abs(a.middle - b.middle) < LABEL.height;

class AddressMap extends Plot {
  /** Draw the plan. If some tensors are `lit`, the rest are dimmed. Some `steps` are shaded. */
  draw({ lit = null, steps = [] } = {}) {
    const { pools, largestFirst, rooms } = this.plan;
    this.clear();
    for (const pool of pools) {
      this.drawByteAxis(pool.low, pool === pools.at(-1) ? Infinity : pool.high);
    }
    this.drawTimeAxis();
    this.drawSteps(steps);
    const shown = lit ? largestFirst.filter((tensor) => lit.has(tensor)) : largestFirst;
    if (lit) this.drawTensors(largestFirst, DIMMED_OPACITY);
    this.drawTensors(shown, FILL_OPACITY, lit ? 3 : 1);
    this.drawNames(shown);
    if (pools.length > 1) pools.forEach((pool, number) => this.drawPool(pool, number));
    this.drawLimits(rooms);
  }

  /** The pixels of a tensor, cut to the plot and at least `least` each way. Null if unseen. */
  boxOf({ start, end, low = 0, high = Infinity }, least = 1) {
    const { time, bytes } = this;
    if (end <= time.from || start >= time.to || high < bytes.from || low > bytes.to) return null;
    const left = this.x(Math.max(start, time.from));
    const bottom = this.y(Math.max(low, bytes.from));
    const width = Math.max(this.x(Math.min(end, time.to)) - left, least);
    const height = Math.max(bottom - this.y(Math.min(high, bytes.to)), least);
    return { left, top: bottom - height, width, height };
  }

  drawSteps(steps) {
    this.pen.fillStyle = themed("mist");
    for (const step of steps) {
      const box = this.boxOf(step);
      if (box) this.pen.fillRect(box.left, box.top, box.width, box.height);
    }
  }

  drawTensors(tensors, opacity, least = 1) {
    const { pen } = this;
    const colours = this.plan.kinds.map(({ colour }) => themed(colour));
    let loaded = null;
    Object.assign(pen, { globalAlpha: opacity, strokeStyle: themed("card"), lineWidth: 1 });
    pen.setLineDash([]);
    for (const tensor of tensors) {
      const box = this.boxOf(tensor, least);
      if (!box) continue;
      // Setting a colour costs more than filling a small rectangle.
      if (tensor.kind !== loaded) pen.fillStyle = colours[(loaded = tensor.kind)];
      if (tensor.pieces) {
        this.drawPieces(tensor.pieces);
        continue;
      }
      pen.fillRect(box.left, box.top, box.width, box.height);
      // An edge parts neighbours of one colour, where there is room for it.
      if (box.width > 4 && box.height > 4) pen.strokeRect(box.left, box.top, box.width, box.height);
    }
    pen.globalAlpha = 1;
  }

  /** Fill the pieces as one shape, so that no seam shows between them. */
  drawPieces(pieces) {
    const { pen } = this;
    pen.beginPath();
    for (const box of pieces.map((piece) => this.boxOf(piece, 0)).filter(Boolean)) {
      pen.rect(box.left, box.top, box.width, box.height);
    }
    pen.fill();
  }

  /** Name each box that has room. Where two overlap, the one on top has the first claim. */
  drawNames(tensors) {
    const { pen } = this;
    const inks = this.plan.kinds.map(({ colour }) => themed(`ink-on-${colour}`) || themed("ink"));
    const written = [];
    pen.textAlign = "left";
    for (const tensor of [...tensors].reverse()) {
      const box = this.boxOf(tensor);
      if (!box || box.width < LABEL.width || box.height < LABEL.height) continue;
      const name = this.shorten(tensor.shortName, box.width - 2 * LABEL.padding);
      const [left, middle] = [box.left + LABEL.padding, box.top + box.height / 2 + 1];
      const label = { left, middle, width: pen.measureText(name).width };
      if (written.some((other) => collide(label, other))) continue;
      written.push(label);
      pen.fillStyle = inks[tensor.kind];
      pen.fillText(name, left, middle);
    }
  }

  /** Cut a name to a width. Its end is kept, since converters give many names the same start. */
  shorten(name, width) {
    const fits = (text) => this.pen.measureText(text).width <= width;
    if (fits(name)) return name;
    // The colour already tells what a suffix such as " [gradient]" does.
    const stem = name.replace(/ \[[^\]]*\]$/, "").replace(/\.\.\.$/, "");
    if (fits(stem)) return stem;
    // In "block_7/Relu", the layer's number tells it from its neighbours, and the rest does not.
    const gist = stem.match(/^.*_\d+(?=\/)/)?.[0] ?? stem;
    if (fits(gist)) return gist;
    let tail = gist.slice(-Math.floor(width / LABEL.narrowestLetter));
    while (tail && !fits(`…${tail}`)) tail = tail.slice(1);
    return `…${tail}`;
  }

  drawPool(pool, number) {
    const box = pool.high > pool.low && this.boxOf({ ...pool, start: 0, end: this.plan.slots });
    if (!box) return;
    if (pool.low > 0) this.level(pool.low, "muted");
    if (box.height < LABEL.height) return;
    const [label, right] = [`Pool ${number}`, box.left + box.width];
    const width = this.pen.measureText(label).width + 2 * LABEL.padding;
    const top = box.top + box.height - LABEL.height;
    this.pen.fillStyle = themed("muted");
    this.pen.fillRect(right - width, top, width, LABEL.height);
    this.write(label, right - LABEL.padding, top + LABEL.height / 2, "right", { colour: "card" });
  }

  /** The tensors under a point or, since some are thinner than a pixel, the nearest in reach. */
  tensorsAt({ across, up }) {
    const [slot, address] = [this.time.at(across), this.bytes.at(up)];
    const under = [];
    let [nearest, reach] = [[], REACH_PIXELS];
    for (const tensor of this.plan.largestFirst) {
      const { start, end, low, high } = tensor.pieces?.find((p) => address < p.high) ?? tensor;
      const dx = (clamp(slot, start, end) - slot) / this.time.length;
      const dy = (clamp(address, low, high) - address) / this.bytes.length;
      const distance = Math.abs(dx) * this.width + Math.abs(dy) * this.height;
      if (distance === 0 && slot < end && address < high) under.push(tensor);
      else if (distance < reach) [nearest, reach] = [[tensor], distance];
    }
    return under.length ? under.reverse() : nearest;
  }
}
