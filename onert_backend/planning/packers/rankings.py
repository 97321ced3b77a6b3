"""Which buffers deserve the low addresses. Each ranking gives a score, and high scores go first.

Scores use only operations that IEEE 754 rounds exactly, so they are the same on every machine.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from onert_backend._values import Int64Array
from onert_backend.planning.sections import Buffers

Scores: TypeAlias = NDArray[np.float64] | Int64Array
Ranking: TypeAlias = Callable[[Buffers, NDArray[np.float64]], Scores]


def best_first(scores: Scores) -> Int64Array:
    """Order buffers by falling score, and ties by position."""
    return np.argsort(-scores, kind="stable")


def by_size(buffers: Buffers, lifetimes: NDArray[np.float64]) -> Scores:
    """The largest first."""
    return buffers.size


def by_lifetime(buffers: Buffers, lifetimes: NDArray[np.float64]) -> Scores:
    """The longest-lived first."""
    return lifetimes


def by_area(buffers: Buffers, lifetimes: NDArray[np.float64]) -> Scores:
    """Size times lifetime."""
    return buffers.size * lifetimes


def by_size_and_sections(buffers: Buffers, lifetimes: NDArray[np.float64]) -> Scores:
    """Area in compressed time."""
    return buffers.size.astype(np.float64) * (buffers.end - buffers.start)


def by_birth(buffers: Buffers, lifetimes: NDArray[np.float64]) -> Scores:
    """The earliest first, and of those the last to die, as on a stack."""
    return buffers.end - buffers.start * (buffers.sections + 1)


def by_claim(buffers: Buffers, lifetimes: NDArray[np.float64]) -> Scores:
    """All alike, which leaves them in the order of their claims."""
    return np.zeros_like(buffers.size)


def by_size_and_alignment(buffers: Buffers, lifetimes: NDArray[np.float64]) -> Scores:
    """The hardest to fit into a gap first, so that the others can fill their padding."""
    return buffers.size + buffers.alignment


def by_conflicts(buffers: Buffers, lifetimes: NDArray[np.float64]) -> Scores:
    """The number of other buffers that live at the same time."""
    born_by = np.cumsum(np.bincount(buffers.start, minlength=buffers.sections))
    dead_by = np.cumsum(np.bincount(buffers.end))
    # It meets all that are born by its last section, less itself and those dead by its first.
    return born_by[buffers.end - 1] - dead_by[buffers.start] - 1


def by_size_and_conflicts(buffers: Buffers, lifetimes: NDArray[np.float64]) -> Scores:
    """Size times conflicts."""
    return buffers.size.astype(np.float64) * by_conflicts(buffers, lifetimes)


def by_pressure(buffers: Buffers, lifetimes: NDArray[np.float64]) -> Scores:
    """Time spent in the fullest sections, where there is no room to waste."""
    return _exposure(buffers, squarings=3)


def by_size_and_pressure(buffers: Buffers, lifetimes: NDArray[np.float64]) -> Scores:
    """Area within the very fullest sections."""
    return buffers.size * _exposure(buffers, squarings=4)


def _exposure(buffers: Buffers, squarings: int) -> NDArray[np.float64]:
    """Sum a power of each section's fullness over each lifetime."""
    load = buffers.load(buffers.size)
    weight = load / load.max()
    for _ in range(squarings):
        weight *= weight
    total = np.concatenate(([0.0], np.cumsum(weight)))
    return total[buffers.end] - total[buffers.start]


def fractions(bits: np.random.PCG64, count: int) -> NDArray[np.float64]:
    """Return random numbers from 0 to 1 that are the same in every release of NumPy."""
    # Unlike a Generator's methods, the raw bits of PCG64 are promised never to change.
    return bits.random_raw(count) / 2**64


def perturbed(ranking: Ranking, seed: int) -> Ranking:
    """Return a ranking whose scores are each scaled by a fixed, random-looking factor."""

    def perturbed_ranking(buffers: Buffers, lifetimes: NDArray[np.float64]) -> Scores:
        return ranking(buffers, lifetimes) * fractions(np.random.PCG64(seed), len(lifetimes))

    return perturbed_ranking
