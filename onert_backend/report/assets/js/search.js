// Finding steps and tensors by their names, and tensors by the operators that write them.

/** A test for any part of a text, in either case. "operator 1" is no part of "operator 18". */
function matcher(query) {
  const wanted = query.trim().replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const pattern = new RegExp(/\s\d+$/.test(wanted) ? `${wanted}(?!\\d)` : wanted, "i");
  return (text) => pattern.test(text);
}

class Search {
  constructor(plan) {
    this.plan = plan;
    this.find("");
  }

  /** Tensors of that very name come first, then the steps in order, then the largest tensors. */
  find(query) {
    const { plan } = this;
    const [holds, wanted] = [matcher(query), query.trim().toLowerCase()];
    const mentions = (tensor) => [tensor.name, tensor.shortName, tensor.operator].some(holds);
    const isNamed = (tensor) => tensor.name.toLowerCase() === wanted;
    const isWanted = (step) => holds(step.name) || wanted === `step ${plan.times[step.start]}`;
    const tensors = wanted ? plan.tensors.filter(mentions).sort(bySize) : [];
    this.steps = wanted ? plan.steps.filter(isWanted) : [];
    this.lit = wanted ? new Set(tensors) : null;
    this.matches = [
      ...tensors.filter(isNamed).map((tensor) => ({ tensor })),
      ...this.steps.map(({ start, end }) => ({ slot: fullestSlot(plan, start, end) })),
      ...tensors.filter((tensor) => !isNamed(tensor)).map((tensor) => ({ tensor })),
    ];
    this.position = null;
  }

  /** Move to the next match or, with -1, the one before. Return it, as {tensor} or {slot}. */
  advance(direction) {
    const count = this.matches.length;
    if (!count) return null;
    const from = this.position ?? (direction > 0 ? -1 : 0);
    this.position = (from + direction + count) % count;
    return this.matches[this.position];
  }

  get status() {
    if (!this.lit) return "";
    const count = this.matches.length;
    if (this.position !== null) return `${commas(this.position + 1)} of ${commas(count)}`;
    return `${count ? commas(count) : "No"} ${count === 1 ? "match" : "matches"}`;
  }
}
