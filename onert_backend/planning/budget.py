"""What a planner is asked for, beside its problem."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

from onert_backend._values import Integers, whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.planning.problem import Problem


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far a search has come.

    Attributes:
        size: That of the best plan so far.
        floor: No plan can be smaller than this.
        used: The share of the budget that is spent, from 0 to 1.
    """

    size: int
    floor: int
    used: float


@dataclass(frozen=True, kw_only=True)
class Budget:
    """When a planner may stop.

    Attributes:
        capacity: Any plan of at most this many bytes will do. None asks for the smallest.
        time_limit: The seconds that planning may take. None leaves it to the planner.
        progress: Called often during long work. If it returns True, planning stops.
    """

    capacity: int | None = None
    time_limit: float | None = None
    progress: Callable[[Progress], bool | None] | None = None

    def __post_init__(self) -> None:
        if self.capacity is not None:
            object.__setattr__(self, "capacity", whole_number(self.capacity, "The capacity"))
        limit = self.time_limit
        if limit is not None and not (isinstance(limit, Real) and 0 <= limit < math.inf):
            raise InvalidInputError(f"The time limit must be 0 or more seconds, not {limit!r}.")


class Deadline:
    """One time limit, counted from now, and one `progress` callback, for all the parts of a job.

    Once the callback has asked one part to stop, there is no time left for the others.
    """

    def __init__(
        self,
        time_limit: float | None = None,
        progress: Callable[[Progress], bool | None] | None = None,
    ) -> None:
        self._limit = Budget(time_limit=time_limit).time_limit
        self._progress = progress
        self._started = time.perf_counter()

    @property
    def elapsed(self) -> float:
        """The seconds since the job began."""
        return time.perf_counter() - self._started

    def left(self) -> float | None:
        """Return the seconds that are left, if there is a limit."""
        return None if self._limit is None else max(0, self._limit - self.elapsed)

    def budget(self, capacity: int | None = None) -> Budget:
        """Return the budget for the next plan."""
        progress = self._is_stopped if self._progress else None
        return Budget(capacity=capacity, time_limit=self.left(), progress=progress)

    def is_over(self, progress: Progress) -> bool:
        """Report progress, and return whether to finish with the best so far."""
        return self._is_stopped(progress) or self.left() == 0

    def _is_stopped(self, progress: Progress) -> bool:
        is_stopped = bool(self._progress and self._progress(progress))
        if is_stopped:
            self._limit = 0
        return is_stopped


Planner: TypeAlias = Callable[[Problem, Budget], Integers]
