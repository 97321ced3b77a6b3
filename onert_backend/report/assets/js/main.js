// Sets the page going.

/** The two small maps of `optimize`, on one scale of bytes. */
function beforeAndAfter(after) {
  if (!document.querySelector("#before canvas")) return [];
  const before = readPlan(byId("data-before"));
  const bytes = spanUpTo(before.height, after.height);
  return Object.entries({ before, after }).map(([id, plan]) => {
    const canvas = byId(id).querySelector("canvas");
    const map = new AddressMap(canvas, { ...plan, rooms: [] }, new Span(plan.slots), bytes);
    bindMapTooltip(map);
    return map;
  });
}

const plan = readPlan(byId("data"));
const drawings = [...beforeAndAfter(plan), new Explorer(plan)];
const drawAll = () => drawings.forEach((drawing) => drawing.draw());
new TensorTable(plan);

// Paper has its own width and colours, and no frame comes before the page is printed.
matchMedia("print").addEventListener("change", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
// An observer also reports the first size, which draws the page.
new ResizeObserver(drawAll).observe(byId("map"));
