"""Giving values to the dimensions that a TFLite model leaves open. LiteRT infers the rest."""

import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite.reader import STORED_SHAPES_USED
from onert_backend.formats.tflite.schema import refusing_damage, schema_of
from onert_backend.formats.tflite.tables import numbers
from onert_backend.formats.tflite.writer import write_flatbuffer
from onert_backend.ir.graph import Graph, Role, Storage
from onert_backend.ir.operand import Shape, to_shape

_MAX_DIMENSION = 2**31 - 1
_MAX_CAUSE = 300  # characters
_NOT_INFERRED = (0,) * 7  # LiteRT leaves a shape as it is where it depends on the data.


class _Axis(NamedTuple):
    operand: int
    axis: int


def with_dimensions(graph: Graph, data: Any, dims: Mapping[str, int]) -> Graph:
    """Return the graph read from `data`, with its inputs' open dimensions set as "input:axis"."""
    if graph.format != "tflite":
        raise InvalidInputError(
            f"The shapes of a {graph.format} model cannot follow a dimension. Export the model "
            "with the shapes that you need, or use --batch."
        )
    with refusing_damage("tflite"):
        open_axes = _open_axes(graph, data)
    inputs = _input_shapes(graph, open_axes, dims)
    shapes = inputs | _inferred(graph, data, inputs) if inputs else {}
    notes = [note for note in graph.notes if not note.endswith(STORED_SHAPES_USED)]
    if left := [key for key in open_axes if key not in dims]:
        notes.append(f"The stored size is used for the open dimensions {', '.join(left)}.")
    operands = tuple(
        operand.resized(shapes[position]) if position in shapes else operand
        for position, operand in enumerate(graph.operands)
    )
    return replace(graph, operands=operands, notes=tuple(notes))


def _open_axes(graph: Graph, data: Any) -> dict[str, _Axis]:
    main = schema_of("tflite").Model.GetRootAs(data, 0).Subgraphs(0)
    return {
        f"{graph.operands[position].name}:{axis}": _Axis(position, axis)
        for position in graph.subgraphs[0].inputs
        for axis, size in enumerate(numbers(main.Tensors(position), "ShapeSignature"))
        if size == -1
        and axis < len(graph.operands[position].shape)
        and graph.operands[position].role is Role.ACTIVATION
    }


def _input_shapes(
    graph: Graph, open_axes: Mapping[str, _Axis], dims: Mapping[str, int]
) -> dict[int, Shape]:
    """Return the shapes of the inputs that change."""
    shapes: dict[int, Shape] = {}
    for key, size in dims.items():
        if key not in open_axes:
            has = f"It has {', '.join(open_axes)}." if open_axes else "All its inputs are fixed."
            raise InvalidInputError(f'The model has no open dimension "{key}". {has}')
        if size > _MAX_DIMENSION:
            raise InvalidInputError(f'The dimension "{key}" does not fit in 32 bits.')
        position, axis = open_axes[key]
        shape = shapes.get(position, graph.operands[position].shape)
        if size != shape[axis]:
            shapes[position] = to_shape((*shape[:axis], size, *shape[axis + 1 :]))
    return shapes


def _inferred(graph: Graph, data: Any, inputs: Mapping[int, Shape]) -> dict[int, Shape]:
    """Return the shapes of all that is computed from these inputs."""
    affected = _downstream(graph, inputs)
    probe = _probe(graph, dict.fromkeys(affected, _NOT_INFERRED) | dict(inputs))
    # In a process of its own, since the runtime aborts on some shapes and on damaged models.
    child = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("litert_shapes.py")],
        input=write_flatbuffer(bytes(data), probe, dict.fromkeys(graph.metadata)),
        capture_output=True,
        check=False,
    )
    answer = json.loads(child.stdout.splitlines()[-1]) if child.returncode == 0 else {}
    if "shapes" not in answer:
        cause = " ".join(answer.get("error", "it stopped").split())[:_MAX_CAUSE]
        _cannot_follow(f"LiteRT does not set the model up with them ({cause})")
    shapes = {position: tuple(shape) for position, shape in answer["shapes"]}
    for position in affected:
        if shapes.get(position, _NOT_INFERRED) == _NOT_INFERRED:
            _cannot_follow(f'that of "{graph.operands[position].name}" is known only when it runs')
    return {position: to_shape(shapes[position]) for position in affected}


def _downstream(graph: Graph, inputs: Mapping[int, Shape]) -> list[int]:
    reached = set(inputs)
    for operation in graph.subgraphs[0].operations:
        if not reached.isdisjoint(operation.given_inputs):
            if operation.bodies or operation.type == "ASSIGN_VARIABLE":
                _cannot_follow(f"they reach {operation.type}, which passes them on")
            reached.update(operation.outputs)
    return sorted(i for i in reached - set(inputs) if graph.operands[i].role is Role.ACTIVATION)


def _probe(graph: Graph, shapes: Mapping[int, Shape]) -> Graph:
    """Return the graph with these shapes. External weights need not be there: they are inputs."""
    operands, (main, *bodies) = list(graph.operands), graph.subgraphs
    for position, shape in shapes.items():
        operands[position] = operands[position].resized(shape)
    external = [i for i in main.operands if operands[i].storage is Storage.EXTERNAL]
    for position in external:
        operands[position] = replace(operands[position], content=None)
    main = replace(main, inputs=(*main.inputs, *external))
    return replace(graph, operands=tuple(operands), subgraphs=(main, *bodies))


def _cannot_follow(reason: str) -> NoReturn:
    raise InvalidInputError(
        f"The shapes cannot follow the dimensions given: {reason}. Export the model with the "
        "shapes that you need."
    )
