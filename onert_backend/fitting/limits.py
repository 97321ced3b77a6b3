"""The memory that something must fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from onert_backend._values import size_in_bytes
from onert_backend.errors import InvalidInputError
from onert_backend.planning.plan import check_capacities

Size: TypeAlias = int | str


@dataclass(frozen=True, kw_only=True)
class Limits:
    """One capacity, several pools or neither, and the bytes to set aside in the first.

    A capacity is held against all the parts of a Fit, whoever asks.
    """

    capacity: int | None = None
    pools: tuple[int | None, ...] = ()
    reserve: int = 0

    @classmethod
    def of(
        cls, capacity: Size | None, reserve: Size = 0, pools: Sequence[Size | None] | None = None
    ) -> Self:
        """Check a caller's sizes, which may be text."""
        if pools is not None and capacity is not None:
            raise InvalidInputError("Give a capacity or pools, not both.")
        if pools is not None and (isinstance(pools, str) or not np.iterable(pools)):
            raise InvalidInputError(f"The pools are a list of sizes, not {pools!r}.")
        sizes = [] if pools is None else [size_or_none(size, "A capacity") for size in pools]
        return cls(
            capacity=size_or_none(capacity, "The capacity"),
            pools=() if pools is None else check_capacities(sizes),
            reserve=size_in_bytes(reserve, "The reserve"),
        )

    @property
    def is_set(self) -> bool:
        """Whether there is anything to fit."""
        return bool(self.pools) or self.capacity is not None

    def room(self, beside: int) -> int | None:
        """Return what all the memories together have left for the arena, if there is a limit."""
        rooms = self.rooms(beside) or [0]
        return None if None in rooms else sum(filter(None, rooms))

    def rooms(self, beside: int) -> list[int | None] | None:
        """Return what each memory has left for the arena, or None if the rest already overflows.

        The reserve comes out of the first memory, and the bytes that lie `beside` the arena, such
        as state, out of the first that holds them.
        """
        rooms = self._less_the_reserve()
        home = self.home_of(beside)
        if (room := rooms[home]) is not None:
            rooms[home] = room - beside
        return None if any(room < 0 for room in filter(None, rooms)) else rooms

    def home_of(self, beside: int) -> int:
        """Return the first memory that holds so many bytes, or else the last."""
        rooms = self._less_the_reserve()
        homes = (number for number, room in enumerate(rooms) if room is None or room >= beside)
        return next(homes, len(rooms) - 1)

    def _less_the_reserve(self) -> list[int | None]:
        first, *others = self.pools or [self.capacity]
        return [None if first is None else first - self.reserve, *others]


def size_or_none(size: Size | None, name: str) -> int | None:
    """Return the bytes of a size that may be absent."""
    return None if size is None else size_in_bytes(size, name)
