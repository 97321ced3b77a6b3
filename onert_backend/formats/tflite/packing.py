"""Stand-ins for the schema's objects, where the generated ones would pack the wrong thing."""

from typing import Any, NamedTuple

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite.schema import schema_of

_MAX_BYTES = 2**31 - 2**24  # A flatbuffer ends at 2 GiB, and its tables need room.
_BUFFER_ALIGNMENT = 16  # The schema asks for it, and the bindings forget it.


class AlignedBuffer(NamedTuple):
    """Stands in for a BufferT."""

    content: bytes | memoryview

    def Pack(self, builder: Any) -> int:
        """Add the table, and return its offset."""
        schema = schema_of("tflite")
        data = 0
        if self.content:
            builder.Prep(_BUFFER_ALIGNMENT, len(self.content))
            data = builder.CreateByteVector(bytearray(self.content))  # It would copy bytes again.
        schema.BufferStart(builder)
        schema.BufferAddData(builder, data)
        return schema.BufferEnd(builder)


class Shared:
    """Stands in for an object that many tables point at, so that it is stored once."""

    def __init__(self, shared: Any) -> None:
        self._shared = shared
        self._offset: int | None = None

    def Pack(self, builder: Any) -> int:
        """Add the table if this is its first use, and return its offset."""
        if self._offset is None:
            self._offset = self._shared.Pack(builder)
        return self._offset


def check_size(size: int) -> None:
    """Refuse a model of so many bytes, if one flatbuffer cannot hold it."""
    if size > _MAX_BYTES:
        raise InvalidInputError("A model of 2 GiB or more cannot be rewritten.")
