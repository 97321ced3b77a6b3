"""The built-in planners. Importing this module loads Numba."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.budget import Budget
from onert_backend.planning.bump import bump
from onert_backend.planning.first_fit import first_fit
from onert_backend.planning.greedy import pack_greedily
from onert_backend.planning.rankings import best_first
from onert_backend.planning.sections import Layout


class Packing(NamedTuple):
    """Offsets for a layout's buffers, and a size that no plan can go below."""

    offsets: Int64Array
    floor: int


def _bump(layout: Layout, budget: Budget) -> Packing:
    return Packing(bump(layout.buffers, np.arange(len(layout.positions))), layout.floor())


def _first_fit(layout: Layout, budget: Budget) -> Packing:
    return _fit_in_order(layout, np.arange(len(layout.positions)))


def _wic(layout: Layout, budget: Budget) -> Packing:
    return _fit_in_order(layout, best_first(layout.buffers.size))


def _fit_in_order(layout: Layout, order: Int64Array) -> Packing:
    offsets = first_fit(layout.buffers, order)  # Given no limit, it never gives up.
    return Packing(cast(Int64Array, offsets), layout.floor())


def _greedy(layout: Layout, budget: Budget) -> Packing:
    floor = layout.floor()
    return Packing(pack_greedily(layout, max(floor, budget.capacity or 0)), floor)


def _auto(layout: Layout, budget: Budget) -> Packing:
    offsets, floor = _greedy(layout, budget)
    height, wanted = layout.buffers.height(offsets), budget.capacity
    if height <= floor or (wanted is not None and not floor <= wanted < height):
        return Packing(offsets, floor)
    from onert_backend.planning.search import search

    return Packing(*search(layout, offsets, floor, budget))


PLANNERS: dict[str, Callable[[Layout, Budget], Packing]] = {
    "auto": _auto,
    "greedy": _greedy,
    "bump": _bump,
    "first_fit": _first_fit,
    "wic": _wic,
}
