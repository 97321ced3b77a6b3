"""Adding buffers to a circle file, whose bindings have no objects to pack.

So the old file stays whole, behind a new root that points into it. circle grew out of TFLite's
schema, and kept the slots of all that is touched here.
"""

import struct
from collections.abc import Mapping
from typing import Any

import flatbuffers
import numpy as np

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite.packing import AlignedBuffer, check_size
from onert_backend.formats.tflite.schema import Vectors, schema_of
from onert_backend.ir.graph import Graph
from onert_backend.ir.operand import Resizing

_OLD_FILE_ALIGNMENT = 64  # It moves by a multiple of this.

_MODEL_SLOTS = 8  # The first is the version, and each other points to a vector or a string.
_MODEL_BUFFERS = 4
_TENSOR_BUFFER = 2
# The two fields that count from the start of the file.
_BUFFER_OFFSET = 1
_LARGE_OPTIONS_OFFSET = 9


def with_new_buffers(
    original: bytes, source: Graph, weights: Mapping[int, bytes], resized: Resizing
) -> bytes:
    """Return a circle file in which some constants of its graph have buffers of their own."""
    check_size(len(original) + sum(map(len, weights.values())))
    old = bytearray(original)
    model = schema_of("tflite").Model.GetRootAs(old, 0)
    for buffer, index in enumerate(weights, model.BuffersLength()):
        operand = source.operands[index]
        if operand.origin is None or operand.content is None:
            raise InvalidInputError(
                f'This circle model computes "{operand.name}" from other constants, and has no '
                "place to store it. Save a checkpoint, or export it with its constants folded."
            )
        tensor = model.Subgraphs(operand.origin.subgraph).Tensors(operand.origin.position)
        struct.pack_into("<I", old, _field_position(tensor, _TENSOR_BUFFER), buffer)
    _resize(schema_of("circle").Model.GetRootAs(old, 0).Subgraphs(0), resized)

    room = len(old) + -len(old) % _OLD_FILE_ALIGNMENT
    front = _front(model, room, [AlignedBuffer(content) for content in weights.values()])
    for position in _file_offsets(model, Vectors(len(old))):
        (start,) = struct.unpack_from("<Q", old, position)
        if start > 1:  # 1 is a placeholder.
            struct.pack_into("<Q", old, position, start + len(front))
    return front + old


def _resize(main: Any, resized: Resizing) -> None:
    """Change some shapes of the main subgraph where they lie, and the reshapes that state them."""
    schema = schema_of("circle")
    stated = [(index, main.Tensors(index).ShapeAsNumpy()) for index in resized]
    stated += [(index, main.Tensors(index).ShapeSignatureAsNumpy()) for index in resized]
    for operator in map(main.Operators, range(main.OperatorsLength())):
        is_reshape = operator.BuiltinOptionsType() == schema.number(
            "BuiltinOptions", "ReshapeOptions"
        )
        if is_reshape and operator.Outputs(0) in resized:
            options = schema.member(
                "BuiltinOptions", operator.BuiltinOptionsType(), operator.BuiltinOptions()
            )
            stated.append((operator.Outputs(0), options.NewShapeAsNumpy()))
    for index, shape in stated:
        for axis, size in resized[index].items() if np.ndim(shape) else ():  # An absent one is 0.
            shape[axis : axis + 1] = size


def _front(model: Any, room: int, new_buffers: list[AlignedBuffer]) -> bytes:
    """Return a new root with more buffers, to stand before an old file that takes `room` bytes."""
    builder = flatbuffers.Builder(room + 4096)
    builder.Prep(_OLD_FILE_ALIGNMENT, room)
    builder.head -= room  # A builder works backwards, and counts its offsets from the end.

    buffers = [room - model.Buffers(index)._tab.Pos for index in range(model.BuffersLength())]
    buffers += [buffer.Pack(builder) for buffer in new_buffers]
    builder.StartVector(4, len(buffers), 4)
    for buffer in reversed(buffers):
        builder.PrependUOffsetTRelative(buffer)
    fields = {
        slot: room - model._tab.Indirect(position)
        for slot in range(1, _MODEL_SLOTS)
        if (position := _field_position(model, slot))
    }
    fields[_MODEL_BUFFERS] = builder.EndVector()

    builder.StartObject(_MODEL_SLOTS)
    builder.PrependUint32Slot(0, model.Version(), 0)
    for slot, offset in fields.items():
        builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
    builder.Finish(builder.EndObject(), b"CIR0")
    return bytes(builder.Output()[:-room])


def _file_offsets(model: Any, vectors: Vectors) -> set[int]:
    """Return the positions of the fields that count from the start of the file."""
    buffers = vectors.items(model, "Buffers")
    positions = {_field_position(buffer, _BUFFER_OFFSET) for buffer in buffers}
    for subgraph in vectors.items(model, "Subgraphs"):
        operators = vectors.items(subgraph, "Operators")
        positions.update(_field_position(operator, _LARGE_OPTIONS_OFFSET) for operator in operators)
    return positions - {0}


def _field_position(table: Any, slot: int) -> int:
    """Return where a table's field lies in the file, or 0 if it is absent."""
    offset = table._tab.Offset(4 + 2 * slot)
    return table._tab.Pos + offset if offset else 0
