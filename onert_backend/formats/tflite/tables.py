"""The tables of single operands and operations. One that has not changed is not written again."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite.options import UNIONS, build_options, options_name, options_table
from onert_backend.formats.tflite.prefix import NewBuffer, PrefixedFile
from onert_backend.formats.tflite.schema import Vectors, schema_of
from onert_backend.ir.graph import Graph, Operand, Operation, Origin, Role

_OPTIONS_FIELDS = dict(zip(UNIONS, ("builtinOptions", "builtinOptions2"), strict=True))
_VERSIONS = {"CONCATENATION": 2, "PAD": 2, "SLICE": 2}  # the first that take int8
_MAX_OLD_CODE = 127  # in the 8-bit field, where it stands for all larger ones too


class _Source(NamedTuple):
    """The original of an operand or an operation: what the reader made of it, and its table."""

    read: Any
    table: Any


class Tables:
    """Makes the schema's objects for a Graph's parts, and gathers their buffers and codes."""

    def __init__(self, file: PrefixedFile, source: Graph, vectors: Vectors) -> None:
        self._file, self._source, self._schema = file, source, schema_of("tflite")
        stored = filter(file.in_body, vectors.items(file.model, "Buffers"))
        self.buffers = list(map(file.kept, stored)) or [self._schema.BufferT()]  # 0 is empty.
        self._kept_buffers = len(self.buffers)
        self._new_buffers: dict[bytes, int] = {}
        codes = vectors.items(file.model, "OperatorCodes")
        self.codes = list(map(self._up_to_date, codes))
        self._code_of = {self._key(code): index for index, code in enumerate(codes)}

    def buffer_with(self, content: bytes) -> int:
        """Return the index of a new buffer. Equal ones are written once."""
        if content not in self._new_buffers:
            self._new_buffers[content] = len(self.buffers)
            self.buffers.append(NewBuffer(content))
        return self._new_buffers[content]

    def tensor(self, operand: Operand) -> Any:
        """Return the TensorT of an operand, or its stand-in."""
        old = self._source_tensor(operand.origin) if operand.origin else None
        shares_bytes = old is not None and self._shares_bytes(operand, old)
        unchanged = old is not None and shares_bytes and _is_as_stored(operand, old.read)
        if old and unchanged and self._file.in_body(old.table):
            return self._file.kept(old.table)
        tensor = self._file.editable(old.table) if old else self._schema.TensorT(hasRank=True)
        if not old or operand.name != old.read.name:
            tensor.name = operand.name
        if not old or operand.shape != old.read.shape or old.read.stale_shape is not None:
            tensor.shape, tensor.shapeSignature, tensor.hasRank = list(operand.shape), None, True
        if not old or operand.data_type != old.read.data_type:
            tensor.type = self._member("TensorType", operand.data_type.upper())
        tensor.isVariable = operand.role is Role.STATE
        tensor.quantization = self._quantization(operand, old)
        if old and shares_bytes:
            tensor.sparsity = self._file.kept(old.table.Sparsity())
        else:
            tensor.buffer = 0 if operand.content is None else self.buffer_with(operand.read())
            tensor.externalBuffer, tensor.sparsity = 0, None
        return tensor

    def operator(self, operation: Operation, indices: Mapping[int, int]) -> Any:
        """Return the OperatorT of an operation, or its stand-in, given each operand's index."""
        old = self._source_operator(operation.origin) if operation.origin else None
        if old and (old.read.type, old.read.custom) != (operation.type, operation.custom):
            old = None
        inputs = [-1 if operand is None else indices[operand] for operand in operation.inputs]
        outputs = [indices[operand] for operand in operation.outputs]
        intermediates = [indices[operand] for operand in operation.intermediates]
        if old:
            outputs = with_gaps(outputs, numbers(old.table, "Outputs"))
            intermediates = with_gaps(intermediates, numbers(old.table, "Intermediates"))
            stored = [numbers(old.table, field) for field in ("Inputs", "Outputs", "Intermediates")]
            same_wiring = stored == [inputs, outputs, intermediates]
            if same_wiring and _same_options(operation, old.read) and self._file.in_body(old.table):
                return self._file.kept(old.table)
            operator = self._file.editable(old.table)
        else:
            operator = self._schema.OperatorT(opcodeIndex=self._code(operation))
        operator.inputs, operator.outputs = inputs, outputs
        operator.intermediates = intermediates or None
        self._set_options(operator, operation, old)
        if operation.custom_options != (old.read.custom_options if old else b""):
            operator.customOptions = np.frombuffer(operation.custom_options, np.uint8)
            operator.largeCustomOptionsOffset = operator.largeCustomOptionsSize = 0
        return operator

    def _source_tensor(self, origin: Origin) -> _Source:
        position = self._source.subgraphs[origin.subgraph].operands[origin.position]
        table = self._file.model.Subgraphs(origin.subgraph).Tensors(origin.position)
        return _Source(self._source.operands[position], table)

    def _source_operator(self, origin: Origin) -> _Source:
        operation = self._source.subgraphs[origin.subgraph].operations[origin.position]
        table = self._file.model.Subgraphs(origin.subgraph).Operators(origin.position)
        return _Source(operation, table)

    def _shares_bytes(self, operand: Operand, old: _Source) -> bool:
        """Return whether the old tensor's buffer stays, and has the operand's bytes, if any."""
        if old.table.Buffer() >= self._kept_buffers or isinstance(operand.content, bytes):
            return False
        if operand.content is None:
            return old.read.content is None
        place = operand.storage, operand.data_offset, operand.size
        return place == (old.read.storage, old.read.data_offset, old.read.size)

    def _quantization(self, operand: Operand, old: _Source | None) -> Any:
        if old and operand.quantization == old.read.quantization:
            return self._file.kept(old.table.Quantization())
        if operand.quantization is None:
            return None
        return self._schema.QuantizationParametersT(
            scale=np.array(operand.quantization.scales, "<f4"),
            zeroPoint=np.array(operand.quantization.zero_points, "<i8"),
            quantizedDimension=operand.quantization.axis,
        )

    def _set_options(self, operator: Any, operation: Operation, old: _Source | None) -> None:
        if old and operation.options == old.read.options:
            for union, field in _OPTIONS_FIELDS.items():
                # By position, since the bindings give nothing for options that they do not know.
                found = getattr(old.table, union)()
                known = options_table(self._schema, old.table, union)
                kept = self._file.kept(known) if known else found and self._file.at(found.Pos)
                setattr(operator, field, kept)
            return
        tables = (options_table(self._schema, old.table, union) for union in UNIONS) if old else ()
        if table := next(filter(None, tables), None):
            self._file.require_known(table)
        name = type(table).__name__ if table else options_name(self._schema, operation)
        for union, field in _OPTIONS_FIELDS.items():
            if name and (kind := getattr(getattr(self._schema, union), name, None)):
                setattr(operator, f"{field}Type", kind)
                setattr(operator, field, build_options(self._schema, name, operation.options))

    def _up_to_date(self, code: Any) -> Any:
        if not self._schema.is_stale(code):
            return self._file.kept(code)
        mended = self._file.editable(code)
        mended.builtinCode = mended.deprecatedBuiltinCode
        return mended

    def _key(self, code: Any) -> tuple[str, bytes | None]:
        name = self._schema.operator_name(code)
        return name, code.CustomCode() if name == "CUSTOM" else None

    def _code(self, operation: Operation) -> int:
        key = ("CUSTOM", operation.type.encode()) if operation.custom else (operation.type, None)
        if key not in self._code_of:
            number = self._member("BuiltinOperator", key[0])
            self._code_of[key] = len(self.codes)
            self.codes.append(
                self._schema.OperatorCodeT(
                    builtinCode=number,
                    deprecatedBuiltinCode=min(number, _MAX_OLD_CODE),
                    customCode=key[1],
                    version=_VERSIONS.get(key[0], 1),
                )
            )
        return self._code_of[key]

    def _member(self, enumeration: str, name: str) -> int:
        if name not in self._schema.names(enumeration).values():
            raise InvalidInputError(f'TFLite has no {enumeration} "{name}".')
        return getattr(getattr(self._schema, enumeration), name)


def numbers(table: Any, field: str) -> list[int]:
    """Return a vector of tensor indices."""
    return list(map(getattr(table, field), range(getattr(table, f"{field}Length")())))


def with_gaps(indices: list[int], stored: Sequence[int]) -> list[int]:
    """Put back each -1 of a stored list, which a Graph keeps only among an operation's inputs."""
    if len(stored) - stored.count(-1) != len(indices):
        return indices
    remaining = iter(indices)
    return [-1 if index == -1 else next(remaining) for index in stored]


def _is_as_stored(operand: Operand, old: Operand) -> bool:
    def described(one: Operand) -> tuple[object, ...]:
        return one.name, one.shape, one.data_type, one.quantization, one.role is Role.STATE

    return old.stale_shape is None and described(operand) == described(old)


def _same_options(operation: Operation, old: Operation) -> bool:
    return (operation.options, operation.custom_options) == (old.options, old.custom_options)
