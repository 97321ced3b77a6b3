"""Standing sequences upright, so that their steps are rows, which can be cut into strips.

A converter spells a Conv1D as a convolution of height 1, between reshapes. The shapes
(batch, steps, channels), (batch, 1, steps, channels) and (batch, steps, 1, channels) hold the same
bytes in the same order, and so do a filter and its transpose when one side is 1. So turning an
operator moves no value, and the reshapes between turned operators can go.
"""

from dataclasses import replace

import numpy as np

from onert_backend import Graph, Operand, Operation, Role
from onert_backend.targets import Shape
from onert_backend_tflm.kernels.window import Window, window_of
from onert_backend_tflm.tiling.layers import ELEMENTWISE, RESHAPES, paddings_in

_PAIRED_OPTIONS = ("stride", "dilation", "filter")  # Each has an _h and a _w.


def stood_upright(graph: Graph) -> Graph:
    """Return the graph with its windows of height 1 turned. It is not compacted."""
    main, *bodies = graph.subgraphs
    if not turnable_windows(graph):
        return graph
    rewrite = _Rewrite(graph)
    for operation in main.operations:
        rewrite.add(operation)
    rewrite.restore(main.outputs)
    main = replace(main, operations=tuple(rewrite.operations))
    return replace(graph, operands=tuple(rewrite.operands), subgraphs=(main, *bodies))


def turnable_windows(graph: Graph) -> int:
    """Count the main subgraph's convolutions and pools that slide along one row."""
    windows = (window_of(graph, operation) for operation in graph.subgraphs[0].operations)
    return sum(map(_is_lying, windows))


def _is_lying(window: Window | None) -> bool:
    if window is None or (window.weights and window.weights.role is not Role.CONSTANT):
        return False
    is_one_row = window.rows.size == window.rows.taps == 1
    return is_one_row and window.columns.size > 1 and _upright_shape(window.source) is not None


def _upright_shape(operand: Operand) -> Shape | None:
    """Return the shape in which a sequence's steps are rows. None for any other tensor."""
    if operand.role is not Role.ACTIVATION:
        return None
    match operand.shape:
        case (batch, steps, depth) | (batch, 1, steps, depth) | (batch, steps, 1, depth):
            return batch, steps, 1, depth
    return None


