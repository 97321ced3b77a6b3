"""The built-in planners. Importing this module loads Numba."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.packers import rankings
from onert_backend.planning.packers.bump import bump
from onert_backend.planning.packers.first_fit import first_fit
from onert_backend.planning.packers.greedy import pack_greedily
from onert_backend.planning.sections import ProblemTimeline
from onert_backend.planning.watch import Watch


class Solution(NamedTuple):
    """Offsets for a timeline's buffers, and a size that no plan can go below."""

    offsets: Int64Array
    floor: int
    stand_in: str | None = None  # the planner that made it, if the one asked for was stopped


def _bump(timeline: ProblemTimeline, capacity: int | None, watch: Watch) -> Solution:
    return Solution(bump(timeline.buffers, np.arange(len(timeline.positions))), watch.floor)


def _first_fit(
    ranking: rankings.Ranking, timeline: ProblemTimeline, capacity: int | None, watch: Watch
) -> Solution:
    order = rankings.best_first(ranking(timeline.buffers, timeline.lifetimes))
    offsets = first_fit(timeline.buffers, order, spend=watch.spend)
    if offsets is None:
        # These planners promise onert's offsets, so a plan that was cut short has another name.
        return _greedy(timeline, None, watch)._replace(stand_in="greedy")
    return Solution(offsets, watch.floor)


def _greedy(timeline: ProblemTimeline, capacity: int | None, watch: Watch) -> Solution:
    good_enough = max(watch.floor, capacity or 0)
    return Solution(pack_greedily(timeline, good_enough, watch), watch.floor)


def _auto(timeline: ProblemTimeline, capacity: int | None, watch: Watch) -> Solution:
    work_before = watch.work
    greedy = _greedy(timeline, capacity, watch)
    is_good_enough = timeline.buffers.height(greedy.offsets) <= max(greedy.floor, capacity or 0)
    cannot_fit = capacity is not None and capacity < greedy.floor
    if is_good_enough or cannot_fit or watch.deadline.left() == 0:
        return greedy
    # Most inputs end above, and so never load or compile the search.
    from onert_backend.planning.search.driver import search

    budget = watch.deadline.budget(capacity)
    spent = watch.work - work_before
    return Solution(*search(timeline, greedy.offsets, greedy.floor, budget, spent))


PLANNERS: dict[str, Callable[[ProblemTimeline, int | None, Watch], Solution]] = {
    "auto": _auto,
    "greedy": _greedy,
    "bump": _bump,
    "first_fit": partial(_first_fit, rankings.by_claim),
    "wic": partial(_first_fit, rankings.by_size),
}
