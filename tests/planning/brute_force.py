"""The smallest plan of a small problem, by trying first fit in every order.

Placing the buffers of any plan in the order of their offsets moves none of them up, so one of the
orders gives the optimum.
"""

import numba
import numpy as np

import onert_backend as ob
from tests.support import collisions


@numba.njit
def _smallest(lower, upper, size, alignment, offsets, height, best):
    if (offsets >= 0).all():
        return height
    for b in np.flatnonzero(offsets < 0):
        offset, moved = 0, True
        while moved:
            moved = False
            for o in np.flatnonzero(offsets >= 0):
                shared = min(offset + size[b], offsets[o] + size[o]) - max(offset, offsets[o])
                if shared > 0 and lower[b] < upper[o] and lower[o] < upper[b]:
                    offset, moved = -(-(offsets[o] + size[o]) // alignment[b]) * alignment[b], True
        if max(height, offset + size[b]) < best:
            offsets[b] = offset
            top = max(height, offset + size[b])
            best = _smallest(lower, upper, size, alignment, offsets, top, best)
            offsets[b] = -1
    return best


def optimum(problem):
    offsets = np.array([problem.fixed.get(i, -1) for i in range(len(problem))], np.int64)
    height = int((offsets + problem.size)[offsets >= 0].max(initial=0))
    columns = (np.array(c) for c in (problem.lower, problem.upper, problem.size, problem.alignment))
    return _smallest(*columns, offsets, height, 2**62)


def small_problem(seed, most=8):
    """Up to `most` buffers, crowded in time, often with twins, mixed alignments and pins."""
    rng = np.random.default_rng(seed)
    count = rng.integers(2, most + 1)
    lower = rng.integers(0, rng.integers(1, 7), count)
    upper = lower + rng.integers(1, 5, count)
    size = rng.integers(0, rng.choice([4, 12, 200]), count) * rng.choice([1, 1, 12])
    alignment = rng.choice([[1, 1, 1], [8, 8, 8], [1, 4, 16], [3, 8, 1], [2, 5, 7]])
    alignment = rng.choice(alignment, count)
    pins = {
        int(i): int(alignment[i] * rng.integers(0, 9)) for i in rng.integers(0, count, seed % 3)
    }
    apart = [pins.get(i, 10**6 * (i + 1)) for i in range(count)]
    pins = {} if collisions(ob.Problem(lower, upper, size), apart) else pins
    return ob.Problem(lower, upper, size, alignment=alignment, fixed=pins)
