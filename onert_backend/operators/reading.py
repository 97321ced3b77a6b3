"""Reading one operator of a graph, and refusing what no layer describes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import Graph, Operand, Operation, Role
from onert_backend.ir.operand import Shape


class UnsupportedError(InvalidInputError):
    """A set has no kernel for an operator. The message is a clause that says why, or is empty."""


def require(condition: object, reason: str = "its shapes do not fit together") -> None:
    """Raise an UnsupportedError unless the condition holds."""
    if not condition:
        raise UnsupportedError(reason)


class Reading:
    """An operator with its tensors. Asking for a shape checks that the tensor is dense float32."""

    def __init__(self, graph: Graph, operation: Operation) -> None:
        self.graph = graph
        self.operation = operation
        self.options = operation.options

    def has(self, place: int) -> bool:
        """Return whether an input is given. ONNX also leaves one out by making it empty."""
        inputs = self.operation.inputs
        return place < len(inputs) and inputs[place] is not None and self.input(place).size > 0

    def input(self, place: int) -> Operand:
        inputs = self.operation.inputs
        index = inputs[place] if place < len(inputs) else None
        if index is None:
            raise UnsupportedError(f"its input {place} is missing")
        return self.graph.operands[index]

    def shape(self, place: int) -> Shape:
        return _dense_shape(self.input(place))

    @property
    def outputs(self) -> list[Shape]:
        return [_dense_shape(self.graph.operands[index]) for index in self.operation.outputs]

    @property
    def output(self) -> Shape:
        """The shape of the first output. Any other, such as a mask, must go unused."""
        require(self.operation.outputs)
        first, *others = self.operation.outputs
        for subgraph in self.graph.subgraphs if others else ():
            read = (index for operation in subgraph.operations for index in operation.inputs)
            require({*others}.isdisjoint((*read, *subgraph.outputs)), "it has a second output")
        return _dense_shape(self.graph.operands[first])

    @property
    def count(self) -> int:
        """The values of an operator whose output is as large as its first input."""
        require(math.prod(self.shape(0)) == math.prod(self.output))
        return math.prod(self.output)

    def known(self, place: int) -> NDArray[Any] | None:
        """Return the values of an input of integers or truths, if they are the same in each run."""
        operand = self.input(place)
        is_stored = operand.content is not None and operand.role is Role.CONSTANT
        return operand.array() if is_stored and not operand.is_float else operand.known_values

    def integers(self, place: int) -> list[int]:
        values = self.known(place)
        if values is None:
            raise UnsupportedError(f'its input "{self.input(place).name}" is no constant')
        return values.ravel().tolist()

    def require_setting(self, place: int) -> None:
        """Require that an input, if it is given, is one number that no run changes."""
        if self.has(place):
            is_constant = self.input(place).role is Role.CONSTANT
            require(is_constant and math.prod(self.shape(place)) == 1, "it has a computed setting")


def _dense_shape(operand: Operand) -> Shape:
    require(operand.data_type == "float32", f'"{operand.name}" is {operand.data_type}, not float32')
    require(operand.size == 4 * math.prod(operand.shape), f'"{operand.name}" is sparse')
    require(operand.size, f'"{operand.name}" is empty')
    return operand.shape


def axis_of(axis: int, rank: int) -> int:
    """Count an axis from the front."""
    require(-rank <= axis < rank)
    return axis % rank


def axes_of(axes: Iterable[int], rank: int) -> list[int]:
    """Count some axes from the front."""
    return [axis_of(axis, rank) for axis in axes]


def at_rank(shape: Shape, rank: int) -> Shape:
    """Put ones before a shape, as broadcasting does."""
    return (1,) * (rank - len(shape)) + shape


def require_broadcast(shapes: Sequence[Shape], output: Shape) -> None:
    """Require that some shapes broadcast to exactly one of the same rank."""
    require(all(len(shape) == len(output) for shape in shapes))
    sizes = np.array(shapes, np.int64).reshape(len(shapes), len(output))
    require(((sizes == 1) | (sizes == output)).all() and (sizes.max(axis=0) == output).all())
