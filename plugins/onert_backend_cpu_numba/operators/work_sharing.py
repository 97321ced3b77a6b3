"""How many threads a layer is worth, and the part of it that each takes."""

import itertools
from collections.abc import Callable
from typing import Any

from onert_backend_cpu_numba.threads import in_parallel

# A thread is woken for no less than this, which takes it about 50 microseconds.
_LEAST_VALUES = 100_000
MULTIPLICATIONS_PER_VALUE = 24  # those that BLAS makes in the time that a loop passes one value


def even_ranges(count: int, parts: int, *, grain: int = 1) -> list[range]:
    """Cut `range(count)` into at most so many parts of nearly one length, in whole grains."""
    grains = -(-count // grain)
    parts = min(parts, grains)
    cuts = (min(grains * part // parts * grain, count) for part in range(parts + 1))
    return [range(start, stop) for start, stop in itertools.pairwise(cuts)]


def shares_of(count: int, values: int, threads: int, *, grain: int = 1) -> list[range]:
    """Return each thread's range of `count` items, which have so many values in all."""
    return even_ranges(count, min(threads, max(values // _LEAST_VALUES, 1)), grain=grain)


def over_ranges(shares: list[range], kernel: Callable[..., object], *arguments: Any) -> None:
    """Call a kernel whose last two arguments are a start and a stop, on a thread for each range."""
    in_parallel(lambda k: kernel(*arguments, shares[k].start, shares[k].stop), len(shares))
