"""Proving plans in which an operator's output overlaps the input that it has finished with."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from onert_backend._values import Integers
from onert_backend.errors import InvalidInputError, PlanError
from onert_backend.planning.plan import Plan
from onert_backend.planning.problem import Problem
from onert_backend.planning.verify import check_placement


class Overlap(NamedTuple):
    """An output may share bytes with an input, if it starts at least `distance` below it.

    The two are positions of buffers. The output is born at the last time that the input lives.
    """

    output: int
    input: int
    distance: int


def verify_overlapping(
    problem: Problem, offsets: Integers, overlaps: Iterable[Overlap], *, planner: str = "unknown"
) -> Plan:
    """Prove offsets safe, given the overlaps allowed, or raise PlanError.

    For the one time that they share, each pair that overlaps is fused into a single buffer. That
    leaves an ordinary plan, which the ordinary verifier checks, and which is returned.
    """
    at = check_placement(problem, offsets)
    lower, upper, ends = problem.lower.copy(), problem.upper.copy(), at + problem.size
    times, fused = set(), []
    for output, source, distance in overlaps:
        time, names = problem.lower[output], f'"{problem.ids[output]}" over "{problem.ids[source]}"'
        if problem.upper[source] != time + 1 or time in times or distance < 0:
            raise InvalidInputError(f"{names} is not the one handover of time {time}.")
        times.add(time)
        if max(at[output], at[source]) >= min(ends[output], ends[source]):
            continue
        if at[output] + distance > at[source]:
            raise PlanError(f"{names} must start at least {distance} bytes below it.")
        lower[output], upper[source] = time + 1, time
        fused.append((time, time + 1, at[output], max(ends[output], ends[source]), names))

    rows = [row for row in zip(lower, upper, at, ends, problem.ids, strict=True) if row[0] < row[1]]
    columns = np.array([row[:4] for row in rows + fused], np.int64).reshape(-1, 4).T
    births, deaths, starts, stops = columns
    ids = (row[4] for row in rows + fused)
    return Plan(Problem(births, deaths, stops - starts, ids=ids), starts, planner=planner)
