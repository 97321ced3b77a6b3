"""Visiting every table of a TFLite file, to find where it ends and what the bindings would lose."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import flatbuffers
from flatbuffers.number_types import SOffsetTFlags, UOffsetTFlags, VOffsetTFlags
from flatbuffers.table import Table

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite.options import fields_of
from onert_backend.formats.tflite.schema import Vectors, refusing_damage, schema_of

# The unions that are not named after their fields.
_UNIONS = {
    "Details": "QuantizationDetails",
    "ArraySegments": "SparseIndexVector",
    "ArrayIndices": "SparseIndexVector",
}


class Contents(NamedTuple):
    """What a whole model holds.

    Attributes:
        end: One past the last byte of its tables, vectors and strings.
        newer: The name of a table with a field that the bindings do not know, if there is one.
    """

    end: int
    newer: str | None


def survey(data: bytes) -> Contents:
    """Visit a model, or raise InvalidInputError if a part of it is missing."""
    end = 0
    newer = None
    seen = set()
    vectors = Vectors(len(data))
    with refusing_damage("tflite"):
        waiting = [schema_of("tflite").Model.GetRootAs(data, 0)]
        while waiting:
            owner = waiting.pop()
            if owner._tab.Pos in seen:
                continue
            seen.add(owner._tab.Pos)
            owner._tab = table = _MeasuredTable(owner._tab)
            children = list(_children(owner, vectors))
            if None in children or table.has_fields_past(_known_slots(type(owner).__name__)):
                newer = type(owner).__name__
            waiting += filter(None, children)
            end = max(end, table.end)
    if end > len(data):
        raise InvalidInputError("The tflite file is truncated: its tables end past its end.")
    return Contents(end, newer)


class _MeasuredTable(Table):  # type: ignore[misc]
    """A table that notes the last byte of itself, and of each string and vector read from it."""

    def __init__(self, table: Table) -> None:
        super().__init__(table.Bytes, table.Pos)
        vtable = self.Pos - self.Get(SOffsetTFlags, self.Pos)
        self._vtable_size = self.Get(VOffsetTFlags, vtable)
        table_size = self.Get(VOffsetTFlags, vtable + 2)
        self.end = max(self.Pos + table_size, vtable + self._vtable_size)

    def has_fields_past(self, slots: int) -> bool:
        return any(map(self.Offset, range(4 + 2 * slots, self._vtable_size, 2)))

    def String(self, position: int) -> bytes:
        start = self.Indirect(position)
        self.end = max(self.end, start + 4 + self.Get(UOffsetTFlags, start) + len(b"\0"))
        return super().String(position)

    def VectorLen(self, offset: int) -> int:
        self.end = max(self.end, self.Vector(offset))
        return super().VectorLen(offset)

    def GetVectorAsNumpy(self, flags: Any, offset: int) -> Any:
        values = super().GetVectorAsNumpy(flags, offset)
        self.end = max(self.end, self.Vector(offset) + values.nbytes)
        return values


def _children(owner: Any, vectors: Vectors) -> Iterator[Any]:
    """Read every field, and yield the tables among them. One of an unknown type is None."""
    for field in fields_of(owner.__class__):
        if hasattr(owner, f"{field.accessor}AsNumpy"):
            getattr(owner, f"{field.accessor}AsNumpy")()
        elif field.is_vector:
            yield from vectors.items(owner, field.accessor)
        elif isinstance(value := getattr(owner, field.accessor)(), Table):
            kind = getattr(owner, f"{field.accessor}Type")()
            if kind:
                union = _UNIONS.get(field.accessor, field.accessor)
                yield schema_of("tflite").member(union, kind, value)
        elif hasattr(value, "_tab"):
            yield value


@cache
def _known_slots(table_name: str) -> int:
    builder = flatbuffers.Builder(0)
    getattr(schema_of("tflite"), f"{table_name}Start")(builder)
    return len(builder.current_vtable)
