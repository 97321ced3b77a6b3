"""A light sketch of the operators that replace a run of layers.

A search draws thousands of sketches, and only the chosen ones become a Graph's operations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from onert_backend import Graph
from onert_backend.targets import Shape
from onert_backend_tflm.tiling.layers import ROWS, Layer, Margins

MAX_CONCATENATED = 10  # TFLite Micro's limit


@dataclass(eq=False, slots=True)
class Tile:
    """A part of one of the graph's tensors, as a tensor of its own.

    Attributes:
        top: The row of the tensor that is its first. With padding, that can be negative.
        is_whole: Whether it is that tensor itself.
    """

    operand: int
    top: int
    shape: Shape
    size: int
    is_whole: bool = False

    @property
    def rows(self) -> range:
        return range(self.top, self.top + self.shape[ROWS])


class Numbers(NamedTuple):
    """A new constant of int32."""

    values: tuple[int, ...] | tuple[tuple[int, int], ...]


class Share(NamedTuple):
    """The part of a weight or a bias that makes some channels."""

    operand: int
    axis: int
    channels: range


# An integer is one of the graph's operands, taken as it is.
Input: TypeAlias = Tile | Numbers | Share | int | None


class NewOperator(NamedTuple):
    """One new operator.

    Attributes:
        layer: The one that it is a copy of, if any.
        option: A copy's padding, if it has a window, or the axis of a CONCATENATION.
    """

    type: str
    inputs: tuple[Input, ...]
    output: Tile
    layer: Layer | None = None
    option: str | int | None = None


class Sketch:
    """Steps in the order that they run. Each method adds what it needs, and returns the result."""

    def __init__(self, graph: Graph) -> None:
        self.steps: list[NewOperator] = []
        self._operands = graph.operands
        self._wholes: dict[int, Tile] = {}

    def whole(self, operand: int) -> Tile:
        """Return one of the graph's tensors."""
        if operand not in self._wholes:
            tensor = self._operands[operand]
            self._wholes[operand] = Tile(operand, 0, tensor.shape, tensor.size, is_whole=True)
        return self._wholes[operand]

    def tile(self, operand: int, rows: range, channels: int | None = None) -> Tile:
        """Return a new tile for a step to write, by default with all the channels."""
        tensor = self._operands[operand]
        batch, height, width, depth = tensor.shape
        channels = channels or depth
        size = tensor.size // (height * depth) * len(rows) * channels
        return Tile(operand, rows.start, (batch, len(rows), width, channels), size)

    def sliced(self, tile: Tile, rows: range) -> Tile:
        """Return some rows of a tile."""
        if rows == tile.rows:
            return tile
        part = self.tile(tile.operand, rows)
        begin = Numbers((0, rows.start - tile.top, 0, 0))
        # -1 takes all that there is, so slices of different tensors share this constant.
        self.steps.append(
            NewOperator("SLICE", (tile, begin, Numbers((-1, len(rows), -1, -1))), part)
        )
        return part

    def padded(self, tile: Tile, margins: Margins) -> Tile:
        """Return a tile with rows and columns of zeros around it."""
        batch, height, width, depth = tile.shape
        top, bottom, left, right, _, _ = margins
        shape = batch, top + height + bottom, left + width + right, depth
        size = tile.size // (height * width) * shape[1] * shape[2]
        padded = Tile(tile.operand, tile.top - top, shape, size)
        self.steps.append(NewOperator("PAD", (tile, paddings_of(margins)), padded))
        return padded

    def joined(self, tiles: Sequence[Tile]) -> Tile:
        """Return tiles that follow each other down a tensor as one."""
        if len(tiles) == 1:
            return tiles[0]
        joined = self.tile(tiles[0].operand, range(tiles[0].top, tiles[-1].rows.stop))
        self.steps.append(NewOperator("CONCATENATION", tuple(tiles), joined, option=ROWS))
        return joined

    def finish(self, tiles: list[Tile], axis: int) -> list[NewOperator]:
        """Put a tensor together from all its tiles, and return the steps."""
        first = 0
        while (excess := len(tiles) - MAX_CONCATENATED) > 0:  # Only strips come in such numbers.
            group = slice(first, first + min(excess + 1, MAX_CONCATENATED))
            tiles[group] = [self.joined(tiles[group])]
            first += 1
        whole = self.whole(tiles[0].operand)
        return [*self.steps, NewOperator("CONCATENATION", tuple(tiles), whole, option=axis)]


def paddings_of(margins: Margins) -> Numbers:
    """Return the second input of a PAD."""
    top, bottom, left, right, front, back = margins
    return Numbers(((0, 0), (top, bottom), (left, right), (front, back)))
