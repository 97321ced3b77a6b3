"""Writing a model whose last layer is new, and has another number of outputs."""

import math
from pathlib import Path
from typing import NoReturn

import numpy as np

from onert_backend.errors import InvalidInputError
from onert_backend.formats.weights import save_weights
from onert_backend.ir.graph import Graph, Operation, Role
from onert_backend.ir.operand import Shape
from onert_backend.operators.layers import Convolution, Product
from onert_backend.operators.reading import UnsupportedError
from onert_backend.operators.translation import layer_of
from onert_backend.program.inference import is_folded
from onert_backend.program.rules import Reuse, rule_for
from onert_backend.program.weights import last_layer

# So near to zero that no class is favoured, and yet a ReLU after the layer lets a gradient through
_DEVIATION = 1e-3


def write_with_new_head(graph: Graph, classes: int, seed: int, path: Path) -> None:
    """Copy a model's file. The last layer gets small random weights, and a bias of zero."""
    operations = graph.subgraphs[0].operations
    weights, *biases = last_layer(graph)
    readers = [op for op in operations if {weights, *biases}.intersection(op.inputs)]
    head = next((reader for reader in readers if not is_folded(graph, reader)), None)
    if head is None:
        _refuse("its weights are computed")
    filter_axis, axis = _class_axes(graph, head)
    if head.inputs[1] != weights or sum(weights in each.inputs for each in operations) > 1:
        _refuse("its weights are shared with another layer")
    old = graph.operands[weights].shape[filter_axis]

    def resized(index: int, axis: int) -> Shape:
        shape = graph.operands[index].shape
        return (*shape[:axis], classes, *shape[axis + 1 :])

    shapes = {weights: resized(weights, filter_axis)}
    values = np.random.default_rng(seed).normal(0, _DEVIATION, shapes[weights])
    contents = {weights: values.astype(np.float32).tobytes()}
    for bias in biases:
        shapes[bias] = resized(bias, _axis_of(graph, graph.operands[bias].shape, old, 0))
        contents[bias] = bytes(4 * classes)
    axes = {head.outputs[0]: axis}
    for operation in operations:
        sources = [index for index in operation.given_inputs if index in axes]
        if not sources:
            continue
        _check_follows(graph, operation, {*axes, *biases})
        shape = graph.operands[operation.outputs[0]].shape
        keeps_rank = len(shape) == len(graph.operands[sources[0]].shape)
        axis = axes[sources[0]]
        axis = axis if keeps_rank and shape[axis] == old else _axis_of(graph, shape, old, 1)
        axes[operation.outputs[0]] = axis
        contents |= _new_shape(graph, operation, axis, classes)
    if graph.subgraphs[0].outputs[0] not in axes or not all(
        op.outputs[0] in axes for op in readers
    ):
        _refuse("its bias is shared with another layer")
    shapes |= {index: resized(index, axis) for index, axis in axes.items()}
    save_weights(graph, contents, path, shapes)


def _class_axes(graph: Graph, head: Operation) -> tuple[int, int]:
    """Return the axis that lists the classes in a layer's weights, and in its output."""
    last = len(graph.operands[head.outputs[0]].shape) - 1
    try:
        layer = layer_of(graph, head)
    except UnsupportedError:
        layer = None
    if isinstance(layer, Product) and len(graph.operands[head.given_inputs[1]].shape) == 2:
        return 0 if layer.transposes_right else 1, last
    if isinstance(layer, Convolution) and layer.groups == 1 and not layer.filters_last:
        return 0, last if layer.channels_last else 1
    _refuse(f"it is a {head.type}, and no dense layer or plain convolution")
    return None


def _axis_of(graph: Graph, shape: Shape, classes: int, first: int) -> int:
    """Find the classes in a shape, from an axis on. Of several, take the format's channels."""
    axes = [axis for axis in range(first, len(shape)) if shape[axis] == classes]
    if not axes:
        _refuse(f"a tensor of shape {shape} after it has no axis for the classes")
    return axes[0] if graph.format == "onnx" and len(shape) > 3 else axes[-1]


def _check_follows(graph: Graph, operation: Operation, resized: set[int]) -> None:
    """Refuse an operator after the head that takes other values for each class."""
    for operand in (graph.operands[i] for i in operation.given_inputs if i not in resized):
        if operand.is_float and math.prod(operand.shape) > 1:
            _refuse(f'the {operation.type} after it also takes "{operand.name}"')


def _new_shape(graph: Graph, operation: Operation, axis: int, classes: int) -> dict[int, bytes]:
    """Return new bytes for the constant that states a reshape's result, if it has the classes."""
    is_reshape = rule_for(operation).reuse is Reuse.VIEW and operation.type.upper() == "RESHAPE"
    if not is_reshape or len(operation.given_inputs) < 2:
        return {}
    index = operation.given_inputs[1]
    stated = graph.operands[index]
    if stated.role is not Role.CONSTANT or stated.content is None:
        return {}  # If it has the old number after all, the copy fails its check.
    sizes = stated.array().copy()
    if sizes.flat[axis] <= 0:  # It follows the input.
        return {}
    if sum(index in each.inputs for each in graph.subgraphs[0].operations) > 1:
        _refuse(f'the shape "{stated.name}" after it is shared with another operator')
    sizes.flat[axis] = classes
    return {index: sizes.tobytes()}


def _refuse(reason: str) -> NoReturn:
    raise InvalidInputError(
        f"The model's last layer cannot be replaced: {reason}. Export the model with the head "
        "that you need."
    )
