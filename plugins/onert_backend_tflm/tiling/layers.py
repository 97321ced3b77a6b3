"""The operators that can be computed a part at a time, exactly. All others are left alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onert_backend import Graph, InvalidInputError, Operand, Operation, Role
from onert_backend.targets import multiply_accumulates
from onert_backend_tflm.kernels.window import Window, window_of

ROWS, COLUMNS, CHANNELS = 1, 2, 3  # the axes of an image, after the batch

_ELEMENTWISE_NAMES = """
    ADD SUB MUL DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE PRELU QUANTIZE DEQUANTIZE
    RELU RELU6 LEAKY_RELU ELU HARD_SWISH LOGISTIC TANH ABS NEG SQUARE SQRT RSQRT EXP LOG
"""
ELEMENTWISE = frozenset(_ELEMENTWISE_NAMES.split())
RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")


class Margins(NamedTuple):
    """The rows, columns and channels of zeros around an image."""

    top: int
    bottom: int
    left: int
    right: int
    front: int = 0
    back: int = 0


class Layer(NamedTuple):
    """An operator whose rows of output each need only some rows of its images.

    Attributes:
        images: The inputs that are taken a part at a time. The others are taken whole.
        window: That of a convolution or a pool.
        margins: Those of a PAD.
        can_be_padded: Whether a PAD before it gives the same bits as its own SAME padding.
    """

    position: int
    operation: Operation
    images: tuple[int, ...]
    window: Window | None = None
    margins: Margins | None = None
    can_be_padded: bool = False

    @property
    def output(self) -> int:
        return self.operation.outputs[0]

    @property
    def fails_on_one_row(self) -> bool:
        """Whether Helium's kernel for an input of height 1 could misplace its windows."""
        if self.window is None or self.window.weights is None:
            return False
        rows, columns = self.window.rows, self.window.columns
        return rows.taps == 1 and columns.taps > 1 and columns.stride > 1


def layers_of(graph: Graph) -> list[Layer | None]:
    """Return the layer of each operation in the main subgraph, or None if it must stay whole."""
    operations = graph.subgraphs[0].operations
    return [_layer(graph, position, operation) for position, operation in enumerate(operations)]


def total_work(graph: Graph) -> int:
    """Return the multiply-accumulates of the main subgraph's convolutions and dense layers."""
    operations = graph.subgraphs[0].operations
    return sum(multiply_accumulates(graph, op) for op in operations if op.type != "BATCH_MATMUL")


def _layer(graph: Graph, position: int, operation: Operation) -> Layer | None:
    source = operation.inputs[0] if operation.inputs else None
    if operation.custom or source is None or len(operation.outputs) != 1:
        return None
    layer = None
    if operation.type in ELEMENTWISE:
        layer = _elementwise(graph, position, operation)
    elif operation.type == "CONCATENATION":
        joins_rows = operation.options.get("axis", 0) % 4 <= ROWS
        layer = None if joins_rows else Layer(position, operation, _distinct_inputs(operation))
    elif operation.type == "PAD":
        margins = _margins(graph, operation)
        layer = margins and Layer(position, operation, (source,), margins=margins)
    elif (window := window_of(graph, operation)) and source not in operation.inputs[1:]:
        layer = Layer(position, operation, (source,), window, can_be_padded=_ignores_zeros(window))
    if layer is None or not all(
        _can_be_cut(graph.operands[i]) for i in (*layer.images, layer.output)
    ):
        return None
    # Such a layer may be wrong as it stands, and then any change to it changes the bits.
    is_one_row = graph.operands[layer.images[0]].shape[ROWS] == 1
    return None if is_one_row and layer.fails_on_one_row else layer


def _can_be_cut(operand: Operand) -> bool:
    """Return whether SLICE, PAD and CONCATENATION all take a tensor, and keep its meaning."""
    if operand.role is not Role.ACTIVATION or len(operand.shape) != 4 or not operand.size:
        return False
    quantization = operand.quantization
    if quantization is None or len(quantization.scales) != 1:
        return operand.data_type == "float32"
    if operand.data_type == "int16":  # PAD fills it with 0, whatever its zero point.
        return not any(quantization.zero_points)
    return operand.data_type in ("float32", "int8")


def _distinct_inputs(operation: Operation) -> tuple[int, ...]:
    return tuple(dict.fromkeys(operation.given_inputs))


def _elementwise(graph: Graph, position: int, operation: Operation) -> Layer | None:
    shape = graph.operands[operation.outputs[0]].shape
    shapes = {index: graph.operands[index].shape for index in operation.given_inputs}
    images = tuple(index for index, each in shapes.items() if each == shape)
    others_are_one_row = all(each[-3:-2] in ((), (1,)) for each in shapes.values() if each != shape)
    return Layer(position, operation, images) if images and others_are_one_row else None


def _margins(graph: Graph, operation: Operation) -> Margins | None:
    """Return what a PAD adds to an image, if it leaves the batch alone."""
    added = paddings_in(graph, operation)
    if added is None or len(added) != 4 or added[0].any():
        return None
    return Margins(*added[ROWS:].ravel().tolist())


def paddings_in(graph: Graph, operation: Operation) -> NDArray[np.int32] | None:
    """Return what a PAD adds before and after each axis, if the file has that, and it is sound."""
    if len(operation.given_inputs) != 2:
        return None
    source, amounts = (graph.operands[index] for index in operation.given_inputs)
    if (amounts.shape, amounts.data_type) != ((len(source.shape), 2), "int32"):
        return None
    try:
        added = amounts.array()
    except InvalidInputError:
        return None
    padded_shape = tuple((source.shape + added.sum(axis=1)).tolist())
    is_sound = (added >= 0).all() and padded_shape == graph.operands[operation.outputs[0]].shape
    return added if is_sound else None


def _ignores_zeros(window: Window) -> bool:
    """Return whether zeros that are really there count as little as those of SAME padding."""
    if window.weights is None:  # A pool would take them into its maximum or its average.
        return False
    if not window.weights.is_float:
        return True
    try:
        return bool(np.isfinite(window.weights.array()).all())  # Zero times infinity is not zero.
    except InvalidInputError:
        return False
