"""The shapes that a TFLite model has when it runs, which need not be those in its file.

A converter stores 1 for each size that it does not know, and LiteRT works the shapes out again as
it loads the model. So LiteRT is asked, for the file's own inputs or for other open dimensions.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path
from typing import NoReturn

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite.litert import Edits, infer_shapes
from onert_backend.formats.tflite.reader import parse_flatbuffer
from onert_backend.formats.tflite.shapes import DETECTION
from onert_backend.ir.graph import Graph, Role
from onert_backend.ir.operand import Shape, to_shape

_MAX_DIMENSION = 2**31 - 1
_MAX_CAUSE = 300  # characters
_MAX_REFUSED = 8  # operators that LiteRT refuses, and is asked to do without
_NOT_INFERRED = (0,) * 7  # LiteRT leaves a shape as it is where it depends on the data.


def graph_with_true_shapes(data: bytes, dims: Mapping[str, int] | None = None) -> Graph:
    """Read the bytes of a TFLite model."""
    return with_true_shapes(parse_flatbuffer(data, "tflite"), data, dims or {})


def with_true_shapes(graph: Graph, model: Path | bytes, dims: Mapping[str, int]) -> Graph:
    """Return the graph that was read from `model` with its true shapes, and notes about them.

    Args:
        dims: The sizes of the inputs' open dimensions, as "input:axis".
    """
    if graph.format == "tflite":
        graph = _mended(graph, model)
    elif dims:
        raise InvalidInputError(
            f"The shapes of a {graph.format} model cannot follow a dimension. Export the model "
            "with the shapes that you need, or use --batch."
        )
    graph = replace(graph, notes=(*graph.notes, *_notes(graph, dims)))
    if inputs := _input_shapes(graph, dims):
        return _following(graph, model, inputs)
    return graph


def _mended(graph: Graph, model: Path | bytes) -> Graph:
    """Correct each stored shape that LiteRT corrects."""
    shapes, refused = _inferred(graph, model, {})
    operands = list(graph.operands)
    for index, shape in shapes.items():
        operand = operands[index]
        # LiteRT may not have reached a shape that the reader has corrected.
        is_new = _squeezed(shape) != _squeezed(operand.shape) and shape != operand.stale_shape
        if is_new and operand.role is Role.ACTIVATION:
            operands[index] = operand.resized(shape, stale_shape=operand.stored_shape)
    for position, cause in refused.items():
        operation = graph.subgraphs[0].operations[position]
        for index in operation.given_inputs:
            if operands[index] is not graph.operands[index]:
                raise InvalidInputError(
                    f'The stored shape of "{operands[index].name}" is stale, and the true shapes '
                    f"cannot be followed through {operation.type} ({cause}). Export the model "
                    "with fixed shapes."
                )
    return replace(graph, operands=tuple(operands))


def _following(graph: Graph, model: Path | bytes, inputs: Mapping[int, Shape]) -> Graph:
    """Give the inputs other shapes, and all that is computed from them those that follow."""
    affected = _downstream(graph, inputs)
    shapes, refused = _inferred(graph, model, dict.fromkeys(affected, _NOT_INFERRED) | {**inputs})
    for position, cause in refused.items():
        if affected.intersection(graph.subgraphs[0].operations[position].outputs):
            _cannot_follow(f"LiteRT does not set the model up with them ({cause})")
    operands = list(graph.operands)
    for index in sorted(affected.union(inputs)):
        if shapes.get(index, _NOT_INFERRED) == _NOT_INFERRED:
            _cannot_follow(f'that of "{operands[index].name}" is known only when it runs')
        operands[index] = operands[index].resized(shapes[index])
    return replace(graph, operands=tuple(operands))


def _inferred(
    graph: Graph, model: Path | bytes, given: Mapping[int, Shape]
) -> tuple[dict[int, Shape], dict[int, str]]:
    """Return the shapes by operand, and why LiteRT had to do without some operators, by position.

    Those operators' outputs keep the shapes that they had.
    """
    operations = graph.subgraphs[0].operations
    refused = {
        position: "it is a custom operator"
        for position, operation in enumerate(operations)
        if operation.custom and operation.type != DETECTION
    }
    edits = Edits(given, set(refused)) if given or refused else None
    for _ in range(_MAX_REFUSED):
        shapes, error = infer_shapes(model, edits)
        # An error inside a subgraph names the node there first, and its caller last.
        if nodes := re.findall(r"Node number (\d+)", error or ""):
            asked = [position for position in range(len(operations)) if position not in refused]
            for position in asked[int(nodes[-1]) :][:1]:
                refused[position] = " ".join(str(error).split())[:_MAX_CAUSE]
        elif error is None or edits is not None:
            break
        edits = Edits(given, set(refused))
    by_operand = {
        operand: to_shape(found[index])
        for subgraph, found in zip(graph.subgraphs, shapes, strict=False)
        for index, operand in enumerate(subgraph.operands)
        if index in found
    }
    return by_operand, refused


def _squeezed(shape: Shape) -> Shape:
    """Drop the leading ones, which change nothing for any kernel."""
    return tuple(dropwhile(lambda size: size == 1, shape))


def _open_axes(graph: Graph) -> dict[str, tuple[int, int]]:
    """Return the operand and the axis of each "input:axis"."""
    inputs = {index: graph.operands[index] for index in graph.subgraphs[0].inputs}
    return {
        f"{operand.name}:{axis}": (index, axis)
        for index, operand in inputs.items()
        if operand.role is Role.ACTIVATION
        for axis in operand.open_axes
    }


def _input_shapes(graph: Graph, dims: Mapping[str, int]) -> dict[int, Shape]:
    """Return the shapes of the inputs that change."""
    open_axes = _open_axes(graph)
    shapes: dict[int, Shape] = {}
    for key, size in dims.items():
        if key not in open_axes:
            has = f"It has {', '.join(open_axes)}." if open_axes else "All its inputs are fixed."
            raise InvalidInputError(f'The model has no open dimension "{key}". {has}')
        if size > _MAX_DIMENSION:
            raise InvalidInputError(f'The dimension "{key}" does not fit in 32 bits.')
        index, axis = open_axes[key]
        shape = shapes.get(index, graph.operands[index].shape)
        if size != shape[axis]:
            shapes[index] = to_shape((*shape[:axis], size, *shape[axis + 1 :]))
    return shapes


def _downstream(graph: Graph, inputs: Mapping[int, Shape]) -> set[int]:
    reached = set(inputs)
    for operation in graph.subgraphs[0].operations:
        if not reached.isdisjoint(operation.given_inputs):
            if operation.bodies or operation.type == "ASSIGN_VARIABLE":
                _cannot_follow(f"they reach {operation.type}, which passes them on")
            reached.update(operation.outputs)
    return {i for i in reached.difference(inputs) if graph.operands[i].role is Role.ACTIVATION}


def _notes(graph: Graph, dims: Mapping[str, int]) -> Iterator[str]:
    computed = [operand for operand in graph.operands if operand.role is not Role.CONSTANT]
    unknown = [operand.name for operand in computed if operand.open_axes]
    stale = [operand.name for operand in computed if operand.stale_shape is not None]
    left = [key for key in _open_axes(graph) if key not in dims]
    if dims and left:
        yield f"The stored size is used for the open dimensions {', '.join(left)}."
    elif unknown and not dims:
        yield f"{_have(unknown, 'an unknown dimension')}. The stored shapes are used."
    if stale:
        finding = _have(stale, "a stored shape that its operator does not give")
        yield f"{finding}. The operator's is used."


def _have(names: list[str], what: str) -> str:
    others = f", as do {len(names) - 1:,} other tensors" if names[1:] else ""
    return f'"{names[0]}" has {what}{others}'


def _cannot_follow(reason: str) -> NoReturn:
    raise InvalidInputError(
        f"The shapes cannot follow the dimensions given: {reason}. Export the model with the "
        "shapes that you need."
    )
