// The cards that follow a mouse. A finger cannot hover, so it pins one instead.

const MAX_TENSORS_TOLD = 3;
const TOOLTIP_GAP = 14;

/** Show `cardsAt(place)` beside a mouse while it is over a plot. */
function bindTooltip(plot, cardsAt) {
  const tooltip = byId("tooltip");
  const hide = () => (tooltip.hidden = true);
  plot.canvas.addEventListener("pointermove", (event) => {
    const place = plot.locate(event);
    const isHovering = place.inside && event.pointerType !== "touch" && !event.buttons;
    const cards = isHovering ? cardsAt(place) : [];
    tooltip.replaceChildren(...cards);
    tooltip.hidden = !cards.length;
    standBeside(tooltip, event);
  });
  plot.canvas.addEventListener("pointerleave", hide);
  plot.canvas.addEventListener("pointerdown", hide);
  addEventListener("scroll", hide);
}

function bindMapTooltip(map) {
  bindTooltip(map, (place) => {
    const tensors = map.tensorsAt(place);
    const cards = tensors.slice(0, MAX_TENSORS_TOLD).map((one) => tensorCard(map.plan, one));
    const untold = tensors.length - cards.length;
    return untold ? [...cards, element("div", `and ${untold} more here`)] : cards;
  });
}

/** Stand below and to the right of a point, or on the other side where there is no room. */
function standBeside(node, { clientX, clientY }) {
  const beside = (at, length, limit) =>
    Math.max(0, at + TOOLTIP_GAP + length <= limit ? at + TOOLTIP_GAP : at - TOOLTIP_GAP - length);
  node.style.left = `${beside(clientX, node.offsetWidth, document.body.clientWidth)}px`;
  node.style.top = `${beside(clientY, node.offsetHeight, innerHeight)}px`;
}
