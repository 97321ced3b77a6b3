"""TFLite and circle models. circle extends TFLite's schema, so one reader serves both."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any

from onert_backend.errors import BackendUnavailableError, InvalidInputError
from onert_backend.ir.graph import Graph, Operand, Operation, Role, Subgraph, check_graph_size
from onert_backend.ir.operand import MAX_RANK, to_shape

IDENTIFIERS = {b"TFL3": "tflite", b"CIR0": "circle"}

# The values in a block, and its bytes. A resource is a handle, and the runtime holds its value.
_BLOCKS = {
    **dict.fromkeys(("int4", "uint4", "mxfp4"), (2, 1)),
    **dict.fromkeys(("int8", "uint8", "bool", "mxint8"), (1, 1)),
    **dict.fromkeys(("int16", "uint16", "float16", "bfloat16"), (1, 2)),
    **dict.fromkeys(("int32", "uint32", "float32", "resource"), (1, 4)),
    **dict.fromkeys(("int64", "uint64", "float64", "complex64"), (1, 8)),
    "complex128": (1, 16),
    "ggml_q4_0": (32, 18),
    "ggml_q4_1": (32, 20),
    "ggml_q8_0": (32, 34),
    "ggml_q8_1": (32, 36),
}

# What we keep of an operator's options, by the accessor that gives it.
_OPTIONS = {
    "StrideH": "stride_h",
    "StrideW": "stride_w",
    "DilationHFactor": "dilation_h",
    "DilationWFactor": "dilation_w",
    "FilterHeight": "filter_h",
    "FilterWidth": "filter_w",
    "Beta": "beta",
    "Container": "container",
    "SharedName": "shared_name",
}
_NAMED_OPTIONS = {
    "Padding": ("padding", "Padding"),
    "FusedActivationFunction": ("activation", "ActivationFunctionType"),
}


class Schema:
    """The generated bindings of one of the two formats."""

    def __init__(self, bindings: ModuleType) -> None:
        self._bindings = bindings
        self.names = cache(self._names)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._bindings, name)
        return getattr(found, name) if isinstance(found, ModuleType) else found

    def _names(self, enumeration: str) -> dict[int, str]:
        members = vars(getattr(self, enumeration))
        return {value: name for name, value in members.items() if not name.startswith("_")}


@cache
def schema_of(format_name: str) -> Schema:
    """Import the bindings of "tflite" or "circle"."""
    if format_name == "tflite":
        import tflite

        return Schema(tflite)
    try:
        from circle_schema import circle
    except ImportError:
        raise BackendUnavailableError(
            "Reading circle needs circle-schema. Install onert-backend with the circle extra: "
            "pip install '.[circle]'"
        ) from None
    return Schema(circle)


def parse_flatbuffer(data: Any, format_name: str) -> Graph:
    """Read the bytes of a model. Operands are in the file's order, subgraph after subgraph."""
    with refusing_damage(format_name):
        return _Reader(data, schema_of(format_name)).graph()


@contextmanager
def refusing_damage(format_name: str) -> Iterator[None]:
    """Explain the errors that the bindings, which check nothing, run into in a damaged file."""
    try:
        yield
    except InvalidInputError:
        raise
    except (struct.error, TypeError, ValueError, IndexError, AttributeError, OverflowError):
        raise InvalidInputError(
            f"The {format_name} file is truncated or corrupted: it points outside itself."
        ) from None


