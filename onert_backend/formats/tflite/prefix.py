"""Changing a flatbuffer by putting new tables in front of it.

Repacking would lose the alignment of the weights, whatever is appended, and any field that the
bindings do not know. So the first file stays whole, as the *body*, behind a *prefix* that has the
new root and points into it. A prefix states its length, and the next write replaces it.
"""

import struct
from functools import cache
from typing import Any, NamedTuple

import flatbuffers

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite.schema import Vectors, schema_of

_MAX_BYTES = 2**31 - 2**24  # A flatbuffer ends at 2 GiB, and the prefix needs room.
_BODY_ALIGNMENT = 64  # The body moves by a multiple of this.
_BUFFER_ALIGNMENT = 16  # The schema asks for it, and the bindings forget it.

# After the root's offset and the identifier: a mark with the layout's version, and the length.
_MARK = b"prefix:1"
_HEAD = struct.Struct("<8x8sI")

# The slots of the two fields that count from the start of the file.
_BUFFER_OFFSET, _LARGE_OPTIONS_OFFSET = 1, 9


class InBody(NamedTuple):
    """Stands in for one of the schema's objects, where the body already has its table."""

    from_end: int

    def Pack(self, _builder: Any) -> int:
        """Return the table's offset, as a builder counts it."""
        return self.from_end


class NewBuffer(NamedTuple):
    """Stands in for the schema's BufferT, and aligns its bytes."""

    content: bytes

    def Pack(self, builder: Any) -> int:
        """Add the table, and return its offset."""
        schema = schema_of("tflite")
        builder.Prep(_BUFFER_ALIGNMENT, len(self.content))
        data = builder.CreateByteVector(self.content)
        schema.BufferStart(builder)
        schema.BufferAddData(builder, data)
        return schema.BufferEnd(builder)


class PrefixedFile:
    """The bytes of a TFLite model, as a body and the prefix of an earlier write, if any.

    Args:
        nests: Keep an earlier prefix, as a part of the body.
    """

    def __init__(self, data: bytes | bytearray, *, nests: bool = False) -> None:
        if len(data) > _MAX_BYTES:
            raise InvalidInputError("A model of 2 GiB or more cannot be rewritten.")
        self._data, self._schema = data, schema_of("tflite")
        self.model = self._schema.Model.GetRootAs(data, 0)
        mark, length = _HEAD.unpack_from(data)
        self._start = length if mark == _MARK and not nests else 0
        if self._start % _BODY_ALIGNMENT or self._start >= len(data):
            raise InvalidInputError("The file is corrupted: its first bytes are damaged.")
        self._end = len(data) + -len(data) % _BODY_ALIGNMENT

    def in_body(self, table: Any) -> bool:
        """Return whether a table will still be there after the write."""
        return table._tab.Pos >= self._start

    def kept(self, table: Any) -> Any:
        """Return an object that packs to this table, or None for none."""
        if table is None:
            return None
        return self.at(table._tab.Pos) if self.in_body(table) else self.editable(table)

    def at(self, position: int) -> InBody:
        """Return the stand-in for the table at a position in the body."""
        if not self._start <= position < len(self._data):
            raise InvalidInputError("The file is corrupted: it points outside itself.")
        return InBody(self._end - position)

    def editable(self, table: Any) -> Any:
        """Return the schema's object with all that is in a table."""
        self.require_known(table)
        return getattr(self._schema, f"{type(table).__name__}T").InitFromObj(table)

    def require_known(self, table: Any) -> None:
        """Refuse a table that must be written anew, and has fields that we could not copy."""
        name, position = type(table).__name__, table._tab.Pos
        vtable = position - struct.unpack_from("<i", self._data, position)[0]
        slots = (struct.unpack_from("<H", self._data, vtable)[0] - 4) // 2
        if any(field_position(table, slot) for slot in range(_known_slots(name), slots)):
            raise InvalidInputError(
                f"The model's schema is newer than ours: its {name} has a field that would be "
                "lost. Upgrade ai-edge-litert."
            )

    def with_root(self, model: Any) -> bytes:
        """Return the body behind a prefix that holds this ModelT."""
        room = self._end - self._start
        builder = flatbuffers.Builder(room + 4096)
        builder.Prep(_BODY_ALIGNMENT, room)
        builder.head -= room  # A builder works backwards, so this blank space is the body's.
        root = model.Pack(builder)
        builder.Prep(_BODY_ALIGNMENT, _HEAD.size)
        length = builder.Offset() + _HEAD.size - room
        for byte in reversed(_HEAD.pack(_MARK, length)[8:]):
            builder.PrependUint8(byte)
        builder.Finish(root, bytes(self._data[4:8]))
        written = builder.Output()
        written[length:] = memoryview(self._data)[self._start :]
        self._shift_file_offsets(written, length - self._start)
        return bytes(written)

    def _shift_file_offsets(self, written: bytearray, shift: int) -> None:
        model, vectors = self._schema.Model.GetRootAs(written, 0), Vectors(len(written))
        fields = {
            field_position(buffer, _BUFFER_OFFSET) for buffer in vectors.items(model, "Buffers")
        }
        for subgraph in vectors.items(model, "Subgraphs"):
            operators = vectors.items(subgraph, "Operators")
            fields.update(field_position(operator, _LARGE_OPTIONS_OFFSET) for operator in operators)
        for position in fields - {0}:
            if (start := struct.unpack_from("<Q", written, position)[0]) > 1:
                struct.pack_into("<Q", written, position, start + shift)


def field_position(table: Any, slot: int) -> int:
    """Return where a table's field lies in the file, or 0 if it is absent."""
    offset = table._tab.Offset(4 + 2 * slot)
    return table._tab.Pos + offset if offset else 0


@cache
def _known_slots(table_name: str) -> int:
    builder = flatbuffers.Builder(0)
    getattr(schema_of("tflite"), f"{table_name}Start")(builder)
    return len(builder.current_vtable)
