// A canvas with time across and bytes up. Each chart is one, so their time axes line up.

const MARGIN = { left: 66, right: 6, top: 18, bottom: 24 };
const BYTE_TICK_PIXELS = 30;
const DIGIT_PIXELS = 7;
const PRINT_DENSITY = 3;

const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** The multiples of `step` from `from` to `to`. */
function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  const length = Math.floor(to / step) - first + 1;
  return Array.from({ length }, (_, i) => (first + i) * step);
}

class Plot {
  constructor(canvas, plan, time, bytes) {
    Object.assign(this, { canvas, plan, time, bytes, pen: canvas.getContext("2d") });
  }

  x(slot) {
    return MARGIN.left + this.width * this.time.fractionOf(slot);
  }

  y(bytes) {
    return MARGIN.top + this.height * (1 - this.bytes.fractionOf(bytes));
  }

  /** Where a pointer is, as fractions of the plot from its bottom left corner. */
  locate(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const across = (event.clientX - left - MARGIN.left) / this.width;
    const up = 1 - (event.clientY - top - MARGIN.top) / this.height;
    return { across, up, inside: across >= 0 && across < 1 && up >= 0 && up < 1 };
  }

  /** Wipe the canvas, and match it to its size on the screen. */
  clear() {
    const { canvas, pen } = this;
    const density = Math.max(devicePixelRatio, matchMedia("print").matches ? PRINT_DENSITY : 0);
    canvas.width = canvas.clientWidth * density;
    canvas.height = canvas.clientHeight * density;
    this.width = Math.max(1, canvas.clientWidth - MARGIN.left - MARGIN.right);
    this.height = Math.max(1, canvas.clientHeight - MARGIN.top - MARGIN.bottom);
    pen.scale(density, density);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = "middle";
  }

  write(text, x, y, align, { colour = "muted", maxWidth } = {}) {
    Object.assign(this.pen, { textAlign: align, fillStyle: themed(colour) });
    this.pen.fillText(text, x, y, maxWidth);
  }

  line(from, to, colour, { width = 1, dashes = [] } = {}) {
    const { pen } = this;
    Object.assign(pen, { strokeStyle: themed(colour), lineWidth: width });
    pen.setLineDash(dashes);
    pen.beginPath();
    pen.moveTo(...from);
    pen.lineTo(...to);
    pen.stroke();
  }

  /** Draw a line across the plot, if that many bytes are in view. */
  level(bytes, colour, style) {
    if (bytes < this.bytes.from || bytes > this.bytes.to) return;
    const y = this.y(bytes);
    this.line([MARGIN.left, y], [MARGIN.left + this.width, y], colour, style);
  }

  /** Label the bytes from `low` to `high`, counting from 0 at `low`. */
  drawByteAxis(low = 0, high = Infinity) {
    const perTick = (this.bytes.length * BYTE_TICK_PIXELS) / this.height;
    const step = 2 ** Math.max(0, Math.ceil(Math.log2(perTick)));
    // Stop short of `high`, to leave room for the 0 of the next pool.
    const last = Math.min(this.bytes.to, high - perTick / 2);
    for (const tick of multiples(step, Math.max(this.bytes.from - low, 0), last - low)) {
      this.level(low + tick, "rule");
      const room = MARGIN.left - 6;
      this.write(roughBytes(tick, step), room, this.y(low + tick), "right", { maxWidth: room });
    }
  }

  drawTimeAxis() {
    const { times } = this.plan;
    const digits = Math.max(times[0].length, times.at(-1).length);
    const perTick = Math.max(1, (this.time.length * (digits * DIGIT_PIXELS + 40)) / this.width);
    const decade = 10 ** Math.floor(Math.log10(perTick));
    const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= perTick);
    const bottom = MARGIN.top + this.height;
    for (const slot of multiples(step, this.time.from, this.time.to)) {
      const x = this.x(slot);
      this.line([x, bottom], [x, bottom + 4], "faint");
      this.writeCentred(times[slot], x, bottom + 13);
    }
  }

  /** Mark the moment of the peak, and the `rooms` that the tensors have. */
  drawLimits(rooms) {
    const { peak } = this.plan;
    for (const room of rooms) this.level(room, "text", { width: 2 });
    if (peak + 0.5 < this.time.from || peak + 0.5 > this.time.to) return;
    const x = this.x(peak + 0.5);
    this.line([x, MARGIN.top - 3], [x, MARGIN.top + this.height], "text", { dashes: [2, 3] });
    this.writeCentred("peak", x, MARGIN.top - 10);
  }

  /** Centre a text on `x`, or as near as the edges of the canvas allow. */
  writeCentred(text, x, y) {
    const half = this.pen.measureText(text).width / 2;
    this.write(text, clamp(x, half, this.canvas.clientWidth - half), y, "center");
  }
}
