"""The geometry of a convolution or a pool: which inputs each output value reads."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onert_backend import Graph, Operand, Operation
from onert_backend.targets import Shape
from onert_backend_tflm.kernels.kernel import OUTPUT, Node, require

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_POOLS = ("MAX_POOL_2D", "AVERAGE_POOL_2D")
_MAX_SIDE = 2**15 - 1  # CMSIS-NN counts positions in 16 bits.


class Axis(NamedTuple):
    """How a window slides along the rows or the columns of an image."""

    size: int
    taps: int
    stride: int
    dilation: int
    same_padding: bool

    @property
    def reach(self) -> int:
        """The positions from the window's first tap to its last."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def out_size(self) -> int:
        """The positions of the output."""
        starts = self.size if self.same_padding else self.size - self.reach + 1
        return -(-starts // self.stride)

    @property
    def overhang(self) -> int:
        """How far the windows reach past the image, at both ends together. It can be negative."""
        return (self.out_size - 1) * self.stride + self.reach - self.size

    @property
    def padding(self) -> int:
        """The positions by which the first window starts before the image."""
        return max(self.overhang, 0) // 2

    @property
    def end_padding(self) -> int:
        """The positions by which the last window ends after it."""
        return max(self.overhang, 0) - self.padding

    @property
    def is_padded_evenly(self) -> bool:
        """Whether there is as much padding after the image as before it."""
        return self.end_padding == self.padding

    def first_reads(self) -> NDArray[np.int64]:
        """Return, for each position of the output, the lowest one of the input that it reads."""
        origin = np.arange(self.out_size, dtype=np.int64) * self.stride - self.padding
        first_inside = np.where(origin < 0, origin % self.dilation, origin)
        return np.minimum(first_inside, self.size - 1)


class Window(NamedTuple):
    """A convolution or a pool. Its images have the axes batch, row, column and channel.

    A loop's *lead* is the most by which the offset that it writes in the output passes the lowest
    that it reads in the input. Both offsets are sums over the four loops, so each loop's worst
    case is found alone, and the leads add up.
    """

    type: str
    source: Operand
    output: Operand
    weights: Operand | None
    rows: Axis
    columns: Axis

    @property
    def axes(self) -> tuple[Axis, Axis]:
        """The rows and the columns."""
        return self.rows, self.columns

    @property
    def taps(self) -> int:
        """The pixels of the input that one window reads."""
        return self.rows.taps * self.columns.taps

    @property
    def depth(self) -> int:
        """The channels of the input."""
        return self.source.shape[3]

    @property
    def out_depth(self) -> int:
        """The channels of the output."""
        return self.output.shape[3]

    @property
    def out_pixels(self) -> int:
        """The pixels of one image of the output."""
        return self.rows.out_size * self.columns.out_size

    @property
    def has_padding(self) -> bool:
        """Whether the first window starts before the image. The last may leave it regardless."""
        return self.rows.padding > 0 or self.columns.padding > 0

    @property
    def is_dilated(self) -> bool:
        """Whether its taps have gaps between them."""
        return max(self.rows.dilation, self.columns.dilation) > 1

    @property
    def is_pointwise_at_stride_1(self) -> bool:
        """Whether each pixel of the output is made from the same one of the input."""
        return self.taps == self.rows.stride == self.columns.stride == 1

    @property
    def is_grouped(self) -> bool:
        """Whether it is a full convolution whose filters each see only some of the channels."""
        if self.type != "CONV_2D" or self.weights is None:
            return False
        return self.weights.shape[3] != self.source.shape[3]

    @property
    def row_size(self) -> int:
        """The bytes of one row of the output."""
        return step_of(self.output, 1)

    @property
    def pixel_size(self) -> int:
        """The bytes of one pixel of the output."""
        return step_of(self.output, 2)

    def row_lead(self) -> int:
        """Return the lead at the start of a row of the output."""
        batches = np.arange(self.output.shape[0], dtype=np.int64)
        return self._lead(0, batches) + self._lead(1, self.rows.first_reads())

    def value_lead(self) -> int:
        """Return the lead at any one value of the output."""
        depth = self.output.shape[3]
        if self.type == "CONV_2D":  # Each output channel reads from the first input channel on.
            channels = np.zeros(depth, np.int64)
        else:
            channels = np.arange(depth, dtype=np.int64) * self.source.shape[3] // depth
        return self.row_lead() + self._lead(2, self.columns.first_reads()) + self._lead(3, channels)

    def _lead(self, axis: int, first_reads: NDArray[np.int64]) -> int:
        written = np.arange(len(first_reads), dtype=np.int64) * step_of(self.output, axis)
        return int((written - first_reads * step_of(self.source, axis)).max())


def window_of(graph: Graph, operation: Operation) -> Window | None:
    """Return an operation's geometry. None for other operators, or if its shapes do not agree."""
    convolves = operation.type in _CONVOLUTIONS
    if not convolves and operation.type not in _POOLS:
        return None
    used = (*operation.given_inputs[: 1 + convolves], *operation.outputs[:1])
    images = [graph.operands[index] for index in used]
    if len(images) != 2 + convolves or not all(map(_is_image, images)):
        return None
    source = images[0]
    output = images[-1]
    weights = images[1] if convolves else None

    rows, columns = axes_of(operation, source.shape, weights.shape if weights else None)
    if any(min(axis.taps, axis.stride, axis.dilation) < 1 for axis in (rows, columns)):
        return None
    if output.shape[:3] != (source.shape[0], rows.out_size, columns.out_size):
        return None
    return Window(operation.type, source, output, weights, rows, columns)


def window_at(node: Node) -> Window:
    """Return the geometry of a convolution as its kernel sees it, or raise CannotRunError."""
    rows, columns = axes_at(node)
    source = node.tensor(0)
    require(0 not in source.shape, "its input is empty")
    return Window(node.operation.type, source, node.tensor(OUTPUT), node.tensor(1), rows, columns)


def axes_at(node: Node, values: int = 0) -> tuple[Axis, Axis]:
    """Return the rows and the columns of a convolution, whose image is the input `values`."""
    image, weights, _ = (node.shape(slot, 4) for slot in (values, 1, OUTPUT))
    axes = axes_of(node.operation, image, weights)
    require(all(axis.stride > 0 for axis in axes), "its strides must be positive")
    return axes


def axes_of(operation: Operation, image: Shape, weights: Shape | None) -> tuple[Axis, Axis]:
    """Return the rows and the columns of a window, unchecked. A pool has no weights."""
    options = operation.options

    def axis(position: int, letter: str) -> Axis:
        return Axis(
            size=image[position],
            taps=weights[position] if weights else options.get(f"filter_{letter}", 0),
            stride=options.get(f"stride_{letter}", 0),
            dilation=options.get(f"dilation_{letter}", 1),
            same_padding=options.get("padding") == "SAME",
        )

    return axis(1, "h"), axis(2, "w")


def step_of(operand: Operand, axis: int) -> int:
    """Return the bytes from one index to the next along an axis."""
    return operand.size // math.prod(operand.shape[: axis + 1])


def _is_image(operand: Operand) -> bool:
    return len(operand.shape) == 4 and all(0 < side <= _MAX_SIDE for side in operand.shape)
