"""Adding buffers to a circle file, whose bindings have no objects to pack.

circle grew out of TFLite's schema, and kept the slots of all that is touched here.
"""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite.prefix import InBody, NewBuffer, PrefixedFile, field_position
from onert_backend.ir.graph import Graph

_MODEL_SLOTS = 8  # The first is the version, and each other points to a vector or a string.
_MODEL_BUFFERS = 4
_TENSOR_BUFFER = 2


class _Root(NamedTuple):
    """Stands in for a ModelT: the old fields, by slot, and a new list of buffers."""

    version: int
    fields: dict[int, InBody]
    buffers: list[InBody | NewBuffer]

    def Pack(self, builder: Any) -> int:
        """Add the table, and return its offset."""
        tables = [buffer.Pack(builder) for buffer in self.buffers]
        builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            builder.PrependUOffsetTRelative(table)
        offsets = {slot: field.from_end for slot, field in self.fields.items()}
        offsets[_MODEL_BUFFERS] = builder.EndVector()
        builder.StartObject(_MODEL_SLOTS)
        builder.PrependUint32Slot(0, self.version, 0)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        return builder.EndObject()


def with_new_buffers(original: bytes, source: Graph, weights: Mapping[int, bytes]) -> bytes:
    """Return a circle file in which some constants of its graph have buffers of their own."""
    data = bytearray(original)
    file = PrefixedFile(data, nests=True)
    model = file.model
    buffers: list[InBody | NewBuffer] = [
        file.kept(model.Buffers(index)) for index in range(model.BuffersLength())
    ]
    for index, content in weights.items():
        operand = source.operands[index]
        if operand.origin is None or operand.content is None:
            raise InvalidInputError(
                f'This circle model computes "{operand.name}" from other constants, and has no '
                "place to store it. Save a checkpoint, or export it with its constants folded."
            )
        tensor = model.Subgraphs(operand.origin.subgraph).Tensors(operand.origin.position)
        struct.pack_into("<I", data, field_position(tensor, _TENSOR_BUFFER), len(buffers))
        buffers.append(NewBuffer(content))
    fields = {
        slot: file.at(model._tab.Indirect(position))
        for slot in range(1, _MODEL_SLOTS)
        if (position := field_position(model, slot))
    }
    return file.with_root(_Root(model.Version(), fields, buffers))
