"""A problem as the planners see it, with time compressed into sections.

Only the maximal sets of buffers that are live together matter, and each is one section. Two
buffers conflict exactly if they share a section, so no planner needs the conflicting pairs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onert_backend._values import Int64Array
from onert_backend.planning.problem import Problem

FREE = -1


class Buffers(NamedTuple):
    """Buffers that take room. Each lives over the sections `[start, end)`."""

    start: Int64Array
    end: Int64Array
    size: Int64Array
    alignment: Int64Array
    pin: Int64Array  # the pinned offset, or FREE
    sections: int

    def take(self, chosen: Int64Array) -> "Buffers":
        """Return some of the buffers, over the same sections."""
        columns = (self.start, self.end, self.size, self.alignment, self.pin)
        start, end, size, alignment, pin = (column[chosen] for column in columns)
        return Buffers(start, end, size, alignment, pin, self.sections)

    def compressed(self) -> "Buffers":
        """Return the same buffers over the fewest sections.

        A new section opens at the first birth after a death.
        """
        births = np.argsort(self.start, kind="stable")
        deaths = np.argsort(self.end, kind="stable")
        birth_times, death_times = self.start[births], self.end[deaths]
        dead_at_birth = np.searchsorted(death_times, birth_times, side="right")
        opens = np.diff(dead_at_birth, prepend=-1) > 0
        start, end = np.empty_like(self.start), np.empty_like(self.end)
        start[births] = np.cumsum(opens) - 1
        end[deaths] = np.searchsorted(birth_times[opens], death_times)
        return self._replace(start=start, end=end, sections=int(opens.sum()))

    def load(self, weight: Int64Array) -> Int64Array:
        """Return, for each section, the total weight of the buffers live in it."""
        change = np.zeros(self.sections + 1, np.int64)
        np.add.at(change, self.start, weight)
        np.subtract.at(change, self.end, weight)
        return np.cumsum(change[:-1])

    def has_pins(self) -> bool:
        """Return whether any buffer is pinned."""
        return bool((self.pin != FREE).any())

    def parts(self) -> Int64Array:
        """Number the independent parts, which share no section, and return each buffer's."""
        born = np.bincount(self.start, minlength=self.sections)
        live = self.load(np.ones_like(self.size))
        opens_part = live == born  # Nothing lives on from the section before.
        return (np.cumsum(opens_part) - 1)[self.start]

    def height(self, offsets: Int64Array) -> int:
        """Return the size of the arena that these offsets need."""
        return int((offsets + self.size).max(initial=0))

    def stacked_height(self) -> int:
        """Return a size that is enough with no reuse at all."""
        return int(self.pin.max(initial=0) + (self.size + self.alignment - 1).sum())

    def peak(self) -> int:
        """Return the most bytes that are live at one time."""
        return int(self.load(self.size).max(initial=0))

    def floor(self) -> int:
        """Return a size that no plan can go below: the peak, raised by alignment and pins."""
        if not self.sections:
            return 0
        # Where every offset is a multiple of `unit`, all but the top buffer keep their padding.
        unit = np.gcd.reduce(self.alignment)
        padding = -self.size % unit
        load = self.load(self.size + padding)
        fullest = load.argmax()
        in_fullest = (self.start <= fullest) & (fullest < self.end)
        padded = load[fullest] - padding[in_fullest].max()
        pinned = np.max(self.pin + self.size, where=self.pin != FREE, initial=0)
        return max(int(padded), int(pinned), self.peak())


class ProblemTimeline(NamedTuple):
    """The buffers of a problem that take room, and the way back to the whole of it."""

    buffers: Buffers
    positions: Int64Array  # where each of them is in the problem
    pins: Int64Array  # for the whole problem
    lifetimes: NDArray[np.float64]  # how long each of `buffers` lives, in the problem's own time

    def expand(self, offsets: Int64Array) -> Int64Array:
        """Return offsets for the whole problem. An empty buffer sits on its pin, or at 0."""
        whole = np.maximum(self.pins, 0)
        whole[self.positions] = offsets
        return whole

    def floor(self) -> int:
        """Return a size that no plan for the whole problem can go below."""
        return max(self.buffers.floor(), int(self.pins.max(initial=0)))


def timeline_of(problem: Problem) -> ProblemTimeline:
    """Compress a problem. The buffers come in claim order: by birth, then by position."""
    pins = np.full(len(problem), FREE, np.int64)
    pins[list(problem.fixed)] = list(problem.fixed.values())
    solid = np.flatnonzero(problem.size)
    positions = solid[np.argsort(problem.lower[solid], kind="stable")]
    in_time = Buffers(problem.lower, problem.upper, problem.size, problem.alignment, pins, 0)
    lifetimes = problem.upper[positions].astype(np.float64) - problem.lower[positions]
    return ProblemTimeline(in_time.take(positions).compressed(), positions, pins, lifetimes)
