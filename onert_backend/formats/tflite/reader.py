"""From the bytes of a TFLite or circle model to its Graph."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from onert_backend.errors import InvalidInputError
from onert_backend.formats.stored import StoredFile, read_beside
from onert_backend.formats.tflite.options import bodies_in, read_options
from onert_backend.formats.tflite.schema import Vectors, refusing_damage, schema_of
from onert_backend.formats.tflite.shapes import correct_outputs
from onert_backend.formats.tflite.variables import with_state
from onert_backend.ir.data_type import PACKINGS, size_of
from onert_backend.ir.graph import (
    Graph,
    Operand,
    Operation,
    Origin,
    Role,
    Storage,
    Subgraph,
    check_graph_size,
)
from onert_backend.ir.operand import MAX_RANK, StoredQuantization, to_shape

_MAX_CUSTOM_NAME = 200  # bytes


class _Stored(NamedTuple):
    """Where a tensor's bytes are, and how to fetch them."""

    storage: Storage = Storage.NONE
    start: int | None = None  # in the model's own file
    size: int = 0
    fetch: Callable[[], bytes] | None = None


class _Code(NamedTuple):
    """One of a model's operator codes."""

    name: str
    is_custom: bool
    is_stale: bool = False


def parse_flatbuffer(data: Any, format_name: str, file: StoredFile | None = None) -> Graph:
    """Read the bytes of a model. Operands are in the file's order, subgraph after subgraph.

    Args:
        file: Where the bytes are from. Weights are then fetched from there, and not from `data`.
    """
    with refusing_damage(format_name):
        return _Reader(data, format_name, file).graph()