class _Rewrite:
    """The new operations, in order. A tensor is reshaped only when an operation needs it so."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.operands = list(graph.operands)
        self.operations: list[Operation] = []
        self._upright: dict[int, int] = {}  # the tensor that has each sequence's values, upright
        self._unwritten: set[int] = set()  # the sequences that exist only upright

    def add(self, operation: Operation) -> None:
        """Add an operation of the old graph, turned if it can be."""
        if self._only_renames(operation):
            self._upright[operation.outputs[0]] = self._upright[operation.given_inputs[0]]
            self._unwritten.add(operation.outputs[0])
        elif turned := self._turned(operation):
            (output,) = operation.outputs
            upright = self._upright_form(output)
            self.operations.append(replace(turned, outputs=(upright,)))
            if upright != output:
                self._unwritten.add(output)
        else:
            self.restore(operation.given_inputs)
            self.operations.append(operation)

    def restore(self, tensors: tuple[int, ...]) -> None:
        """Have these tensors in their old shapes."""
        for index in tensors:
            if index in self._unwritten:
                self._unwritten.remove(index)
                self._reshape(self._upright[index], index)

    def _only_renames(self, operation: Operation) -> bool:
        if operation.custom or operation.type not in RESHAPES or len(operation.outputs) != 1:
            return False
        if operation.inputs[0] not in self._upright:
            return False
        source = self.operands[operation.given_inputs[0]]
        output = self.operands[operation.outputs[0]]
        is_alike = (source.data_type, source.quantization) == (
            output.data_type,
            output.quantization,
        )
        return is_alike and _upright_shape(source) == _upright_shape(output)

    def _turned(self, operation: Operation) -> Operation | None:
        """Return an operation that reads upright sequences, if there is one with the same bits."""
        if operation.custom or len(operation.outputs) != 1:
            return None
        if _upright_shape(self.operands[operation.outputs[0]]) is None:
            return None
        window = window_of(self._graph, operation)
        if window and _is_lying(window):
            return self._turned_window(operation, window)
        if window and window.columns.size == window.output.shape[2] == 1:
            return self._reading_upright(operation) if _upright_shape(window.source) else None
        if operation.type == "PAD":
            return self._turned_pad(operation)
        return self._turned_elementwise(operation) if operation.type in ELEMENTWISE else None

    def _turned_window(self, operation: Operation, window: Window) -> Operation:
        options = dict(operation.options)
        for name in _PAIRED_OPTIONS:
            if (height := f"{name}_h") in options and (width := f"{name}_w") in options:
                options[height], options[width] = options[width], options[height]
        turned = self._reading_upright(replace(operation, options=options))
        if window.weights is None:
            return turned
        filters, _, taps, depth = window.weights.shape
        weights = self._new(replace(window.weights, shape=(filters, taps, 1, depth)))
        return replace(turned, inputs=(turned.inputs[0], weights, *turned.inputs[2:]))

    def _turned_pad(self, operation: Operation) -> Operation | None:
        added = paddings_in(self._graph, operation)
        if added is None or operation.inputs[0] not in self._upright:
            return None
        source = self.operands[operation.given_inputs[0]]
        is_lying = len(source.shape) == 4 and source.shape[1] == 1
        steps = 2 if is_lying else 1
        if np.delete(added, [steps, -1], axis=0).any():
            return None
        amounts = np.array([(0, 0), added[steps], (0, 0), added[-1]], "<i4")
        paddings = self._new(Operand.constant("upright", amounts))
        return replace(operation, inputs=(self._upright[operation.given_inputs[0]], paddings))

    def _turned_elementwise(self, operation: Operation) -> Operation | None:
        shape = self.operands[operation.outputs[0]].shape
        inputs = {index: self.operands[index] for index in operation.given_inputs}
        sequences = [
            i for i, each in inputs.items() if each.shape == shape and _upright_shape(each)
        ]
        others = [each for index, each in inputs.items() if index not in sequences]
        varies_by_channel = all(set(each.shape[:-1]) <= {1} for each in others)
        if not varies_by_channel or self._upright.keys().isdisjoint(sequences):
            return None
        self.restore(tuple(index for index in inputs if index not in sequences))
        upright: dict[int | None, int] = {index: self._stood(index) for index in sequences}
        return replace(operation, inputs=tuple(upright.get(i, i) for i in operation.inputs))

    def _reading_upright(self, operation: Operation) -> Operation:
        self.restore(operation.given_inputs[1:])
        source = self._stood(operation.given_inputs[0])
        return replace(operation, inputs=(source, *operation.inputs[1:]))

    def _stood(self, index: int) -> int:
        """Return the tensor that has a sequence's values upright, and make it if need be."""
        if index not in self._upright and (upright := self._upright_form(index)) != index:
            self._reshape(index, upright)
        return self._upright[index]

    def _upright_form(self, index: int) -> int:
        """A new tensor keeps the name and the origin, so that the self-check compares the two."""
        operand = self.operands[index]
        shape = _upright_shape(operand)
        assert shape is not None
        self._upright[index] = (
            index if shape == operand.shape else self._new(operand.resized(shape))
        )
        return self._upright[index]

    def _reshape(self, source: int, output: int) -> None:
        shape = np.array(self.operands[output].shape, "<i4")
        inputs = source, self._new(Operand.constant("upright", shape))
        self.operations.append(Operation(type="RESHAPE", inputs=inputs, outputs=(output,)))

    def _new(self, operand: Operand) -> int:
        self.operands.append(operand)
        return len(self.operands) - 1
