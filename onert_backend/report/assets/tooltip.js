// The details of a buffer or a moment. Names enter the page as text nodes only, never as markup.

const MAX_BUFFERS_TOLD = 3;
const MAX_SHARERS_TOLD = 4;
const TOOLTIP_GAP = 14;

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

/** A heading over labelled values. Those that are empty are left out. */
function card(heading, facts) {
  const rows = facts
    .filter(([, value]) => value)
    .flatMap(([label, value]) => [element("dt", label), element("dd", value)]);
  return element("div", element("b", heading), element("dl", ...rows));
}

function bufferCard(plan, buffer) {
  const [first, ...others] = buffer.occupants;
  const sharers = others.slice(0, MAX_SHARERS_TOLD).map((tensor) => tensor.name);
  if (others.length > sharers.length) sharers.push(`${others.length - sharers.length} more`);
  return card(first.name, [
    ["Kind", plan.steps.length > 0 && plan.groups[buffer.group].label],
    ["Size", exactBytes(buffer.size)],
    ["Offset", commas(buffer.offset) + (plan.pools.length > 1 ? ` in pool ${buffer.pool}` : "")],
    ["Lifetime", `[${plan.times[buffer.start]}, ${plan.times[buffer.end]})`],
    ["Shape", first.shape],
    ["Written by", first.writer],
    ["Shared with", sharers.join(", ")],
  ]);
}

function momentCard(plan, slot) {
  const time = plan.times[slot];
  const heading = plan.steps.length ? `Step ${time}: ${plan.steps[time]}` : `Time ${time}`;
  const shares = plan.groups.map(({ label }, number) => {
    const bytes = plan.live.byGroup[number][slot];
    return [label, bytes > 0n && roughBytes(Number(bytes))];
  });
  return card(heading, [["Live", exactBytes(plan.live.total[slot])], ...shares.reverse()]);
}

class Tooltip {
  constructor(node, outline, map) {
    Object.assign(this, { node, outline, map });
  }

  /** Tell of some buffers and outline the first. With no `pointer`, stand at its corner. */
  showBuffers(buffers, pointer) {
    const box = buffers.length > 0 && this.map.boxOf(buffers[0]);
    if (!box) return this.hide();
    for (const [side, pixels] of Object.entries(box)) this.outline.style[side] = `${pixels}px`;
    this.outline.hidden = false;
    const cards = buffers.slice(0, MAX_BUFFERS_TOLD).map((one) => bufferCard(this.map.plan, one));
    const untold = buffers.length - cards.length;
    if (untold) cards.push(element("div", `and ${untold} more here`));
    const { right, bottom } = this.outline.getBoundingClientRect();
    this.show(cards, pointer ?? { clientX: right, clientY: bottom });
  }

  showMoment(slot, pointer) {
    this.outline.hidden = true;
    this.show([momentCard(this.map.plan, slot)], pointer);
  }

  /** Stand below and to the right of a point, or on the other side where there is no room. */
  show(cards, { clientX, clientY }) {
    const { node } = this;
    node.replaceChildren(...cards);
    node.hidden = false;
    const frame = node.offsetParent.getBoundingClientRect();
    const beside = (at, length, limit) =>
      at + TOOLTIP_GAP + length <= limit ? at + TOOLTIP_GAP : at - TOOLTIP_GAP - length;
    const left = beside(clientX, node.offsetWidth, frame.right) - frame.left;
    const top = beside(clientY, node.offsetHeight, innerHeight) - frame.top;
    Object.assign(node.style, { left: `${Math.max(left, 0)}px`, top: `${Math.max(top, 0)}px` });
  }

  hide() {
    this.node.hidden = this.outline.hidden = true;
  }
}
