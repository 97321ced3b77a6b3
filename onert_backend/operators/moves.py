"""Operators that only move values, each as the boxes that it copies."""

import itertools
import math
from collections.abc import Sequence

from onert_backend.ir.operand import Shape
from onert_backend.operators.layers import Around, Box, Layer, Move, Rearrangement
from onert_backend.operators.reading import Reading, at_rank, axis_of, require, require_broadcast
from onert_backend.program.constants import transposed_axes


def strides_of(shape: Shape) -> tuple[int, ...]:
    """Return how far apart a dense tensor's values lie. Along an axis of 1 that is taken as 0."""
    return tuple(math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape))


def reshape(node: Reading) -> Rearrangement:
    return _filling((node.count,), 0, (1,))


def is_reshape(layer: Layer, shape: Shape) -> bool:
    """Return whether a layer gives the values of a first input of this shape, as they are."""
    return isinstance(layer, Rearrangement) and layer == _filling((math.prod(shape),), 0, (1,))


def transpose(node: Reading) -> Rearrangement:
    axes = transposed_axes(node.graph, node.operation)
    require(axes is not None, "its order of axes is no constant")
    shape = node.shape(0)
    strides = strides_of(shape)
    require(node.output == tuple(shape[axis] for axis in axes or ()))
    return _filling(node.output, 0, [strides[axis] for axis in axes or ()])


def broadcast(node: Reading) -> Rearrangement:
    shape = at_rank(node.shape(0), len(node.output))
    require_broadcast([shape, node.output], node.output)
    return _filling(node.output, 0, strides_of(shape))


def sliced(node: Reading, ranges: Sequence[range]) -> Rearrangement:
    """Describe a slice, given the positions that it takes on each axis."""
    shape = node.shape(0)
    taken = tuple(map(len, ranges))
    require(len(ranges) == len(shape) and math.prod(taken) == math.prod(node.output))
    require(all(each.step > 0 for each in ranges), "it steps backwards")
    require(all(0 <= each[0] <= each[-1] < size for each, size in zip(ranges, shape, strict=True)))
    strided = list(zip(ranges, strides_of(shape), strict=True))
    start = sum(each.start * stride for each, stride in strided)
    return _filling(taken, start, [each.step * stride for each, stride in strided])


def pad(node: Reading, before: Sequence[int], after: Sequence[int], place: int) -> Rearrangement:
    """Describe a pad with zeros, or with the number in the input at `place` if there is one."""
    shape = node.shape(0)
    require(len(before) == len(after) == len(shape))
    require(min(*before, *after, 0) == 0, "it crops")
    require(node.output == tuple(map(sum, zip(before, shape, after, strict=True))))
    node.require_setting(place)
    strides = strides_of(node.output)
    start = sum(margin * stride for margin, stride in zip(before, strides, strict=True))
    move = Move(shape, Box(0, 0, strides_of(shape)), Box(0, start, strides))
    return Rearrangement((move,), is_padded=True, padding_place=place if node.has(place) else None)


def concatenation(node: Reading, axis: int) -> Rearrangement:
    """Describe a join along an axis of the output, which the inputs may lack."""
    places = [place for place in range(len(node.operation.inputs)) if node.has(place)]
    parts = {place: node.shape(place) for place in places}
    return Rearrangement(_parts_into(node.output, axis, parts))


def split(node: Reading, place: int, axis: int) -> Rearrangement:
    """Describe a cut of the input at `place`, along an axis that the outputs may lack."""
    joining = _parts_into(node.shape(place), axis, dict(enumerate(node.outputs)))
    return Rearrangement(
        tuple(Move(shape, whole._replace(place=place), part) for shape, part, whole in joining)
    )


def _parts_into(whole: Shape, axis: int, parts: dict[int, Shape]) -> tuple[Move, ...]:
    axis = axis_of(axis, len(whole))
    outer = Around.axis(whole, axis).outer
    require(all(shape[:axis] == whole[:axis] for shape in parts.values()))
    runs = [math.prod(shape[axis:]) for shape in parts.values()]
    *starts, row = itertools.accumulate(runs, initial=0)
    require(outer * row == math.prod(whole))
    return tuple(
        Move((outer, run), Box(place, 0, (run, 1)), Box(0, start, (row, 1)))
        for place, run, start in zip(parts, runs, starts, strict=True)
    )


def _filling(shape: Shape, start: int, strides: Sequence[int]) -> Rearrangement:
    """Return the one move that fills the output from a box of the first input."""
    source = Box(0, start, tuple(strides))
    return Rearrangement((Move(shape, source, Box(0, 0, strides_of(shape))),))
