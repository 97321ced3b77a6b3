// The plan, from the data that chart.py writes.
//
// A place on the map is a slot, which is a position in `times`, and an address in the stack of
// pools. Both are floats, good enough to draw with. What the reader is told comes from BigInts.

// A capacity further above the arena than this would squeeze the map into a strip.
const MAX_HEADROOM = 2;

function readPlan(data) {
  const pools = stackPools(data.poolSizes);
  const buffers = readBuffers(data.buffers, pools);
  const height = pools.at(-1).high;
  const capacity = data.capacity === null ? null : Number(data.capacity);
  const offScale = capacity > MAX_HEADROOM * height;
  const slots = data.times.length - 1;
  return {
    times: data.times,
    steps: data.steps,
    groups: data.groups,
    peak: data.peak,
    bound: Number(data.bound),
    capacity: offScale ? null : capacity,
    offScale,
    height,
    slots,
    pools,
    buffers,
    // Buffers may overlap. Drawn in this order, a large one never hides a small one.
    largestFirst: [...buffers].sort((a, b) => area(b) - area(a)),
    live: liveBytes(buffers, data.groups, slots),
  };
}

const area = (box) => (box.end - box.start) * (box.high - box.low);

function stackPools(sizes) {
  let high = 0;
  return sizes.map((size) => ({ low: high, high: (high += Number(size)) }));
}

function readBuffers(columns, pools) {
  return columns.occupants.map((occupants, i) => {
    const low = pools[columns.pool[i]].low + Number(columns.offset[i]);
    return {
      occupants: occupants.map(([name, shape, writer]) => ({ name, shape, writer })),
      group: columns.group[i],
      pool: columns.pool[i],
      size: BigInt(columns.size[i]),
      offset: BigInt(columns.offset[i]),
      start: columns.start[i],
      end: columns.end[i],
      low,
      high: low + Number(columns.size[i]),
    };
  });
}

/** The bytes live in each slot, for each group and in total. */
function liveBytes(buffers, groups, slots) {
  const byGroup = groups.map(() => new BigInt64Array(slots + 1));
  for (const { group, start, end, size } of buffers) {
    byGroup[group][start] += size;
    byGroup[group][end] -= size;
  }
  const total = new BigInt64Array(slots);
  for (const bytes of byGroup) {
    for (let slot = 0; slot < slots; slot++) {
      total[slot] += bytes[slot];
      bytes[slot + 1] += bytes[slot];
    }
  }
  return { byGroup, total };
}
