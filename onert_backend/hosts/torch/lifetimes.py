"""From the logs of steps to the lifetimes of a step that repeats for ever."""

import itertools
from collections import defaultdict

import numpy as np

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.hosts.torch.session import AllocationLog
from onert_backend.planning.problem import Problem

ALIGNMENT = 64  # PyTorch's own. Kernels take the same paths, and so give the same bits.
NOWHERE = -1

_SCALAR_BYTES = 8
_LOOK_AHEAD = 32
_AGREEMENT = 4  # sizes in a row that show two steps to be back in line


def steady_problem(before: AllocationLog, last: AllocationLog) -> Problem:
    """Return the buffers of the last step. Each id is the number of its allocation.

    Gradients and the like die early in the next step, so time is a circle. It is cut where the
    fewest bytes cross, and those few count as always live. What lives for more than a whole turn
    is left out, for the heap.
    """
    period = len(last.sizes)
    born = np.arange(period)
    life = _deaths(before, last) - born
    kept = np.flatnonzero(life <= period)
    born = born[kept]
    life = life[kept]
    sizes = last.sizes[kept]

    change = np.zeros(2 * period + 1, np.int64)
    np.add.at(change, born + 1, sizes)
    np.subtract.at(change, born + life, sizes)
    crossing = np.cumsum(change[:-1]).reshape(2, period).sum(axis=0)
    lower = (born - crossing.argmin()) % period
    wraps = lower + life > period
    upper = np.where(wraps, period, lower + life)
    lower = np.where(wraps, 0, lower)
    return Problem(lower, upper, sizes, ids=kept.tolist(), alignment=ALIGNMENT)


def _deaths(before: AllocationLog, last: AllocationLog) -> Int64Array:
    """Predict when the last step's survivors die, from the earlier ones of the same size."""
    earlier = defaultdict(list)
    waiting = defaultdict(list)
    for k in np.flatnonzero((before.died >= len(before.sizes)) & (before.died < INT64_MAX)):
        earlier[before.sizes[k]].append(before.died[k] - len(before.sizes))
    for k in np.flatnonzero(last.died >= len(last.sizes)):
        waiting[last.sizes[k]].append(k)
    died = last.died.copy()
    for size, survivors in waiting.items():
        if len(survivors) == len(earlier[size]):
            died[survivors] = len(last.sizes) + np.array(earlier[size])
    return died


def counterparts(first: AllocationLog, steady: Int64Array) -> Int64Array:
    """Return, for each allocation of a run's first step, the steady step's that it matches.

    The first step also makes what lasts, such as an optimizer's state. That gets NOWHERE: in the
    arena it would block its range for good. So do scalars, of which a step makes more while it
    is watched. A wrong match costs only a fallback.
    """
    passing = np.flatnonzero((first.died < INT64_MAX) & (first.sizes > _SCALAR_BYTES))
    rows = np.flatnonzero(steady > _SCALAR_BYTES)
    ours = first.sizes[passing].tolist()
    theirs = steady[rows].tolist()
    skips = sorted(itertools.product(range(_LOOK_AHEAD), repeat=2), key=sum)
    matches = np.full(len(first.sizes), NOWHERE, np.int64)
    i = 0
    j = 0
    while i < len(ours) and j < len(theirs):
        if ours[i] == theirs[j]:
            matches[passing[i]] = rows[j]
            i += 1
            j += 1
            continue
        in_line = (
            (i + a, j + b)
            for a, b in skips
            if ours[i + a : i + a + _AGREEMENT] == theirs[j + b : j + b + _AGREEMENT]
        )
        i, j = next(in_line, (i + 1, j))
    return matches
