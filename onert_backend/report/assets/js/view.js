// The part of the map that is on show.

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** A window that slides over [0, limit]. */
class Span {
  constructor(limit) {
    this.limit = limit;
    // Any narrower, and floats could not tell one pixel from the next.
    this.narrowest = Math.max(Math.min(2, limit), limit / 2 ** 40);
    this.reset();
  }

  get to() {
    return this.from + this.length;
  }

  at(fraction) {
    return this.from + fraction * this.length;
  }

  fractionOf(value) {
    return (value - this.from) / this.length;
  }

  /** Take on a length, with `value` at `fraction` of the way along if the limits allow. */
  place(value, fraction, length) {
    this.length = clamp(length, this.narrowest, this.limit);
    this.from = clamp(value - fraction * this.length, 0, this.limit - this.length);
  }

  /** Centre on [from, to], with a window that is `room` times as long. */
  frame(from, to, room) {
    this.place((from + to) / 2, 0.5, (to - from) * room);
  }

  zoom(factor, fraction = 0.5) {
    this.place(this.at(fraction), fraction, this.length / factor);
  }

  pan(fraction) {
    this.place(this.at(fraction), 0, this.length);
  }

  reset() {
    this.place(0, 0, this.limit);
  }
}

/** A span of bytes, with a margin that keeps a line at the very top in sight. */
const spanUpTo = (...levels) => new Span(1.04 * Math.max(...levels));

class View {
  constructor(plan) {
    this.time = new Span(plan.slots);
    this.address = spanUpTo(plan.height, ...plan.rooms);
  }

  zoom(factor) {
    this.time.zoom(factor);
    this.address.zoom(factor);
  }

  /** Show a tensor among its neighbours. */
  frameTensor({ start, end, low, high }) {
    this.time.frame(start, end, 6);
    this.address.frame(low, high, 8);
  }

  /** Show all the addresses, for a few slots around one. */
  frameSlot(slot) {
    const around = clamp(this.time.limit / 4, 3, 15);
    this.time.frame(slot, slot + 1, around);
    this.address.reset();
  }

  reset() {
    this.time.reset();
    this.address.reset();
  }
}
