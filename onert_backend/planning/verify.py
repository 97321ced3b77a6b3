"""Proof that offsets are safe. Shares no code with any planner."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from onert_backend._values import INT64_MAX, Int64Array, Integers, frozen_integers
from onert_backend.errors import InvalidInputError, PlanError
from onert_backend.planning.problem import Problem

# Below this many buffers, interpreting the sweep is quicker than loading its compiled form.
_COMPILE_FROM = 1_000


def verify(problem: Problem, offsets: Integers) -> None:
    """Raise PlanError unless the offsets keep live buffers apart, aligned and on their pins.

    Takes O(n log n) time, and never imports Numba.
    """
    checked = check_placement(problem, offsets)
    if pair := find_collision(problem.lower, problem.upper, checked, problem.size):
        raise PlanError(describe_collision(problem, checked, *pair))


def check_placement(problem: Problem, offsets: Integers) -> Int64Array:
    """Check each offset by itself, and return them all as a read-only array."""
    try:
        checked = frozen_integers(offsets, "offsets")
    except InvalidInputError as error:
        raise PlanError(str(error)) from None
    if len(checked) != len(problem):
        raise PlanError(f"There are {len(checked)} offsets for {len(problem)} buffers.")
    for i in np.flatnonzero((checked < 0) | (checked > INT64_MAX - problem.size))[:1]:
        raise PlanError(f'Buffer "{problem.ids[i]}" is at {checked[i]}, outside any arena.')
    for i in np.flatnonzero(checked % problem.alignment)[:1]:
        raise PlanError(
            f'Buffer "{problem.ids[i]}" is at {checked[i]}, '
            f"which breaks its alignment of {problem.alignment[i]}."
        )
    for position, pin in problem.fixed.items():
        if checked[position] != pin:
            raise PlanError(
                f'Buffer "{problem.ids[position]}" is at {checked[position]} but pinned at {pin}.'
            )
    return checked


def describe_collision(problem: Problem, offsets: Int64Array, a: int, b: int) -> str:
    """Say where and when two buffers collide."""
    start = max(offsets[a], offsets[b])
    end = min(offsets[a] + problem.size[a], offsets[b] + problem.size[b])
    return (
        f'Buffers "{problem.ids[a]}" and "{problem.ids[b]}" collide: both are live at time '
        f"{max(problem.lower[a], problem.lower[b])} and both use bytes [{start}, {end})."
    )


def find_collision(
    lower: Int64Array, upper: Int64Array, offsets: Int64Array, size: Int64Array
) -> tuple[int, int] | None:
    """Return the positions of two buffers that share a byte while both are live, if any do."""
    solid = np.flatnonzero(size)
    by_address = solid[np.argsort(offsets[solid], kind="stable")]
    lower, upper = lower[by_address], upper[by_address]
    start = offsets[by_address]
    end = start + size[by_address]
    births, deaths = np.argsort(lower, kind="stable"), np.argsort(upper, kind="stable")
    arrays = (
        births,
        deaths,
        np.searchsorted(upper[deaths], lower[births], side="right"),
        start,
        end,
        np.searchsorted(start, end),
        np.zeros(2 * len(solid), np.int64),
    )
    if len(solid) >= _COMPILE_FROM and "numba" in sys.modules:
        intruder = _compiled_sweep()(*arrays)
    else:
        intruder = _sweep(*(array.data for array in arrays))  # A memoryview gives plain ints.
    if intruder < 0:
        return None
    meets = (lower < upper[intruder]) & (lower[intruder] < upper)
    meets &= (start < end[intruder]) & (start[intruder] < end)
    meets[intruder] = False
    a, b = int(by_address[meets].min()), int(by_address[intruder])
    return min(a, b), max(a, b)


@cache
def _compiled_sweep() -> Callable[..., int]:
    from onert_backend.jit import kernel

    return kernel(_sweep)


def _sweep(
    births: Any, deaths: Any, dead_by: Any, start: Any, end: Any, below_end: Any, reach: Any
) -> int:
    """Return the first buffer to be born on top of a live one, or -1.

    Buffers are numbered in address order, and the first `below_end[b]` of them start below the end
    of `b`. So `b` collides exactly if a live one of those reaches past its start. `reach` is a
    binary tree over the buffers, holding the highest end among the live ones under each node.
    `dead_by[k]` counts the deaths up to birth `k`.
    """
    count = len(births)
    buried = 0
    for k in range(count):
        while buried < dead_by[k]:
            node = count + deaths[buried]
            reach[node] = 0
            while node > 1 and reach[node // 2] == end[deaths[buried]]:
                reach[node // 2] = max(reach[node], reach[node ^ 1])
                node //= 2
            buried += 1

        born = births[k]
        left, right = count, count + below_end[born]
        while left < right:
            if left % 2 and reach[left] > start[born]:
                return int(born)
            if right % 2 and reach[right - 1] > start[born]:
                return int(born)
            left, right = (left + 1) // 2, right // 2

        node = count + born
        while node and reach[node] < end[born]:
            reach[node] = end[born]
            node //= 2
    return -1
