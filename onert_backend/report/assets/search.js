// Finding buffers by the names of their tensors, or of the operators that write them.

class Search {
  constructor(buffers) {
    this.buffers = buffers;
    this.find("");
  }

  /** Match any part of a name, in either case. A whole name comes first, then the largest. */
  find(query) {
    const wanted = query.trim().toLowerCase();
    const holds = (text) => text.toLowerCase().includes(wanted);
    const mentions = (buffer) => buffer.occupants.some((t) => holds(t.name) || holds(t.writer));
    const isNamed = (buffer) => buffer.occupants.some((t) => t.name.toLowerCase() === wanted);
    const byRank = (a, b) => isNamed(b) - isNamed(a) || Number(b.size - a.size);
    this.matches = wanted ? this.buffers.filter(mentions).sort(byRank) : null;
    this.position = null;
  }

  /** Move to the next match or, with -1, the one before, and return it. */
  advance(direction) {
    const count = this.matches?.length;
    if (!count) return null;
    const from = this.position ?? (direction > 0 ? -1 : 0);
    this.position = (from + direction + count) % count;
    return this.matches[this.position];
  }

  get status() {
    if (!this.matches) return "";
    const count = this.matches.length;
    if (this.position !== null) return `${commas(this.position + 1)} of ${commas(count)}`;
    return `${count ? commas(count) : "No"} ${count === 1 ? "match" : "matches"}`;
  }
}
