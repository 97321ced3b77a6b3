"""Our best without search: a portfolio of one-pass packings that stops when one is good enough."""

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.packers import rankings, regions
from onert_backend.planning.packers.bump import bump
from onert_backend.planning.packers.first_fit import first_fit
from onert_backend.planning.packers.rankings import best_first
from onert_backend.planning.packers.regions import Region
from onert_backend.planning.packers.skyline import SkylinePacker
from onert_backend.planning.sections import FREE, Timeline

_REPAIR_RANKINGS = (
    rankings.by_pressure,
    rankings.by_size_and_pressure,
    rankings.by_birth,
    rankings.by_size,
    *(rankings.shaken(rankings.by_pressure, seed) for seed in range(12)),
)
_MIN_REPAIR_RANKINGS = 4
_REPAIR_PLACEMENTS = 30_000  # A small region gets as many more rankings as these pay for.
_REPAIR_MARGINS = (32, 16, 4)
_NEARLY_ALL = 0.9  # After a cone of this share of a region, the next would be much the same.

# First fit can be slow, so each order gets a limit on work, and large inputs get fewer orders.
_FIRST_FIT_RANKINGS = (
    rankings.by_size,
    rankings.by_size_and_conflicts,
    rankings.by_area,
    rankings.by_conflicts,
    rankings.by_lifetime,
    rankings.by_birth,
)
_MIN_FIRST_FIT_RANKINGS = 2
_FIRST_FIT_PLACEMENTS = 40_000
_FIRST_FIT_MAX_BUFFERS = 300_000
_FIRST_FIT_WORK_PER_BUFFER = 2_000


def pack_greedily(timeline: Timeline, target: int) -> Int64Array:
    """Return the lowest offsets found, stopping at the first that need at most `target` bytes."""
    buffers = timeline.buffers
    if buffers.sections == 1:
        # Nothing can be reused, so only padding counts, and the top buffer needs none.
        padding = -buffers.size % buffers.alignment
        stacked = bump(buffers, np.argsort(padding, kind="stable"))
        if buffers.height(stacked) <= target:
            return stacked

    offsets = buffers.pin.copy()
    free = regions.unpinned(timeline)
    if not len(free.members):
        return offsets
    order = best_first(rankings.by_area(free.buffers, free.lifetimes))
    packed = SkylinePacker(free.buffers, free.ground).pack(order)
    _repair(free, packed, target, _REPAIR_MARGINS)
    offsets[free.members] = packed
    return _try_first_fit(timeline, offsets, target)


def _repair(region: Region, offsets: Int64Array, target: int, margins: tuple[int, ...]) -> None:
    """Pack the places that are too high again, in ever narrower cones."""
    if not margins or region.buffers.height(offsets) <= target:
        return
    cone = regions.cone(region, offsets, target, margins[0])
    packed = _repack(cone, offsets[cone.members], target)
    if len(cone.members) < _NEARLY_ALL * len(offsets):
        _repair(cone, packed, target, margins[1:])
    offsets[cone.members] = packed


def _repack(region: Region, best: Int64Array, target: int) -> Int64Array:
    """Pack a region in other ways, and keep the lowest for each of its independent parts."""
    buffers = region.buffers
    packer, part = SkylinePacker(buffers, region.ground), buffers.parts()

    def part_heights(candidate: Int64Array) -> Int64Array:
        heights = np.zeros(part.max() + 1, np.int64)
        np.maximum.at(heights, part, candidate + buffers.size)
        return heights

    tries = max(_MIN_REPAIR_RANKINGS, _REPAIR_PLACEMENTS // len(best))
    for ranking in _REPAIR_RANKINGS[:tries]:
        candidate = packer.pack(best_first(ranking(buffers, region.lifetimes)))
        is_lower = part_heights(candidate) < part_heights(best)
        best = np.where(is_lower[part], candidate, best)
        if buffers.height(best) <= target:
            break
    return best


def _try_first_fit(timeline: Timeline, offsets: Int64Array, target: int) -> Int64Array:
    """Return the lowest of `offsets` and first fit's, which can also use the room under pins."""
    buffers, count = timeline.buffers, len(offsets)
    strategies: list[rankings.Ranking] = []
    if (buffers.pin != FREE).any():
        # Taken from the floor up, the buffers that were packed above a pin can drop under it.
        strategies.append(lambda *_: -offsets)
    if count <= _FIRST_FIT_MAX_BUFFERS:
        tries = max(_MIN_FIRST_FIT_RANKINGS, _FIRST_FIT_PLACEMENTS // count)
        strategies += _FIRST_FIT_RANKINGS[:tries]

    best = offsets
    for ranking in strategies:
        if buffers.height(best) <= target:
            break
        candidate = first_fit(
            buffers,
            best_first(ranking(buffers, timeline.lifetimes)),
            max_work=_FIRST_FIT_WORK_PER_BUFFER * count,
            max_size=buffers.height(best) - 1,
        )
        if candidate is not None:
            best = candidate
    return best
