"""Stages, which are runs of layers that are computed in parts, and the graph that they make."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onert_backend import Graph, Operand, Operation
from onert_backend.targets import StoredQuantization
from onert_backend_tflm.tiling.channels import Groups
from onert_backend_tflm.tiling.layers import Layer
from onert_backend_tflm.tiling.sketch import Input, NewOperator, Numbers, Share, Tile
from onert_backend_tflm.tiling.strips import Strips


class Stage(NamedTuple):
    """Layers that follow each other in the main subgraph, and how they are cut."""

    layers: tuple[Layer, ...]
    cut: Strips | Groups


def readers_of(graph: Graph) -> dict[int, list[int]]:
    """Return the positions of the main subgraph's operations that read each operand, in order."""
    readers: dict[int, list[int]] = {}
    for position, operation in enumerate(graph.subgraphs[0].operations):
        for index in dict.fromkeys(operation.given_inputs):
            readers.setdefault(index, []).append(position)
    return readers


def is_closed(graph: Graph, layers: Sequence[Layer], readers: Mapping[int, list[int]]) -> bool:
    """Return whether nothing needs a run's tensors whole, apart from its last."""
    inner = {layer.output for layer in layers[:-1]}
    last = layers[-1].position
    if not inner.isdisjoint(graph.subgraphs[0].outputs):
        return False
    if any(tensor not in readers or readers[tensor][-1] > last for tensor in inner):
        return False
    return all(
        index in layer.images
        for layer in layers
        for index in inner.intersection(layer.operation.given_inputs)
    )


def tiled(graph: Graph, stages: Iterable[Stage]) -> Graph:
    """Return the graph with these stages, which must be closed and apart. It is not compacted."""
    main, *bodies = graph.subgraphs
    builder = _Builder(graph)
    replacements: dict[int, list[Operation]] = {}
    for layers, cut in stages:
        steps = cut.sketch(graph, layers)
        assert steps is not None
        replacements |= {layer.position: [] for layer in layers}
        replacements[layers[-1].position] = list(map(builder.operation, steps))
    operations = tuple(
        new
        for position, old in enumerate(main.operations)
        for new in replacements.get(position, [old])
    )
    subgraphs = replace(main, operations=operations), *bodies
    return replace(graph, operands=tuple(builder.operands), subgraphs=subgraphs)


def unwired(step: NewOperator) -> Operation:
    """Return a step's operation, apart from its inputs and outputs."""
    if step.layer is None:
        options = {} if step.option is None else {"axis": step.option, "activation": "NONE"}
        return Operation(type=step.type, inputs=(), outputs=(), options=options)
    original = step.layer.operation
    padding = {} if step.option is None else {"padding": step.option}
    return replace(original, options={**original.options, **padding})


def operand_of(graph: Graph, part: Tile | Numbers | Share | int) -> Operand:
    """Return the operand that stands for a step's input or output."""
    if isinstance(part, int):
        return graph.operands[part]
    if isinstance(part, Numbers):
        return Operand.constant("tiling", np.array(part.values, "<i4"))
    original = graph.operands[part.operand]
    if isinstance(part, Tile):
        return original.resized(part.shape)
    values = original.array().take(part.channels, part.axis)
    quantization = original.quantization
    if quantization is not None and len(quantization.scales) > 1:
        own = slice(part.channels.start, part.channels.stop)
        zero_points = quantization.zero_points[own] or quantization.zero_points
        quantization = StoredQuantization(
            quantization.scales[own], zero_points, axis=quantization.axis
        )
    return original.resized(values.shape, quantization=quantization).holding(values.tobytes())


class _Builder:
    """Appends the operands that steps need. Equal constants are made once."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.operands = list(graph.operands)
        self._made: dict[Input, int] = {}

    def operation(self, step: NewOperator) -> Operation:
        inputs = tuple(None if part is None else self._index(part) for part in step.inputs)
        return replace(unwired(step), inputs=inputs, outputs=(self._index(step.output),))

    def _index(self, part: Tile | Numbers | Share | int) -> int:
        if isinstance(part, int):
            return part
        if isinstance(part, Tile) and part.is_whole:
            return part.operand
        if part not in self._made:
            # A short name, since every byte of it is flash.
            name = f"tile/{len(self._made)}"
            self._made[part] = len(self.operands)
            self.operands.append(replace(operand_of(self._graph, part), name=name))
        return self._made[part]
