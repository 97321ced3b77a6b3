// The plan, from the data that chart.py writes.
//
// A place on the map is a slot, which is a position in `times`, and an address in the stack of
// pools. Both are floats, good enough to draw with. What the reader is told comes from BigInts.

// A line further above the tensors than this would squeeze the map into a strip.
const MAX_HEADROOM = 2;

const numbers = (text) => (text ? text.split(" ") : []);
const area = (box) => (box.end - box.start) * (box.high - box.low);
const isLive = (tensor, slot) => tensor.start <= slot && slot < tensor.end;
const bySize = (a, b) => Number(b.size - a.size);

function readPlan(script) {
  const data = JSON.parse(script.textContent);
  const times = numbers(data.times);
  const slots = times.length - 1;
  const pools = stackPools(data.poolSizes, data.rooms);
  const tensors = readTensors(data.tensors, pools);
  const height = pools.at(-1).high;
  // One memory's room is drawn if it is near. A pool's would lie in the next, unless it overflows.
  const isDrawn = ({ room, high }) => (pools.length > 1 ? room < high : room <= MAX_HEADROOM * high);
  const limited = pools.filter(({ room }) => room !== null);
  return {
    noun: data.isLabelled ? "tensor" : "buffer",
    kinds: data.kinds,
    peak: data.peak,
    times,
    slots,
    steps: readSteps(data.steps, slots),
    pools,
    height,
    rooms: limited.filter(isDrawn).map(({ room }) => room),
    tensors,
    // Tensors may overlap. Drawn in this order, a large one never hides a small one.
    largestFirst: tensors.filter(({ size }) => size > 0n).sort((a, b) => area(b) - area(a)),
    live: liveBytes(data.buffers ?? data.tensors, data.kinds, slots),
  };
}

function stackPools(sizes, rooms) {
  let high = 0;
  return sizes.map((size, number) => {
    const [low, room] = [high, rooms[number] ?? null];
    high += size;
    return { low, high, room: room === null ? null : low + room };
  });
}

function readTensors(columns, pools) {
  const [sizes, offsets] = [numbers(columns.size), numbers(columns.offset)];
  return columns.name.map((name, position) => {
    const pool = columns.pool[position] ?? 0;
    const low = pools[pool].low + Number(offsets[position]);
    const start = columns.start[position];
    return {
      position,
      name,
      shortName: columns.shortName[position] ?? name,
      shape: columns.shape[position] ?? "",
      operator: columns.operator[position] ?? "",
      module: columns.module[position] ?? "",
      kind: columns.kind[position],
      pool,
      size: BigInt(sizes[position]),
      offset: BigInt(offsets[position]),
      start,
      end: columns.end[position],
      low,
      high: low + Number(sizes[position]),
      // Only for a tensor whose bytes die at different times.
      pieces: columns.pieces[position]?.map(([from, to, end]) => {
        return { start, end, low: low + from, high: low + to };
      }),
    };
  });
}

/** Each step lasts until the next begins. */
function readSteps({ name: names, start }, slots) {
  return names.map((name, i) => ({ name, start: start[i], end: start[i + 1] ?? slots }));
}

/** The bytes live in each slot, for each kind and in total. */
function liveBytes({ kind, start, end, size }, kinds, slots) {
  const byKind = kinds.map(() => new BigInt64Array(slots + 1));
  numbers(size).forEach((bytes, i) => {
    byKind[kind[i]][start[i]] += BigInt(bytes);
    byKind[kind[i]][end[i]] -= BigInt(bytes);
  });
  const total = new BigInt64Array(slots);
  for (const bytes of byKind) {
    for (let slot = 0; slot < slots; slot++) {
      total[slot] += bytes[slot];
      bytes[slot + 1] += bytes[slot];
    }
  }
  return { byKind, total };
}

/** The tensors that take room in a slot, the largest first. */
const liveAt = (plan, slot) => plan.largestFirst.filter((one) => isLive(one, slot)).sort(bySize);

/** The other tensors that lie on some of a tensor's bytes while it is live. */
function sharersOf(plan, tensor) {
  const endOf = ({ offset, size }) => offset + size;
  const meets = (other) =>
    other.pool === tensor.pool &&
    other.start < tensor.end &&
    tensor.start < other.end &&
    other.offset < endOf(tensor) &&
    tensor.offset < endOf(other);
  return plan.largestFirst.filter((other) => other !== tensor && meets(other));
}

/** The first slot from `start` to `end` in which the most bytes are live. */
function fullestSlot({ live: { total } }, start, end) {
  let fullest = start;
  for (let slot = start + 1; slot < end; slot++) {
    if (total[slot] > total[fullest]) fullest = slot;
  }
  return fullest;
}
