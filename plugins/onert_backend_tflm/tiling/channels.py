"""Computing a convolution, and the layers after it that keep channels apart, a group at a time.

No value is computed twice. Each group has its own part of the weights.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from onert_backend import Graph, InvalidInputError, Operand
from onert_backend_tflm.tiling.layers import CHANNELS, ROWS, Layer
from onert_backend_tflm.tiling.sketch import (
    MAX_CONCATENATED,
    Input,
    NewOperator,
    Share,
    Sketch,
    Tile,
)

_VECTOR = 4  # Tuned kernels take so many channels at once.


class Groups(NamedTuple):
    """A way to cut a run of layers by channels."""

    parts: int

    def sketch(self, graph: Graph, layers: Sequence[Layer]) -> list[NewOperator] | None:
        """Return the steps that replace the layers, or None if they cannot be cut like this."""
        depth = graph.operands[layers[0].output].shape[CHANNELS]
        if not 2 <= self.parts <= min(depth, MAX_CONCATENATED) or not _can_split(graph, layers):
            return None
        grain = _VECTOR if depth % _VECTOR == 0 and depth >= _VECTOR * self.parts else 1
        edges = (depth // grain * k // self.parts * grain for k in range(self.parts + 1))
        sketch = Sketch(graph)
        groups = [_group(graph, sketch, layers, range(*ends)) for ends in pairwise(edges)]
        return sketch.finish(groups, CHANNELS)

    def __str__(self) -> str:
        return f"{self.parts} groups of channels"


def _group(graph: Graph, sketch: Sketch, layers: Sequence[Layer], channels: range) -> Tile:
    source = layers[0].images[0]
    parts: dict[int | None, Input] = {source: sketch.whole(source)}
    for layer in layers:
        parts |= {index: Share(index, axis, channels) for index, axis in _weights(layer)}
        inputs = tuple(parts.get(index, index) for index in layer.operation.inputs)
        rows = range(graph.operands[layer.output].shape[ROWS])
        parts[layer.output] = tile = sketch.tile(layer.output, rows, len(channels))
        sketch.steps.append(NewOperator(layer.operation.type, inputs, tile, layer))
    return tile


def _weights(layer: Layer) -> list[tuple[int, int]]:
    """Return a layer's filter and bias, each with the axis that counts the output's channels."""
    if layer.window is None:
        return []
    filter_axis = 0 if layer.operation.type == "CONV_2D" else CHANNELS
    return list(zip(layer.operation.given_inputs[1:], (filter_axis, 0), strict=False))


def _can_split(graph: Graph, layers: Sequence[Layer]) -> bool:
    first, *rest = layers
    if first.operation.type != "CONV_2D" or first.window is None or first.window.is_grouped:
        return False
    depth = graph.operands[first.output].shape[CHANNELS]
    inner = {layer.output for layer in layers}
    for layer in rest:
        mixes_channels = layer.operation.type == "CONV_2D"
        is_as_deep = graph.operands[layer.output].shape[CHANNELS] == depth
        if mixes_channels or not is_as_deep or not inner.issuperset(layer.images):
            return False
        others = set(layer.operation.given_inputs).difference(layer.images)
        is_elementwise = not (layer.window or layer.margins)
        if is_elementwise and any(graph.operands[i].shape[-1:] not in ((), (1,)) for i in others):
            return False
    weights = (pair for layer in layers for pair in _weights(layer))
    return all(_can_share(graph.operands[index], axis, depth) for index, axis in weights)


def _can_share(weights: Operand, axis: int, depth: int) -> bool:
    try:
        weights.array()
    except InvalidInputError:  # They are computed, or packed.
        return False
    if weights.shape[axis : axis + 1] != (depth,):
        return False
    return weights.quantization is None or len(weights.quantization.scales) in (0, 1, depth)
