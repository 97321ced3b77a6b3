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
        time_limit: The seconds that a search may take. None leaves it to the planner.
        progress: Called often during a search. If it returns True, the search stops.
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
    """One time limit for several plans, counted from now."""

    def __init__(self, time_limit: float | None) -> None:
        self._limit = Budget(time_limit=time_limit).time_limit
        self._started = time.perf_counter()

    def left(self) -> float | None:
        """Return the time limit for the next plan."""
        return self._limit and max(0, self._limit - (time.perf_counter() - self._started))


Planner: TypeAlias = Callable[[Problem, Budget], Integers]
