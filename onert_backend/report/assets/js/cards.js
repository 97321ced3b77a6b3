// The details of a tensor or of a moment. A pinned card tells more than one that follows a pointer.

const MAX_LINKS = 4;

/** A heading over labelled values. Those that are empty are left out. */
function card(heading, facts) {
  const rows = facts
    .filter(([, value]) => value?.length)
    .flatMap(([label, value]) => [element("dt", label), element("dd", ...[value].flat())]);
  return element("div", element("b", heading), element("dl", ...rows));
}

function links(tensors) {
  const untold = tensors.length - MAX_LINKS;
  const listed = tensors.slice(0, MAX_LINKS).map(linkTo);
  return untold > 0 ? [...listed, `and ${commas(untold)} more`] : listed;
}

function tensorCard(plan, tensor, { pinned = false } = {}) {
  return card(pinned ? tensor.name : tensor.shortName, [
    ["Shape", tensor.shape],
    ["Module", tensor.module],
    ["Written by", tensor.operator],
    ["Kind", plan.kinds[tensor.kind].label],
    ["Size", exactBytes(tensor.size)],
    ["Offset", commas(tensor.offset) + (plan.pools.length > 1 ? ` in pool ${tensor.pool}` : "")],
    ["Lifetime", lifetime(plan, tensor) + (tensor.pieces ? ", freed a part at a time" : "")],
    ["Shares bytes with", pinned && links(sharersOf(plan, tensor))],
  ]);
}

function momentCard(plan, slot, { pinned = false } = {}) {
  const [time, step] = [plan.times[slot], plan.steps.find((one) => isLive(one, slot))];
  const shares = plan.kinds.map(({ label }, number) => {
    const bytes = plan.live.byKind[number][slot];
    return [label, bytes > 0n && roughBytes(Number(bytes))];
  });
  return card(step ? `Step ${time}: ${step.name}` : `Time ${time}`, [
    [slot === plan.peak ? "Live, at the peak" : "Live", exactBytes(plan.live.total[slot])],
    ...shares.reverse(),
    ["Largest", pinned && links(liveAt(plan, slot))],
  ]);
}
