// Finding tensors and moments by any of the words that the page shows of them.

/** Tests of a text for a phrase, in either case. "operator 1" is no part of "operator 18". */
function phraseOf(query) {
  const literal = query.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+");
  const source = /\s\d+$/.test(query) ? `${literal}(?!\\d)` : literal;
  const anywhere = new RegExp(source, "i");
  // In a shape such as "1x20x48", "20" starts a word, and "x20" does not.
  const atAWord = new RegExp((/^\d/.test(query) ? "(?<!\\d)" : "(?<![a-z\\d])") + source, "i");
  const digits = query.match(/^(\d[\d,]*)(\s+bytes?)?$/i)?.[1].replaceAll(",", "");
  return {
    isIn: (text) => anywhere.test(text),
    startsAWordOf: (text) => atAWord.test(text),
    size: digits && BigInt(digits),
  };
}

/** The items that have a query as it stands or, if none has, each of its words somewhere. */
function matching(items, query, has) {
  const withAll = (parts) => {
    const phrases = parts.map(phraseOf);
    return items.filter((item) => phrases.every((phrase) => has(item, phrase)));
  };
  const exact = withAll([query]);
  // A number stays with the word before it, as in "pool 1".
  const words = query.split(/\s+(?!\d+(?:\s|$))/);
  return exact.length || words.length === 1 ? exact : withAll(words);
}

function findTensors(plan, query) {
  const isPooled = plan.pools.length > 1;
  const isOfABuffer = /^buffer\s/i.test(query); // The first screen calls a trace's "7" "Buffer 7".
  return matching(plan.tensors, query, (tensor, { isIn, startsAWordOf, size }) => {
    const names = [tensor.name, tensor.shortName, tensor.operator, tensor.module];
    const facts = [tensor.shape, plan.kinds[tensor.kind].label];
    if (isOfABuffer) facts.push(`Buffer ${tensor.name}`);
    if (isPooled) facts.push(`Pool ${tensor.pool}`);
    return names.some(isIn) || facts.some(startsAWordOf) || tensor.size === size;
  });
}

/** The spans of the peak, of a step or a time by its number, or of the steps with some words. */
function findSteps(plan, query) {
  const only = (slot) => ({ start: slot, end: slot + 1 });
  const numbered = plan.times.indexOf(query.match(/^(?:step|time)\s+(\d+)\b/i)?.[1]);
  if (numbered >= 0 && numbered < plan.slots) return [only(numbered)];
  const steps = matching(plan.steps, query, (step, { isIn }) => isIn(step.name));
  return /^(the )?peak$/i.test(query) ? [only(plan.peak), ...steps] : steps;
}

class Search {
  constructor(plan) {
    this.plan = plan;
    this.find("");
  }

  /** Tensors of that very name come first, then the steps in order, then the largest tensors. */
  find(typed) {
    const { plan } = this;
    const query = typed.replace("…", "").trim(); // The map cuts names with it.
    const isNamed = (tensor) => tensor.name.toLowerCase() === query.toLowerCase();
    const tensors = query ? findTensors(plan, query).sort(bySize) : [];
    this.steps = query ? findSteps(plan, query) : [];
    this.lit = query ? new Set(tensors) : null;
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