class _Reader:
    def __init__(self, data: Any, format_name: str, file: StoredFile | None) -> None:
        self._data = data
        self._format = format_name
        self._file = file
        self._schema = schema_of(format_name)
        self._vectors = Vectors(len(data))
        self._model = self._schema.Model.GetRootAs(data, 0)
        self._buffers = list(map(self._buffer, self._vectors.items(self._model, "Buffers")))
        self._external = self._external_buffers() if format_name == "tflite" else {}
        self._operands: list[Operand] = []
        self._quantizations: dict[int, StoredQuantization | None] = {}  # Tensors may share one.
        self._code = cache(self._read_code)

    def graph(self) -> Graph:
        tables = self._vectors.items(self._model, "Subgraphs")
        check_graph_size(
            sum(table.TensorsLength() for table in tables),
            sum(table.OperatorsLength() for table in tables),
        )
        stateless = [self._subgraph(table, index) for index, table in enumerate(tables)]
        operands, subgraphs = with_state(self._operands, stateless)
        return Graph(
            operands=operands,
            subgraphs=subgraphs,
            format=self._format,
            metadata=self._metadata(),
        )

    def _metadata(self) -> dict[str, bytes]:
        metadata = {}
        for entry in self._vectors.items(self._model, "Metadata"):
            if entry.Buffer() < len(self._buffers):  # The runtimes load a model despite such a one.
                stored = self._buffers[entry.Buffer()]
                content = self._copy(stored.start or 0, stored.size)
                metadata[self._vectors.text(entry.Name())] = content
        return metadata

    def _copy(self, start: int, size: int) -> bytes:
        self._vectors.charge(size)
        return _slice(self._data, start, size)

    def _buffer(self, buffer: Any) -> _Stored:
        if size := buffer.DataLength():
            storage = Storage.INLINE
            start = buffer._tab.Vector(buffer._tab.Offset(4))
        elif buffer.Offset() > 1 and buffer.Size():  # An offset of 1 is a placeholder.
            storage = Storage.APPENDED
            start = buffer.Offset()
            size = buffer.Size()
        else:
            return _Stored()
        if start + size > len(self._data):
            raise InvalidInputError("The file is truncated: its weights end past its end.")
        read = self._file.read if self._file else partial(_slice, self._data)
        return _Stored(storage, start, size, partial(read, start, size))

    def _external_buffers(self) -> dict[int, _Stored]:
        groups = self._vectors.items(self._model, "ExternalBufferGroups")
        names = [self._vectors.text(group.Name()) for group in groups]
        return {
            buffer.Id(): _Stored(
                Storage.EXTERNAL,
                size=buffer.Length(),
                fetch=partial(
                    read_beside, self._file, names[buffer.Group()], buffer.Offset(), buffer.Length()
                ),
            )
            for buffer in self._vectors.items(self._model, "ExternalBuffers")
        }

    def _subgraph(self, table: Any, index: int) -> Subgraph:
        base = len(self._operands)
        for position, tensor in enumerate(self._vectors.items(table, "Tensors")):
            self._operands.append(self._operand(tensor, Origin(index, position)))
        listed = range(base, len(self._operands))
        operations = []
        for position, operator in enumerate(self._vectors.items(table, "Operators")):
            operations.append(self._operation(operator, listed, Origin(index, position)))
            correct_outputs(operations[-1], self._operands)
        return Subgraph(
            operations=tuple(operations),
            inputs=self._given(table, "Inputs", listed),
            outputs=self._given(table, "Outputs", listed),
            operands=tuple(listed),
        )

    def _positions(self, table: Any, field: str, listed: range) -> tuple[int | None, ...]:
        """Turn a subgraph's own tensor indices into positions in the Graph."""
        indices = self._vectors.items(table, field)
        for index in indices:
            if not -1 <= index < len(listed):
                raise InvalidInputError(f"The file is corrupted: there is no tensor {index}.")
        return tuple(None if index == -1 else listed[index] for index in indices)

    def _given(self, table: Any, field: str, listed: range) -> tuple[int, ...]:
        return tuple(index for index in self._positions(table, field, listed) if index is not None)

    def _operand(self, tensor: Any, origin: Origin) -> Operand:
        name = self._vectors.text(tensor.Name()) or f"tensor {len(self._operands)}"
        kind = tensor.Type()
        data_type = self._schema.names("TensorType").get(kind, f"type {kind}").lower()
        dimensions = self._vectors.items(tensor, "Shape")
        if len(dimensions) > MAX_RANK or min(dimensions, default=0) < 0:
            raise InvalidInputError(
                f'"{name}" has no valid shape. Export the model with fixed shapes.'
            )
        shape = to_shape(dimensions)
        stored = self._stored(tensor, name)
        if stored.fetch and not tensor.IsVariable():
            role = Role.CONSTANT
            size = stored.size
        elif data_type in PACKINGS:
            role = Role.STATE if tensor.IsVariable() else Role.ACTIVATION
            size = size_of(shape, data_type)
        else:
            raise InvalidInputError(
                f'"{name}" is of {data_type}, whose size cannot be known beforehand.'
            )
        signature = self._vectors.items(tensor, "ShapeSignature")[: len(shape)]
        return Operand(
            name=name,
            shape=shape,
            open_axes=tuple(axis for axis, size in enumerate(signature) if size == -1),
            data_type=data_type,
            size=size,
            role=role,
            quantization=self._quantization(tensor.Quantization()),
            storage=stored.storage,
            data_offset=stored.start,
            content=stored.fetch,
            origin=origin,
        )

    def _stored(self, tensor: Any, name: str) -> _Stored:
        buffer = tensor.Buffer()
        external = tensor.ExternalBuffer() if self._format == "tflite" else 0
        if buffer >= max(len(self._buffers), 1) or (external and external not in self._external):
            raise InvalidInputError(f'The file is corrupted: "{name}" has no buffer.')
        if external:
            return self._external[external]
        return self._buffers[buffer] if buffer else _Stored()

    def _quantization(self, table: Any) -> StoredQuantization | None:
        if table is None or not table.ScaleLength():
            return None
        if table._tab.Pos not in self._quantizations:
            self._quantizations[table._tab.Pos] = StoredQuantization(
                self._vectors.array(table, "Scale"),
                self._vectors.array(table, "ZeroPoint"),
                axis=table.QuantizedDimension(),
            )
        return self._quantizations[table._tab.Pos]

    def _operation(self, operator: Any, listed: range, origin: Origin) -> Operation:
        code = self._code(operator.OpcodeIndex())
        options = read_options(self._schema, self._vectors, operator)
        return Operation(
            type=code.name,
            inputs=self._positions(operator, "Inputs", listed),
            outputs=self._given(operator, "Outputs", listed),
            bodies=bodies_in(options),
            custom=code.is_custom,
            options=options,
            custom_options=self._custom_options(operator),
            intermediates=self._given(operator, "Intermediates", listed),
            has_stale_code=code.is_stale,
            origin=origin,
        )

    def _read_code(self, index: int) -> _Code:
        if index >= self._model.OperatorCodesLength():
            raise InvalidInputError("The file is corrupted: an operator has no code.")
        code = self._model.OperatorCodes(index)
        name = self._schema.operator_name(code)
        if name == "CUSTOM":
            custom_name = (code.CustomCode() or b"CUSTOM")[:_MAX_CUSTOM_NAME]
            return _Code(custom_name.decode(errors="replace"), is_custom=True)
        return _Code(name, is_custom=name.islower(), is_stale=self._schema.is_stale(code))

    def _custom_options(self, operator: Any) -> bytes:
        if (start := operator.LargeCustomOptionsOffset()) > 1:
            return self._copy(start, operator.LargeCustomOptionsSize())
        return self._vectors.array(operator, "CustomOptions").tobytes()


def _slice(data: Any, start: int, size: int) -> bytes:
    if start + size > len(data):
        raise InvalidInputError("The file is truncated: its data end past its end.")
    return bytes(data[start : start + size])
