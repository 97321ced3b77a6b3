"""The built-in planners. Importing this module loads Numba."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.packers.bump import bump
from onert_backend.planning.packers.first_fit import first_fit
from onert_backend.planning.packers.greedy import pack_greedily
from onert_backend.planning.packers.rankings import best_first
from onert_backend.planning.sections import Timeline
from onert_backend.planning.watch import Watch


class Packing(NamedTuple):
    """Offsets for a timeline's buffers, and a size that no plan can go below."""

    offsets: Int64Array
    floor: int
    stand_in: str | None = None  # the planner that made it, if the one asked for was stopped


def _bump(timeline: Timeline, capacity: int | None, watch: Watch) -> Packing:
    return Packing(bump(timeline.buffers, _claim_order(timeline)), watch.floor)


def _first_fit(timeline: Timeline, capacity: int | None, watch: Watch) -> Packing:
    return _fit_in_order(timeline, _claim_order(timeline), watch)


def _wic(timeline: Timeline, capacity: int | None, watch: Watch) -> Packing:
    return _fit_in_order(timeline, best_first(timeline.buffers.size), watch)


def _claim_order(timeline: Timeline) -> Int64Array:
    return np.arange(len(timeline.positions))  # A timeline is already in that order.


def _fit_in_order(timeline: Timeline, order: Int64Array, watch: Watch) -> Packing:
    offsets = first_fit(timeline.buffers, order, spend=watch.spend)
    if offsets is None:
        # These planners promise onert's offsets, so a plan that was cut short has another name.
        return _greedy(timeline, None, watch)._replace(stand_in="greedy")
    return Packing(offsets, watch.floor)


def _greedy(timeline: Timeline, capacity: int | None, watch: Watch) -> Packing:
    good_enough = max(watch.floor, capacity or 0)
    return Packing(pack_greedily(timeline, good_enough, watch), watch.floor)


def _auto(timeline: Timeline, capacity: int | None, watch: Watch) -> Packing:
    work_before = watch.work
    packing = _greedy(timeline, capacity, watch)
    height, floor = timeline.buffers.height(packing.offsets), packing.floor
    is_optimal = height <= floor
    fits = capacity is not None and height <= capacity
    cannot_fit = capacity is not None and capacity < floor
    if is_optimal or fits or cannot_fit or watch.deadline.left() == 0:
        return packing
    # Most inputs end above, and so never load or compile the search.
    from onert_backend.planning.search.driver import search

    budget, spent = watch.deadline.budget(capacity), watch.work - work_before
    return Packing(*search(timeline, packing.offsets, floor, budget, spent))


PLANNERS: dict[str, Callable[[Timeline, int | None, Watch], Packing]] = {
    "auto": _auto,
    "greedy": _greedy,
    "bump": _bump,
    "first_fit": _first_fit,
    "wic": _wic,
}
