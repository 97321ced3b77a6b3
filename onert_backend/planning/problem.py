"""The input of planning: buffers with lifetimes and sizes."""

from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any

import numpy as np

from onert_backend._values import INT64_MAX, Int64Array, Integers, frozen_integers, whole_number
from onert_backend.errors import InvalidInputError

MAX_BUFFERS = 10_000_000

# Half of int64's range, so that no sum of an offset and a size can overflow in a kernel.
MAX_BYTES = 2**62

_COLUMNS = ("lower", "upper", "size", "alignment")


class InvalidBufferError(InvalidInputError):
    """One buffer is at fault. A file reader turns its position into a row."""

    position = 0


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Problem:
    """Buffers to place in one arena. Immutable.

    Args:
        lower: When each buffer is born. Times may be negative.
        upper: When each dies. A buffer lives over `[lower, upper)`.
        size: Bytes in each. 0 is legal.
        ids: Distinct names, kept as text. By default, the positions.
        alignment: What the offsets must be multiples of: one number, or one for each buffer.
        fixed: The offsets of pinned buffers, by position.
    """

    lower: Int64Array
    upper: Int64Array
    size: Int64Array
    alignment: Int64Array
    fixed: Mapping[int, int]
    _ids: tuple[str, ...] | None

    def __init__(
        self,
        lower: Integers,
        upper: Integers,
        size: Integers,
        *,
        ids: Iterable[object] | None = None,
        alignment: int | Integers = 1,
        fixed: Mapping[int, int] | None = None,
    ) -> None:
        for column in (lower, upper, size):
            if isinstance(column, Sized) and np.iterable(column):
                check_buffer_count(len(column))
        if not isinstance(fixed, Mapping | None):
            raise InvalidInputError("fixed must map the positions of buffers to their offsets.")
        pins = {
            whole_number(i, "A position in fixed"): whole_number(pin, "A pin", minimum=-INT64_MAX)
            for i, pin in (fixed or {}).items()
        }
        vars(self).update(
            lower=frozen_integers(lower, "lower"),
            upper=frozen_integers(upper, "upper"),
            size=frozen_integers(size, "size"),
            fixed=MappingProxyType(pins),
            _ids=None if ids is None else tuple(map(str, ids)),
        )
        vars(self).update(alignment=_alignments(alignment, len(self)))
        self._check_lengths()
        self._check_ids()
        self._check_buffers()
        self._check_pins()
        self._check_total()

    @cached_property
    def ids(self) -> tuple[str, ...]:
        """The name of each buffer."""
        return tuple(map(str, range(len(self)))) if self._ids is None else self._ids

    def __len__(self) -> int:
        return len(self.size)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and first_difference(self, other) is None

    def __hash__(self) -> int:
        return hash(self.size.tobytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Problem, **self._arguments()), ()

    def _arguments(self) -> dict[str, Any]:
        columns = {name: getattr(self, name) for name in _COLUMNS}
        return columns | {"ids": self._ids, "fixed": dict(self.fixed)}

    def __repr__(self) -> str:
        return f"<Problem of {len(self):,} buffers>"

    def _check_lengths(self) -> None:
        columns = {"lower": self.lower, "upper": self.upper, "alignment": self.alignment}
        for name, column in (*columns.items(), ("ids", self._ids)):
            if column is not None and len(column) != len(self):
                raise InvalidInputError(
                    f"{name} has {len(column)} entries and size has {len(self)}. "
                    "Give one of each for every buffer."
                )

    def _check_ids(self) -> None:
        seen: set[str] = set()
        for position, name in enumerate(self._ids or ()):
            if not name:
                raise self._fault(position, "has an empty id. Give every buffer a name.")
            if name in seen:
                raise self._fault(position, "has a duplicate id. Give every buffer its own.")
            seen.add(name)

    def _check_buffers(self) -> None:
        for i in np.flatnonzero(self.upper <= self.lower)[:1]:
            raise self._fault(
                i,
                f"ends at {self.upper[i]} and starts at {self.lower[i]}. Lifetimes are half-open; "
                'if yours are inclusive, add 1 to upper or, in a file, name the column "end".',
            )
        for i in np.flatnonzero(self.size < 0)[:1]:
            raise self._fault(i, f"has a negative size, {self.size[i]}.")
        for i in np.flatnonzero(self.alignment < 1)[:1]:
            raise self._fault(i, f"has alignment {self.alignment[i]}. Use 1 for no alignment.")

    def _check_pins(self) -> None:
        for i, offset in self.fixed.items():
            if i >= len(self):
                raise InvalidInputError(f"fixed pins position {i}, of only {len(self)} buffers.")
            if offset < 0:
                raise self._fault(i, f"is pinned at {offset}. An offset cannot be negative.")
            if offset % self.alignment[i]:
                raise self._fault(
                    i, f"is pinned at {offset}, which breaks its alignment of {self.alignment[i]}."
                )

    def _check_total(self) -> None:
        """Refuse a problem whose worst plan, with no reuse at all, would overflow."""
        columns = (self.size, self.alignment - 1)
        # Each half of a 64-bit number sums without overflow.
        total = sum((int((c >> 32).sum()) << 32) + int((c & 0xFFFFFFFF).sum()) for c in columns)
        if total + max(self.fixed.values(), default=0) > MAX_BYTES:
            raise InvalidInputError(
                "The sizes, with their alignment and pins, add up past 2**62 bytes, which would "
                "overflow 64-bit offsets. Check that the sizes are in bytes."
            )

    def _fault(self, position: int, complaint: str) -> InvalidBufferError:
        error = InvalidBufferError(f'buffer "{self.ids[position]}" {complaint}')
        error.position = int(position)
        return error


def _alignments(alignment: int | Integers, count: int) -> Int64Array:
    if np.iterable(alignment):
        return frozen_integers(alignment, "alignment")
    return np.broadcast_to(np.int64(whole_number(alignment, "alignment", minimum=1)), count)


def check_buffer_count(count: int) -> None:
    """Refuse more than MAX_BUFFERS."""
    if count > MAX_BUFFERS:
        raise InvalidInputError(
            f"There are more buffers than the limit of {MAX_BUFFERS:,}. Plan them in parts."
        )


def revised(problem: Problem, **changes: Any) -> Problem:
    """Return a problem with some of its constructor's arguments changed."""
    return Problem(**problem._arguments() | changes)


def subproblem(problem: Problem, positions: Int64Array) -> Problem:
    """Return the problem of some of the buffers, with their ids and pins."""
    chosen = positions.tolist()
    return Problem(
        problem.lower[positions],
        problem.upper[positions],
        problem.size[positions],
        ids=[problem.ids[position] for position in chosen],
        alignment=problem.alignment[positions],
        fixed={new: problem.fixed[old] for new, old in enumerate(chosen) if old in problem.fixed},
    )


def first_difference(ours: Problem, theirs: Problem) -> str | None:
    """Say how two problems differ, or return None if they are the same."""
    if len(ours) != len(theirs):
        return f"it has {len(ours):,} buffers, not {len(theirs):,}"
    for name in _COLUMNS:
        a, b = getattr(ours, name), getattr(theirs, name)
        for i in np.flatnonzero(a != b)[:1]:
            return f'buffer "{ours.ids[i]}" has {name} {a[i]}, not {b[i]}'
    if ours.fixed != theirs.fixed:
        return "it pins other offsets"
    return None if ours.ids == theirs.ids else "its buffers have other ids"
