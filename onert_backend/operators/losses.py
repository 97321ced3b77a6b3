"""Choosing a loss, and finding the logits that it takes."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from onert_backend._values import whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import Graph
from onert_backend.operators.layers import (
    Activation,
    Around,
    Criterion,
    Curve,
    Layer,
    LossKind,
    Softmax,
)
from onert_backend.operators.moves import is_reshape
from onert_backend.operators.reading import UnsupportedError
from onert_backend.operators.translation import layer_of


@dataclass(frozen=True)
class Loss:
    """A loss that a set of operators computes: a mean, as in PyTorch.

    Attributes:
        kind: "cross-entropy" or "binary-cross-entropy", which take logits, or "mse".
        axis: That of the classes. By default it is the format's axis of channels.
        samples: If not None, only so many at the start of the batch count.
        weight: What the loss is multiplied by.
    """

    kind: str = LossKind.CROSS_ENTROPY
    axis: int | None = None
    samples: int | None = None
    weight: float = 1.0

    def __post_init__(self) -> None:
        for name in ("axis", "samples"):
            if getattr(self, name) is not None:
                whole_number(getattr(self, name), f"The loss's {name}", minimum=1)
        if self.kind not in tuple(LossKind):
            raise InvalidInputError(
                f'There is no loss "{self.kind}". Use one of: {", ".join(LossKind)}.'
            )

    def criterion(self, graph: Graph) -> Criterion:
        """Return this loss for a model's one output."""
        output, *others = (graph.operands[index] for index in graph.subgraphs[0].outputs)
        if others or output.data_type != "float32" or not output.shape:
            raise InvalidInputError("This loss is for one output of float32. Give a function.")
        kind = LossKind(self.kind)
        if kind is not LossKind.MEAN_SQUARED_ERROR and (ending := ending_of(graph)):
            raise InvalidInputError(
                f"{kind} takes logits, and the model ends in a {ending.name}. Plan and bind "
                "ob.ending_in_logits(graph)."
            )
        batch = output.shape[0]
        samples = batch if self.samples is None else self.samples
        if not 0 < samples <= batch:
            raise InvalidInputError(f"The loss cannot count {samples} of {batch} samples.")
        shape = Around(batch, 1, math.prod(output.shape[1:]))
        if kind is LossKind.CROSS_ENTROPY:
            axis = class_axis(graph) if self.axis is None else self.axis
            if not 0 < axis < len(output.shape):
                raise InvalidInputError(f"The output {output.shape} has no classes on axis {axis}.")
            shape = Around.axis(output.shape, axis)
        counted = shape.outer // batch * samples
        return Criterion(kind, shape, counted, self.weight / (counted * shape.inner))


class Ending(NamedTuple):
    """The last operator of a model, if it only turns logits into probabilities."""

    position: int
    name: str
    loss: LossKind
    layer: Softmax | Activation


def ending_of(graph: Graph) -> Ending | None:
    """Return the softmax or the sigmoid that gives a model's only output, views aside."""
    main = graph.subgraphs[0]
    if len(main.outputs) != 1:
        return None
    wanted = main.outputs[0]
    for position, operation in reversed(list(enumerate(main.operations))):
        if wanted not in operation.outputs:
            continue
        try:
            layer = layer_of(graph, operation)
        except UnsupportedError:
            return None
        if not is_reshape(layer, graph.operands[operation.given_inputs[0]].shape):
            return _as_ending(position, layer)
        wanted = operation.given_inputs[0]
    return None


def _as_ending(position: int, layer: Layer) -> Ending | None:
    if isinstance(layer, Softmax):
        name = "log-softmax" if layer.is_log else "softmax"
        return Ending(position, name, LossKind.CROSS_ENTROPY, layer)
    if isinstance(layer, Activation) and layer.curve is Curve.SIGMOID:
        return Ending(position, "sigmoid", LossKind.BINARY_CROSS_ENTROPY, layer)
    return None


def class_axis(graph: Graph) -> int:
    """Return the axis of the first output that lists the classes."""
    shape = graph.operands[graph.subgraphs[0].outputs[0]].shape
    if (ending := ending_of(graph)) and isinstance(ending.layer, Softmax):
        for axis in reversed(range(1, len(shape))):
            if Around.axis(shape, axis) == ending.layer.shape:
                return axis
        raise InvalidInputError("The model's softmax runs over no single axis of its output.")
    wide = [axis for axis, size in enumerate(shape) if axis and size > 1]
    if len(wide) == 1:
        return wide[0]
    is_image = len(shape) > 3
    return 1 if graph.format == "onnx" and is_image else len(shape) - 1


def ending_in_logits(graph: Graph) -> Graph:
    """Return a model without its last softmax or sigmoid, if it has one. A saved copy keeps it.

    A loss on probabilities learns nothing from an answer so wrong that its probability is zero.
    """
    ending = ending_of(graph)
    if ending is None:
        return graph
    main, *bodies = graph.subgraphs
    operations = list(main.operations)
    if isinstance(ending.layer, Softmax) and ending.layer.beta != 1:
        raise InvalidInputError("The model's softmax scales its input. Export it with a beta of 1.")
    view = "Identity" if graph.format == "onnx" else "RESHAPE"
    operations[ending.position] = replace(operations[ending.position], type=view, options={})
    batch = graph.batch
    if batch is not None:
        read_at = batch.read_at
        batch = batch._replace(read_at=lambda size: ending_in_logits(read_at(size)))
    main = replace(main, operations=tuple(operations))
    return replace(graph, subgraphs=(main, *bodies), batch=batch)
