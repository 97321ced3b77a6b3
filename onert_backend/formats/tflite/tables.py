"""The schema's objects for a Graph's operands and operations.

Each starts as a copy of its original's, and so keeps whatever the file has and a Graph has not.
"""

import copy
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onert_backend.formats.tflite.options import UNIONS, build_options, options_name
from onert_backend.formats.tflite.packing import AlignedBuffer, Shared
from onert_backend.formats.tflite.schema import schema_of
from onert_backend.ir.graph import Graph, Operand, Operation, Role

_OPTIONS_FIELDS = dict(zip(UNIONS, ("builtinOptions", "builtinOptions2"), strict=True))
_VERSIONS = {"CONCATENATION": 2, "PAD": 2, "SLICE": 2, "STRIDED_SLICE": 2}  # the first for int8
_MAX_OLD_CODE = 127  # in the 8-bit field, where it stands for all larger ones too


class Tables:
    """Makes the objects for a Graph's parts, and adds their buffers and codes to a ModelT.

    Args:
        model: As it was unpacked, with AlignedBuffers.
        source: What the reader made of it.
    """

    def __init__(self, model: Any, source: Graph) -> None:
        self._model = model
        self._source = source
        self._schema = schema_of("tflite")
        self._new_buffers: dict[bytes, int] = {}
        self._shared: dict[bytes, Shared] = {}
        self._codes: dict[tuple[int, bytes | None], int] = {}
        for index, code in enumerate(model.operatorCodes):
            # TFLite Micro's planner looks for IF and WHILE through the newer field alone.
            code.builtinCode = max(code.builtinCode, code.deprecatedBuiltinCode)
            self._codes[code.builtinCode, code.customCode or None] = index

    def buffer_with(self, content: bytes) -> int:
        """Return the index of a new buffer. Equal ones are written once."""
        if content not in self._new_buffers:
            self._new_buffers[content] = len(self._model.buffers)
            self._model.buffers.append(AlignedBuffer(content))
        return self._new_buffers[content]

    def tensor(self, operand: Operand) -> Any:
        """Return the TensorT of an operand."""
        tensor, old = self._original_tensor(operand)
        if old is None or operand.name != old.name:
            tensor.name = operand.name
        if old is None or not _has_stored_shape(operand, old):
            tensor.shape = list(operand.shape)
            tensor.shapeSignature = _signature(operand)
            tensor.hasRank = True
        if old is None or operand.data_type != old.data_type:
            tensor.type = self._schema.number("TensorType", operand.data_type.upper())
        if old is None or operand.quantization != old.quantization:
            tensor.quantization = self._quantization(operand)
        tensor.quantization = self._once(tensor.quantization)
        if old is None or not _has_stored_bytes(operand, old):
            tensor.buffer = 0 if operand.content is None else self.buffer_with(operand.read())
            tensor.externalBuffer = 0
            tensor.sparsity = None
        tensor.isVariable = operand.role is Role.STATE
        return tensor

    def operator(self, operation: Operation, indices: Mapping[int, int]) -> Any:
        """Return the OperatorT of an operation, given each operand's index in its subgraph."""
        operator, old = self._original_operator(operation)
        outputs = [indices[operand] for operand in operation.outputs]
        intermediates = [indices[operand] for operand in operation.intermediates]
        operator.inputs = [-1 if each is None else indices[each] for each in operation.inputs]
        operator.outputs = with_gaps(outputs, operator.outputs)
        operator.intermediates = with_gaps(intermediates, operator.intermediates) or None
        if operation.custom_options:
            operator.customOptions = np.frombuffer(operation.custom_options, np.uint8)
        operator.largeCustomOptionsOffset = 0
        operator.largeCustomOptionsSize = 0
        if old is None or operation.options != old.options:
            self._set_options(operator, operation)
        operator.builtinOptions = self._once(operator.builtinOptions)
        return operator

    def _original_tensor(self, operand: Operand) -> tuple[Any, Operand | None]:
        """Return a copy of the TensorT that an operand comes from, and how that was read."""
        if operand.origin is None:
            return self._schema.TensorT(), None
        subgraph, position = operand.origin
        tensor = self._model.subgraphs[subgraph].tensors[position]
        index = self._source.subgraphs[subgraph].operands[position]
        return copy.copy(tensor), self._source.operands[index]

    def _original_operator(self, operation: Operation) -> tuple[Any, Operation | None]:
        """Return a copy of the OperatorT that an operation comes from, and how that was read."""
        if operation.origin is not None:
            subgraph, position = operation.origin
            old = self._source.subgraphs[subgraph].operations[position]
            if (old.type, old.custom) == (operation.type, operation.custom):
                return copy.copy(self._model.subgraphs[subgraph].operators[position]), old
        return self._schema.OperatorT(opcodeIndex=self._code(operation)), None

    def _once(self, table: Any) -> Shared | None:
        """Have equal tables stored once. A tiled model has many."""
        return table and self._shared.setdefault(pickle.dumps(table), Shared(table))

    def _quantization(self, operand: Operand) -> Any:
        if operand.quantization is None:
            return None
        return self._schema.QuantizationParametersT(
            scale=np.array(operand.quantization.scales, "<f4"),
            zeroPoint=np.array(operand.quantization.zero_points, "<i8"),
            quantizedDimension=operand.quantization.axis,
        )

    def _set_options(self, operator: Any, operation: Operation) -> None:
        old = operator.builtinOptions or operator.builtinOptions2
        name = type(old).__name__[:-1] if old else options_name(self._schema, operation)
        for union, field in _OPTIONS_FIELDS.items():
            if name and (kind := getattr(getattr(self._schema, union), name, None)):
                setattr(operator, f"{field}Type", kind)
                setattr(operator, field, build_options(self._schema, name, operation.options))

    def _code(self, operation: Operation) -> int:
        builtin = "CUSTOM" if operation.custom else operation.type
        number = self._schema.number("BuiltinOperator", builtin)
        custom_name = operation.type.encode() if operation.custom else None
        if (number, custom_name) not in self._codes:
            self._codes[number, custom_name] = len(self._model.operatorCodes)
            self._model.operatorCodes.append(
                self._schema.OperatorCodeT(
                    builtinCode=number,
                    deprecatedBuiltinCode=min(number, _MAX_OLD_CODE),
                    customCode=custom_name,
                    version=_VERSIONS.get(builtin, 1),
                )
            )
        return self._codes[number, custom_name]


def listed(vector: Sequence[Any] | None) -> list[Any]:
    """Return an unpacked vector, which may be absent."""
    return [] if vector is None else list(vector)


def with_gaps(indices: list[int], stored: Sequence[int] | None) -> list[int]:
    """Put back each -1 of a stored list, which a Graph keeps only among an operation's inputs."""
    slots = listed(stored)
    if len(slots) - slots.count(-1) != len(indices):
        return indices
    remaining = iter(indices)
    return [-1 if index == -1 else next(remaining) for index in slots]


def _has_stored_shape(operand: Operand, old: Operand) -> bool:
    return (operand.shape, operand.open_axes) == (old.stored_shape, old.open_axes)


def _has_stored_bytes(operand: Operand, old: Operand) -> bool:
    """Return whether the old tensor's buffer has the operand's bytes, or neither has any."""
    if operand.content is None or isinstance(operand.content, bytes):
        return operand.content is old.content
    place = operand.storage, operand.data_offset, operand.size
    return place == (old.storage, old.data_offset, old.size)


def _signature(operand: Operand) -> list[int] | None:
    if not operand.open_axes:
        return None
    return [-1 if axis in operand.open_axes else size for axis, size in enumerate(operand.shape)]