class _Reader:
    def __init__(self, data: Any, schema: Schema) -> None:
        self._schema, self._size = schema, len(data)
        self._model = schema.Model.GetRootAs(data, 0)
        # A damaged file can point at one long vector many times. A sound one reads each once.
        self._allowance = 4 * len(data)
        self._operands: list[Operand] = []
        self._variables: dict[object, Operand | None] = {}  # by their names, with the value's shape
        self._handles: dict[int, object] = {}  # the name of each handle's variable
        self._dynamic: list[str] = []

    def graph(self) -> Graph:
        tables = self._vector(self._model, "Subgraphs")
        check_graph_size(
            *(sum(getattr(t, f"{v}Length")() for t in tables) for v in ("Tensors", "Operators"))
        )
        for buffer in self._vector(self._model, "Buffers"):
            self._extent(buffer)
        subgraphs = [self._subgraph(table) for table in tables]
        state = {name: len(self._operands) + k for k, name in enumerate(self._variables)}
        self._operands += [
            replace(
                value or Operand(name="", shape=(), data_type="", size=0),
                name=f"variable {k}",
                role=Role.STATE,
                data_offset=None,
            )
            for k, value in enumerate(self._variables.values())
        ]
        subgraphs = [
            replace(sub, operations=tuple(self._with_state(op, state) for op in sub.operations))
            for sub in subgraphs
        ]
        return Graph(
            operands=tuple(self._operands), subgraphs=tuple(subgraphs), notes=self._notes()
        )

    def _notes(self) -> tuple[str, ...]:
        if not self._dynamic:
            return ()
        first, *others = self._dynamic
        more = f", as do {len(others):,} other tensors" if others else ""
        return (f'"{first}" has an unknown dimension{more}. The stored shapes are used.',)

    def _vector(self, table: Any, field: str) -> list[Any]:
        length = getattr(table, f"{field}Length")()
        self._charge(4 * length)
        return list(map(getattr(table, field), range(length)))

    def _text(self, raw: bytes | None) -> str:
        self._charge(len(raw or b""))
        return (raw or b"").decode(errors="replace")

    def _charge(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise InvalidInputError("The file is corrupted: it lists more than it could hold.")

    def _extent(self, buffer: Any) -> tuple[int, int]:
        """Return where a buffer's bytes are, whether in the flatbuffer or after it."""
        start, size = (buffer.Offset(), buffer.Size()) if buffer.Offset() > 1 else (0, 0)
        if buffer.DataLength():
            start, size = buffer._tab.Vector(buffer._tab.Offset(4)), buffer.DataLength()
        if start + size > self._size:
            raise InvalidInputError("The file is truncated: its weights end past its end.")
        return start, size

    def _subgraph(self, table: Any) -> Subgraph:
        base, tensors = len(self._operands), self._vector(table, "Tensors")
        self._operands += [self._operand(tensor, base + k) for k, tensor in enumerate(tensors)]

        def positions(owner: Any, field: str) -> tuple[int | None, ...]:
            listed = self._vector(owner, field)
            for index in (index for index in listed if not -1 <= index < len(tensors)):
                raise InvalidInputError(f"The file is corrupted: there is no tensor {index}.")
            return tuple(None if index == -1 else base + index for index in listed)

        def given(owner: Any, field: str) -> tuple[int, ...]:
            return tuple(index for index in positions(owner, field) if index is not None)

        operations = tuple(
            self._operation(operator, positions(operator, "Inputs"), given(operator, "Outputs"))
            for operator in self._vector(table, "Operators")
        )
        inputs, outputs = given(table, "Inputs"), given(table, "Outputs")
        return Subgraph(operations=operations, inputs=inputs, outputs=outputs)

    def _operand(self, tensor: Any, position: int) -> Operand:
        name = self._text(tensor.Name()) or f"tensor {position}"
        data_type = (
            self._schema.names("TensorType").get(tensor.Type(), f"type {tensor.Type()}").lower()
        )
        if tensor.Buffer() >= max(self._model.BuffersLength(), 1):
            raise InvalidInputError(f'The file is corrupted: "{name}" has no buffer.')
        start, stored = (
            self._extent(self._model.Buffers(tensor.Buffer())) if tensor.Buffer() else (0, 0)
        )
        role = Role.STATE if tensor.IsVariable() else Role.CONSTANT if stored else Role.ACTIVATION
        dimensions = self._vector(tensor, "Shape")
        if len(dimensions) > MAX_RANK or min(dimensions, default=0) < 0:
            raise InvalidInputError(
                f'"{name}" has no valid shape. Export the model with fixed shapes.'
            )
        shape = to_shape(dimensions)
        if role is Role.CONSTANT:
            return Operand(
                name=name,
                shape=shape,
                data_type=data_type,
                size=stored,
                role=role,
                data_offset=start,
            )
        if -1 in self._vector(tensor, "ShapeSignature"):
            self._dynamic.append(name)
        if data_type not in _BLOCKS:
            raise InvalidInputError(
                f'"{name}" is of {data_type}, whose size cannot be known beforehand.'
            )
        count, size = _BLOCKS[data_type]
        return Operand(
            name=name,
            shape=shape,
            data_type=data_type,
            size=-(-math.prod(shape) // count) * size,
            role=role,
        )

    def _operation(
        self, operator: Any, inputs: tuple[int | None, ...], outputs: tuple[int, ...]
    ) -> Operation:
        if operator.OpcodeIndex() >= self._model.OperatorCodesLength():
            raise InvalidInputError("The file is corrupted: an operator has no code.")
        code = self._model.OperatorCodes(operator.OpcodeIndex())
        # Old files have only the 8-bit code, and circle's own operators are negative in both.
        number = code.BuiltinCode() or code.DeprecatedBuiltinCode()
        name = self._schema.names("BuiltinOperator").get(number, f"operator {number}")
        custom = name == "CUSTOM" or name.islower()
        options, bodies = self._options(operator)
        operation = Operation(
            type=(code.CustomCode() or b"CUSTOM")[:200].decode(errors="replace")
            if name == "CUSTOM"
            else name,
            inputs=inputs,
            outputs=outputs,
            bodies=bodies,
            custom=custom,
            options=options,
        )
        self._note_variables(operation)
        return operation

    def _options(self, operator: Any) -> tuple[dict[str, Any], tuple[int, ...]]:
        """Return an operator's options, and the subgraphs that they name."""
        options, bodies = {}, []
        for union in ("BuiltinOptions", "BuiltinOptions2"):
            kind, table = getattr(operator, f"{union}Type")(), getattr(operator, union)()
            name = self._schema.names(union).get(kind)
            if not kind or table is None or name is None:
                continue
            parsed = getattr(self._schema, name)()
            parsed.Init(table.Bytes, table.Pos)
            for accessor in vars(type(parsed)):
                if accessor in _OPTIONS:
                    value = getattr(parsed, accessor)()
                    options[_OPTIONS[accessor]] = (
                        self._text(value) if isinstance(value, bytes) else value
                    )
                elif accessor in _NAMED_OPTIONS:
                    key, enumeration = _NAMED_OPTIONS[accessor]
                    if not hasattr(parsed, f"{accessor}Length"):
                        options[key] = self._schema.names(enumeration).get(
                            getattr(parsed, accessor)()
                        )
                elif accessor.endswith(("SubgraphIndex", "Subgraph")):
                    bodies.append(getattr(parsed, accessor)())
        return options, tuple(bodies)

    def _note_variables(self, operation: Operation) -> None:
        """Follow handles to their variables, and learn each one's size from what is assigned."""
        if operation.custom:
            return
        if operation.type == "VAR_HANDLE":
            name = operation.options.get("container") or "", operation.options.get("shared_name")
            self._variables.setdefault(name, None)
            self._handles.update(dict.fromkeys(operation.outputs, name))
        elif operation.type in ("READ_VARIABLE", "ASSIGN_VARIABLE"):
            handle, value = (*operation.given_inputs, *operation.outputs)[:2]
            if handle in self._handles:
                known = self._variables[self._handles[handle]]
                if known is None or known.size < self._operands[value].size:
                    self._variables[self._handles[handle]] = self._operands[value]

    def _with_state(self, operation: Operation, variables: dict[object, int]) -> Operation:
        used = *operation.given_inputs, *operation.outputs
        state = [index for index in used if self._operands[index].role is Role.STATE]
        state += [variables[self._handles[index]] for index in used if index in self._handles]
        return replace(operation, state=tuple(state))
