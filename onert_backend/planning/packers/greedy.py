"""Our best without search: a portfolio of one-pass packings that stops when one is good enough."""

from collections.abc import Iterator

import numpy as np

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.planning.packers import rankings, regions
from onert_backend.planning.packers.bump import bump
from onert_backend.planning.packers.first_fit import TREE_STEPS, first_fit
from onert_backend.planning.packers.rankings import best_first
from onert_backend.planning.packers.regions import PlanRegion
from onert_backend.planning.packers.skyline import WORK_PER_BUFFER, SkylinePacker
from onert_backend.planning.sections import Buffers, ProblemTimeline
from onert_backend.planning.watch import Watch

_REPAIR_RANKINGS = (
    rankings.by_pressure,
    rankings.by_size_and_pressure,
    rankings.by_birth,
    rankings.by_size,
    *(rankings.perturbed(rankings.by_pressure, seed) for seed in range(12)),
)
_MIN_REPAIR_RANKINGS = 4
_REPAIR_PLACEMENTS = 30_000  # A small region gets as many more rankings as these pay for.
_REPAIR_WORK_AMONG_PINS = 300_000_000  # No further ranking is begun after this much.
_REPAIR_MARGINS = (32, 16, 4)
_NEARLY_ALL = 0.9  # After a cone of this share of a region, the next would be much the same.

# First fit can be slow, so each order gets a limit on work, and large inputs get fewer orders.
_FIRST_FIT_RANKINGS = (rankings.by_size_and_conflicts, rankings.by_area, rankings.by_conflicts)
_FIRST_FIT_PLACEMENTS = 40_000
_FIRST_FIT_MAX_BUFFERS = 300_000
_FIRST_FIT_WORK_PER_BUFFER = 2_000 + TREE_STEPS

# The orders of `wic` and `first_fit` are tried at any size, unless they would take several seconds.
_ONERT_WORK = 800_000_000


def pack_greedily(timeline: ProblemTimeline, target: int, watch: Watch) -> Int64Array:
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
    if len(free.members):
        # This is the one pass that is never stopped, since there is no plan before it.
        order = best_first(rankings.by_area(free.buffers, free.lifetimes))
        offsets[free.members] = SkylinePacker(free.buffers, free.ground).pack(order)
        watch.size = buffers.height(offsets)
        _repair(free, offsets, target, watch)
    if buffers.has_pins():  # The room under them is still empty.
        _repair(regions.whole(timeline), offsets, target, watch)
    return _try_first_fit(timeline, offsets, target, watch)


def _repair(region: PlanRegion, offsets: Int64Array, target: int, watch: Watch) -> None:
    """Pack the places that are too high again, in ever narrower cones."""
    for margin in _REPAIR_MARGINS:
        count = len(region.members)
        if region.tops(offsets).max() <= target or not watch.spend(WORK_PER_BUFFER * count):
            return
        region = regions.cone(region, offsets, target, margin)
        offsets[region.members] = _repack(region, offsets[region.members], target, watch)
        if len(region.members) >= _NEARLY_ALL * count:
            return


def _repack(region: PlanRegion, best: Int64Array, target: int, watch: Watch) -> Int64Array:
    """Pack a region in other ways, and keep the lowest for each of its independent parts."""
    buffers = region.buffers
    packer = SkylinePacker(buffers, region.ground)
    part = buffers.parts()
    tries = max(_MIN_REPAIR_RANKINGS, _REPAIR_PLACEMENTS // len(best))
    until = watch.work + _REPAIR_WORK_AMONG_PINS if buffers.has_pins() else INT64_MAX
    for ranking in _REPAIR_RANKINGS[:tries]:
        candidate = packer.try_to_pack(best_first(ranking(buffers, region.lifetimes)), watch.spend)
        if candidate is None:
            break
        best = regions.lower_of(buffers, part, best, candidate)
        if buffers.height(best) <= target or watch.work > until:
            break
    return best


def _try_first_fit(
    timeline: ProblemTimeline, best: Int64Array, target: int, watch: Watch
) -> Int64Array:
    """Return the lowest of `best` and first fit's, which can fill the gaps that a skyline hides."""
    buffers = timeline.buffers
    if buffers.height(best) <= target:
        return best
    for ranking, max_work in _first_fit_orders(buffers, best):
        watch.size = buffers.height(best)
        if watch.size <= target or watch.is_stopped:
            break
        order = best_first(ranking(buffers, timeline.lifetimes))
        candidate = first_fit(
            buffers, order, max_work=max_work, max_size=watch.size - 1, spend=watch.spend
        )
        if candidate is not None:
            best = candidate
    return best


def _first_fit_orders(
    buffers: Buffers, packed: Int64Array
) -> Iterator[tuple[rankings.Ranking, int]]:
    """Yield the rankings that first fit tries, each with its limit on work."""
    count = len(packed)
    usual_work = _FIRST_FIT_WORK_PER_BUFFER * count
    spare_orders = _FIRST_FIT_PLACEMENTS // count
    has_uneven_padding = _has_uneven_padding(buffers)

    yield rankings.by_claim, _ONERT_WORK  # It is often quick, and lets the others fail sooner.
    if spare_orders and (buffers.has_pins() or has_uneven_padding):
        # Taken from the floor up, buffers can drop into padding and into the gaps beside pins.
        yield (lambda *_: -packed), usual_work
    yield rankings.by_size, _ONERT_WORK
    if count <= _FIRST_FIT_MAX_BUFFERS:
        for ranking in _FIRST_FIT_RANKINGS[: max(1, spare_orders - 1)]:
            yield ranking, usual_work
        if has_uneven_padding:
            yield rankings.by_size_and_alignment, usual_work


def _has_uneven_padding(buffers: Buffers) -> bool:
    """Return whether some buffers need padding that others, less strictly aligned, could fill."""
    has_padding = (np.gcd.reduce(buffers.size) % buffers.alignment).any()
    return bool(has_padding and buffers.alignment.min() < buffers.alignment.max())
