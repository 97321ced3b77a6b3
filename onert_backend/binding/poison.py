"""Overwriting bytes as they die, so that an operator which reads them gives NaN."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from onert_backend.backend.placed import Region
from onert_backend.program.program import Phase, Program, Value
from onert_backend.tensors.tensor import Arena, Tensor


def dying_bytes(
    program: Program, regions: Mapping[Value, Region], arenas: Sequence[Arena]
) -> dict[int, list[Tensor]]:
    """Return, for each time, the bytes that no later step may expect anything of.

    It goes by the tensors and not by the buffers, which a kernel with a lead hands over early.
    """
    births: dict[int, list[Value]] = defaultdict(list)
    deaths: dict[int, list[Value]] = defaultdict(list)
    for value, uses in program.uses.items():
        births[uses[0].time].append(value)
        deaths[uses[-1].time].append(value)

    steps = program.instructions
    live: set[Value] = set()
    dead: list[Value] = []
    views = {}
    for time in range(len(steps) - 1):  # What lives to the end is for the caller or the next run.
        live.update(births[time])
        live.difference_update(deaths[time])
        dead += deaths[time]
        if steps[time + 1].phase is Phase.BODY:
            continue  # A body may run again, so nothing is dead until its call is over.
        kept = sorted(regions[value] for value in live) if dead else []
        gaps = (gap for value in dead for gap in _without(regions[value], kept))
        views[time] = [arenas[pool].tensor(offset, size, "uint8") for pool, offset, size in gaps]
        dead = []
    return views


def _without(region: Region, kept: Iterable[Region]) -> Iterator[Region]:
    """Yield the parts of a region that lie in none of some others, which are sorted."""
    start, end = region.offset, region.offset + region.size
    for pool, offset, size in kept:
        if pool == region.pool and offset < end and start < offset + size:
            if start < offset:
                yield Region(pool, start, offset - start)
            start = offset + size
    if start < end:
        yield Region(region.pool, start, end - start)
