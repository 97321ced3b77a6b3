"""ONNX models. The Graph has the file's nodes in the file's order, and a library's shapes."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import onnx_ir as ir

from onert_backend.errors import InvalidInputError
from onert_backend.formats.onnx.dims import set_dimensions
from onert_backend.formats.onnx.file import parse_model
from onert_backend.formats.onnx.shapes import Shapes, has_fixed_shape
from onert_backend.formats.onnx.structure import Definition, Structure
from onert_backend.formats.onnx.weights import Weights
from onert_backend.formats.stored import StoredFile
from onert_backend.ir.graph import Graph, Operand, Origin, Role, Storage, Subgraph
from onert_backend.ir.operand import to_shape

_MAX_CAUSE = 300  # characters; a library's message may quote a whole node
_NO_OPERATIONS = Subgraph(operations=(), inputs=(), outputs=())


def read_onnx(path: Path, dims: dict[str, int], batch: int | None) -> Graph:
    """Read a model, without opening the files that hold its external weights.

    Args:
        dims: The values of dimensions, by name or as "input:axis".
        batch: The value of an input's first dimension, if that is still unknown.
    """
    try:
        with _quiet_libraries():
            weights, model = Weights(StoredFile(path)), parse_model(path)
            set_dimensions(model.graph, dims, batch)
            structure = Structure(model)
            return _graph(structure, Shapes(model, structure), weights)
    except (InvalidInputError, OSError):
        raise
    except Exception as error:  # The libraries raise errors of every type on a damaged model.
        cause = " ".join(str(error).split())[:_MAX_CAUSE] or type(error).__name__
        raise InvalidInputError(
            f"The model is corrupted, or is not valid ONNX ({cause}). Export it again."
        ) from error


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    """Hide what the libraries say of each step that they skip. We report what stays unknown."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("onnxscript", "onnx_ir"))}
    try:
        for logger in levels:
            logger.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _graph(structure: Structure, shapes: Shapes, weights: Weights) -> Graph:
    operands = tuple(
        Operand(name=definition.name, shape=(0,), data_type="", size=0, role=Role.CONSTANT)
        if definition.subgraph in shapes.never_run
        else _operand(definition, value, weights)
        for definition, value in zip(structure.definitions, shapes.values, strict=True)
    )
    subgraphs = tuple(
        _NO_OPERATIONS if index in shapes.never_run else subgraph
        for index, subgraph in enumerate(structure.subgraphs)
    )
    return Graph(
        operands=operands,
        subgraphs=subgraphs,
        notes=tuple(_notes(structure, shapes)),
        format="onnx",
    )


def _operand(definition: Definition, value: ir.Value, weights: Weights) -> Operand:
    subject = f'"{definition.name}", {definition.origin},'
    if kind := _unsized_kind(value):
        raise InvalidInputError(
            f"{subject} is {kind}, whose size cannot be known beforehand. "
            "Export the part of the model that works on plain numeric tensors."
        )
    if value.dtype is None or value.shape is None or not has_fixed_shape(value):
        raise InvalidInputError(f"{subject} has no fixed shape. {_remedy(definition)}")
    try:
        shape = to_shape(value.shape.numpy())
    except InvalidInputError as error:
        raise InvalidInputError(f"{subject} has no valid shape. {error}") from None
    size = -(-math.prod(shape) * value.dtype.bitwidth // 8)
    fetch = partial(weights.read, definition.subgraph, definition.name, size)
    position = definition.initializer
    return Operand(
        name=definition.name,
        shape=shape,
        data_type=value.dtype.numpy().name,
        size=size,
        role=Role.CONSTANT if definition.constant else Role.ACTIVATION,
        storage=definition.storage,
        content=None if definition.storage is Storage.NONE else fetch,
        origin=None if position is None else Origin(definition.subgraph, position),
    )


def _unsized_kind(value: ir.Value) -> str | None:
    if isinstance(value.type, ir.SequenceType):
        return "a sequence"
    if isinstance(value.type, ir.OptionalType):
        return "an optional"
    if isinstance(value.type, ir.SparseTensorType):
        return "a sparse tensor"
    return "a tensor of strings" if value.dtype == ir.DataType.STRING else None


def _remedy(definition: Definition) -> str:
    dimensions = definition.declared.tensor_type.shape.dim
    if names := dict.fromkeys(d.dim_param for d in dimensions if d.dim_param):
        return f"Give the largest it can get: {' '.join(f'--dim {name}=N' for name in names)}."
    if not definition.inferable:
        return "It cannot be inferred, so state its type and shape in the model's value_info."
    return (
        "Either it depends on the data, or the operator's inputs do not fit together. Check the "
        "dimensions given, or state the largest shape in the model's value_info."
    )


def _notes(structure: Structure, shapes: Shapes) -> Iterator[str]:
    if shapes.trusted:
        first = structure.definitions[shapes.trusted[0]].name
        yield (
            f'Some shapes ({len(shapes.trusted):,}, from "{first}" on) cannot be inferred, and are '
            "taken as the file states them."
        )
    if shapes.never_run:
        yield "A branch of an If that never runs with these dimensions is not counted."
