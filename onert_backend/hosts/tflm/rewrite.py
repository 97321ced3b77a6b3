"""Writing an offline plan into a model, and leaving all else in the file as it is.

Repacking would lose the alignment of the weights, and any field that the bindings do not know. So
the old bytes stay whole, behind a new root table that points into them.
"""

import struct
from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite import schema_of

PLAN_NAME = b"OfflineMemoryAllocation"

_PLAN_VERSION = 1
_ALIGNMENT = 64  # The old bytes move by a multiple of this.

# The slots of the schema's tables. In the root, all but the version hold offsets.
_VERSION, _BUFFERS, _METADATA, _ROOT_SLOTS = 0, 4, 6, 10
_OPERATORS, _BUFFER_OFFSET, _LARGE_OPTIONS_OFFSET = 3, 1, 9


class ModelFile:
    """The bytes of a TFLite model that the reader has accepted."""

    def __init__(self, data: bytes) -> None:
        self._data, self._schema = data, schema_of("tflite")
        self._model = self._schema.Model.GetRootAs(data, 0)
        self._metadata = _tables(self._model, "Metadata")
        self.metadata_names = [entry.Name() for entry in self._metadata]
        self.tensor_count = sum(sub.TensorsLength() for sub in _tables(self._model, "Subgraphs"))

    def offline_plan(self) -> list[int] | None:
        """Return the offsets that the model already has. With several plans, the last counts."""
        for entry in reversed(self._metadata):
            if entry.Name() == PLAN_NAME and entry.Buffer() < self._model.BuffersLength():
                buffer = self._model.Buffers(entry.Buffer())
                raw = buffer.DataAsNumpy().tobytes() if buffer.DataLength() else b""
                return np.frombuffer(raw, "<i4", len(raw) // 4)[3:].tolist()
        return None

    def with_plan(self, order: Sequence[int], offsets: Sequence[int]) -> bytes:
        """Return the model with its main operators in this order, and with just this plan."""
        if max(offsets, default=0) >= 2**31 or len(self._data) >= 2**31 - 2**24:
            raise InvalidInputError("TFLite Micro takes neither a model nor an arena of 2 GiB.")
        root = self._root_fields()
        header = self._header(root, offsets)
        body = bytearray(self._data)
        self._reorder(body, order)
        self._shift_outside_data(body, len(header))
        return header + body

    def _root_fields(self) -> dict[int, int]:
        """Return where each field of the old root points."""
        table = self._model._tab
        vtable = table.Pos - struct.unpack_from("<i", self._data, table.Pos)[0]
        slots = (struct.unpack_from("<H", self._data, vtable)[0] - 4) // 2
        present = [slot for slot in range(1, slots) if _field(table, slot)]
        if max(present, default=0) >= _ROOT_SLOTS:
            raise InvalidInputError("The model's schema is newer than ours. Upgrade onert-backend.")
        return {slot: table.Indirect(_field(table, slot)) for slot in present}

    def _header(self, root: dict[int, int], offsets: Sequence[int]) -> bytes:
        """Build the new root in front of blank space where the old bytes will go."""
        builder, model = flatbuffers.Builder(len(self._data) + 4096), self._model
        end = len(self._data) + -len(self._data) % _ALIGNMENT
        builder.Prep(_ALIGNMENT, end)
        builder.head -= end

        def old(position: int) -> int:
            """Convert a position in the old file to the builder's count from the end."""
            if position >= len(self._data):
                raise InvalidInputError("The file is corrupted: it points outside itself.")
            return end - position

        plan = np.array([_PLAN_VERSION, model.SubgraphsLength(), len(offsets), *offsets], "<i4")
        builder.Prep(16, plan.nbytes)
        plan_bytes = builder.CreateByteVector(plan.tobytes())
        builder.StartObject(1)
        builder.PrependUOffsetTRelativeSlot(0, plan_bytes, 0)
        plan_buffer = builder.EndObject()
        buffers = [old(buffer._tab.Pos) for buffer in _tables(model, "Buffers")]
        if not buffers:  # Buffer 0 is always the empty one.
            builder.StartObject(0)
            buffers.append(builder.EndObject())

        name = builder.CreateString(PLAN_NAME)
        builder.StartObject(2)
        builder.PrependUOffsetTRelativeSlot(0, name, 0)
        builder.PrependUint32Slot(1, len(buffers), 0)
        entries = [old(entry._tab.Pos) for entry in self._metadata if entry.Name() != PLAN_NAME]
        entries.append(builder.EndObject())

        fields = {slot: old(position) for slot, position in root.items()}
        fields[_BUFFERS] = _vector(builder, [*buffers, plan_buffer])
        fields[_METADATA] = _vector(builder, entries)
        builder.StartObject(_ROOT_SLOTS)
        builder.PrependUint32Slot(_VERSION, model.Version(), 0)
        for slot, offset in fields.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        builder.Finish(builder.EndObject(), b"TFL3")
        return bytes(builder.Output()[:-end])

    def _reorder(self, body: bytearray, order: Sequence[int]) -> None:
        main = self._model.Subgraphs(0)
        for place, position in enumerate(order):
            element = main._tab.Vector(main._tab.Offset(4 + 2 * _OPERATORS)) + 4 * place
            struct.pack_into("<I", body, element, main.Operators(position)._tab.Pos - element)

    def _shift_outside_data(self, body: bytearray, shift: int) -> None:
        """Correct the fields that count from the start of the file."""
        operators = (
            op for sub in _tables(self._model, "Subgraphs") for op in _tables(sub, "Operators")
        )
        fields = {_field(buffer._tab, _BUFFER_OFFSET) for buffer in _tables(self._model, "Buffers")}
        fields |= {_field(operator._tab, _LARGE_OPTIONS_OFFSET) for operator in operators}
        for position in fields - {0}:
            if (start := struct.unpack_from("<Q", body, position)[0]) > 1:
                struct.pack_into("<Q", body, position, start + shift)


def _tables(owner: Any, field: str) -> list[Any]:
    return list(map(getattr(owner, field), range(getattr(owner, f"{field}Length")())))


def _field(table: Any, slot: int) -> int:
    """Return where a table's field lies in the file, or 0 if it is absent."""
    offset = table.Offset(4 + 2 * slot)
    return table.Pos + offset if offset else 0


def _vector(builder: Any, tables: list[int]) -> int:
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    return builder.EndVector()
