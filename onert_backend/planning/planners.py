"""The built-in planners. Importing this module loads Numba."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.budget import Budget
from onert_backend.planning.packers.bump import bump
from onert_backend.planning.packers.first_fit import first_fit
from onert_backend.planning.packers.greedy import pack_greedily
from onert_backend.planning.packers.rankings import best_first
from onert_backend.planning.sections import Timeline


class Packing(NamedTuple):
    """Offsets for a timeline's buffers, and a size that no plan can go below."""

    offsets: Int64Array
    floor: int


def _bump(timeline: Timeline, budget: Budget) -> Packing:
    return Packing(bump(timeline.buffers, _claim_order(timeline)), timeline.floor())


def _first_fit(timeline: Timeline, budget: Budget) -> Packing:
    return _fit_in_order(timeline, _claim_order(timeline))


def _wic(timeline: Timeline, budget: Budget) -> Packing:
    return _fit_in_order(timeline, best_first(timeline.buffers.size))


def _claim_order(timeline: Timeline) -> Int64Array:
    return np.arange(len(timeline.positions))  # A timeline is already in that order.


def _fit_in_order(timeline: Timeline, order: Int64Array) -> Packing:
    offsets = first_fit(timeline.buffers, order)  # Given no limit, it never gives up.
    return Packing(cast(Int64Array, offsets), timeline.floor())


def _greedy(timeline: Timeline, budget: Budget) -> Packing:
    floor = timeline.floor()
    good_enough = max(floor, budget.capacity or 0)
    return Packing(pack_greedily(timeline, good_enough), floor)


def _auto(timeline: Timeline, budget: Budget) -> Packing:
    offsets, floor = _greedy(timeline, budget)
    height, capacity = timeline.buffers.height(offsets), budget.capacity
    is_optimal = height <= floor
    fits = capacity is not None and height <= capacity
    cannot_fit = capacity is not None and capacity < floor
    if is_optimal or fits or cannot_fit:
        return Packing(offsets, floor)
    # Most inputs end above, and so never load or compile the search.
    from onert_backend.planning.search.driver import search

    return Packing(*search(timeline, offsets, floor, budget))


PLANNERS: dict[str, Callable[[Timeline, Budget], Packing]] = {
    "auto": _auto,
    "greedy": _greedy,
    "bump": _bump,
    "first_fit": _first_fit,
    "wic": _wic,
}
