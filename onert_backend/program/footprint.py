"""The memory that values share through their aliases, and when each part of it is needed."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from onert_backend.program.program import Program, Use, Value


class Piece(NamedTuple):
    """The bytes `[start, end)`, which are needed from the time `first` to `last`, both included."""

    start: int
    end: int
    first: int
    last: int


@dataclass(eq=False)
class Footprint:
    """A value, and all that lie inside it.

    Attributes:
        members: Where each starts. The first is the owner, which holds all the others.
        uses: Those of all the members, counted from the start of the owner.
    """

    members: dict[Value, int] = field(default_factory=dict)
    uses: list[Use] = field(default_factory=list)

    @property
    def owner(self) -> Value:
        return next(iter(self.members))

    @property
    def first(self) -> int:
        return self.uses[0].time

    @property
    def last(self) -> int:
        return max(use.time for use in self.uses)

    @property
    def is_whole(self) -> bool:
        """Whether every use is of all its bytes."""
        size = self.owner.size
        return all(use.end - use.start == size for use in self.uses)

    def add(self, value: Value, start: int, uses: Iterable[Use]) -> None:
        self.members[value] = start
        self.uses += (Use(use.time, start + use.start, start + use.end) for use in uses)


def footprints_of(program: Program) -> dict[Value, Footprint]:
    """Return each value's footprint, in order of birth."""
    aliases = {alias.value: alias for alias in program.aliases}
    footprints: dict[Value, Footprint] = {}
    for value, uses in program.uses.items():
        if alias := aliases.get(value):
            footprints[value] = footprint = footprints[alias.base]
            footprint.add(value, footprint.members[alias.base] + alias.start, uses)
        else:
            footprints[value] = footprint = Footprint()
            footprint.add(value, 0, uses)
    return footprints


def pieces_of(uses: list[Use], alignment: int) -> list[Piece]:
    """Cut a footprint wherever its bytes have different lifetimes. The cuts are aligned."""
    spans = [
        Use(time, start - start % alignment, padded(end, alignment)) for time, start, end in uses
    ]
    cuts = sorted({edge for span in spans for edge in (span.start, span.end)})
    pieces: list[Piece] = []
    for start, end in itertools.pairwise(cuts):
        times = [span.time for span in spans if span.start <= start < span.end]
        piece = Piece(start, end, min(times), max(times))
        if pieces and (pieces[-1].first, pieces[-1].last) == (piece.first, piece.last):
            piece = piece._replace(start=pieces.pop().start)
        pieces.append(piece)
    return pieces or [Piece(0, 0, spans[0].time, max(span.time for span in spans))]


def padded(size: int, alignment: int) -> int:
    """Round a size up."""
    return size + -size % alignment
