"""The geometry of a convolution or a pool: which inputs each output value reads."""

import math
from typing import NamedTuple

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.ir.graph import Graph, Operand, Operation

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
    def padding(self) -> int:
        """The positions by which the first window starts before the image."""
        return self._overhang // 2

    @property
    def end_padding(self) -> int:
        """The positions by which the last window ends after it."""
        return self._overhang - self.padding

    @property
    def _overhang(self) -> int:
        return max(0, (self.out_size - 1) * self.stride + self.reach - self.size)

    def first_reads(self) -> Int64Array:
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

    def _lead(self, axis: int, first_reads: Int64Array) -> int:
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
    source, output, options = images[0], images[-1], operation.options
    weights = images[1] if convolves else None

    rows, columns = (
        Axis(
            size=source.shape[axis],
            taps=weights.shape[axis] if weights else options.get(f"filter_{name}", 0),
            stride=options.get(f"stride_{name}", 0),
            dilation=options.get(f"dilation_{name}", 1),
            same_padding=options.get("padding") == "SAME",
        )
        for axis, name in ((1, "h"), (2, "w"))
    )
    if any(min(axis.taps, axis.stride, axis.dilation) < 1 for axis in (rows, columns)):
        return None
    if output.shape[:3] != (source.shape[0], rows.out_size, columns.out_size):
        return None
    return Window(operation.type, source, output, weights, rows, columns)


def step_of(operand: Operand, axis: int) -> int:
    """Return the bytes from one index to the next along an axis."""
    return operand.size // math.prod(operand.shape[: axis + 1])


def _is_image(operand: Operand) -> bool:
    return len(operand.shape) == 4 and all(0 < side <= _MAX_SIDE for side in operand.shape)
