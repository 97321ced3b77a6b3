"""The largest shapes of the operators whose shapes can depend on the data.

onnx infers these only from constants. A rule here takes over where an input's size or one of its
values is known only within limits. It returns one fact for each output, without the data type.
"""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from onert_backend.formats.onnx.facts import (
    UNBOUNDED,
    Axes,
    Axis,
    Call,
    Fact,
    MismatchError,
    at_most,
    between,
    divided,
    joined,
    larger,
    product,
)

_ONE = Axis(1)
_TO_THE_END = (2**31 - 1, 2**63 - 1)  # onnxruntime reads these so in either direction


def _non_zero(call: Call) -> list[Fact]:
    count, (low, high) = product(call[0].dims), call[0].limits
    if call[0].value is not None:
        found = Axis(int(np.count_nonzero(call[0].value)))
    else:
        found = count if np.all((low > 0) | (high < 0)) else at_most(count.size)
    return [Fact(axes=(Axis(max(1, len(call[0].dims))), found))]


def _compress(call: Call) -> list[Fact]:
    axes, axis = _along_axis_or_flat(call)
    condition = call[1]
    if condition.value is not None and axes[axis].exact:
        kept = Axis(int(condition.value[: axes[axis].size].sum()))
    else:
        kept = at_most(min(axes[axis].size or 0, condition.shape[0]))
    return [Fact(axes=_with(axes, axis, kept))]


def _unique(call: Call) -> list[Fact]:
    axes, axis = _along_axis_or_flat(call)
    distinct = at_most(axes[axis].size)
    if call[0].value is not None:
        unique = np.unique(call[0].value.astype(np.float64), axis=call.attribute("axis"))
        is_comparable = np.all(np.abs(unique) < 2**53)  # neither NaN, nor rounded
        distinct = Axis(unique.shape[axis]) if is_comparable else distinct
    lists = (distinct, axes[axis], distinct)  # the indices, the inverse and the counts
    return [Fact(axes=_with(axes, axis, distinct)), *(Fact(axes=(size,)) for size in lists)]


def _non_max_suppression(call: Call) -> list[Fact]:
    batches, classes, boxes = call[1].shape
    limit = call[2].entries()[0][1] if call.optional(2) else 0
    return [Fact(axes=(at_most(batches * classes * int(max(0, min(boxes, limit)))), Axis(3)))]


def _top_k(call: Call) -> list[Fact]:
    axis = call.attribute("axis", -1)
    low, high = call[1].entries()[0] if call.optional(1) else (call.attribute("k"),) * 2
    kept = between(low, high) if low == high else between(0, min(high, call[0].shape[axis]))
    return [Fact(axes=_with(call[0].dims, axis, kept))] * 2


def _range(call: Call) -> list[Fact]:
    start, limit, delta = (call[slot].entries()[0] for slot in range(3))
    if delta[0] <= 0 <= delta[1]:
        return [Fact(axes=(UNBOUNDED,))]
    steps = (limit[1] - start[0]) / delta[0] if delta[0] > 0 else (limit[0] - start[1]) / delta[1]
    return [Fact(axes=(at_most(max(0, math.ceil(steps))) if math.isfinite(steps) else UNBOUNDED,))]


def _as_first_input_says(call: Call) -> list[Fact]:
    return [Fact(axes=_as_axes(call[0]))]


def _expand(call: Call) -> list[Fact]:
    return [Fact(axes=_broadcast(call[0].dims, _as_axes(call[1])))]


def _elementwise(call: Call) -> list[Fact]:
    return [Fact(axes=functools.reduce(_broadcast, (fact.dims for fact in call.given)))]


def _concat(call: Call) -> list[Fact]:
    """The inputs agree on all other axes, so the tightest bound on each of those holds."""
    columns = list(zip(*(fact.dims for fact in call.given), strict=True))
    axes = tuple(min(column, key=lambda axis: (not axis.exact, axis.size)) for column in columns)
    axis = call.attribute("axis", 1)
    return [Fact(axes=_with(axes, axis, joined(columns[axis])))]


def _tile(call: Call) -> list[Fact]:
    pairs = zip(call[0].dims, _as_axes(call[1]), strict=True)
    return [Fact(axes=tuple(UNBOUNDED if b.size is None else product((a, b)) for a, b in pairs))]


def _pad(call: Call) -> list[Fact]:
    axes, padded = list(call[0].dims), _listed_axes(call, 3, len(call[0].dims))
    if not call.optional(1):
        return []
    pads = call[1].entries()
    if padded is None:  # Any axis may get the most on both sides.
        most = 2 * max([0, *(high for _, high in pads)])
        return [Fact(axes=tuple(between(0, size + most) for size in call[0].shape))]
    for axis, before, after in zip(padded, pads[: len(padded)], pads[len(padded) :], strict=True):
        size = axes[axis].size or 0
        grown = between(size + before[0] + after[0], size + before[1] + after[1])
        axes[axis] = Axis(grown.size, exact=grown.exact and axes[axis].exact)
    return [Fact(axes=tuple(axes))]


def _center_crop_pad(call: Call) -> list[Fact]:
    axes = call[0].dims
    resized = call.attribute("axes", range(len(axes)))
    for axis, size in zip(resized, _as_axes(call[1]), strict=True):
        axes = _with(axes, axis, size)
    return [Fact(axes=axes)]


def _mel_weight_matrix(call: Call) -> list[Fact]:
    shortest, longest = call[1].entries()[0]
    frequencies = between(np.floor(shortest / 2) + 1, np.floor(longest / 2) + 1)
    return [Fact(axes=(frequencies, *_as_axes(call[0])))]


def _reshape(call: Call) -> list[Fact]:
    source, total = call[0].dims, product(call[0].dims)
    if not (call.optional(1) and call[1].is_small):
        return []
    axes = [UNBOUNDED if low < 0 else between(low, high) for low, high in call[1].entries()]
    if not call.attribute("allowzero"):
        axes = _with_zeros_copied(axes, source)
    if axes.count(UNBOUNDED) != 1:
        return [Fact(axes=tuple(axes), count=total)]

    # One axis takes what the others leave. It grows if they shrink, unless the input shrinks too.
    others = [axis for axis in axes if axis != UNBOUNDED]
    varying = [axis for axis in others if not axis.exact]
    is_assumed = bool(varying) and _seem_to_come_from(varying, source)
    divisor = product(others if is_assumed else [axis for axis in others if axis.exact])
    left = divided(total, divisor.size or 1)
    axes[axes.index(UNBOUNDED)] = at_most(left.size) if varying else left
    return [Fact(axes=tuple(axes), is_assumed=is_assumed)]


def _with_zeros_copied(wanted: list[Axis], source: Axes) -> list[Axis]:
    """In a Reshape, a size of 0 stands for the input's own."""
    axes = [source[k] if axis == Axis(0) else axis for k, axis in enumerate(wanted)]
    # A size that the data decides is 0 when the input is empty, and then any shape will do. It
    # counts as a copy only where the values could otherwise outnumber the room.
    if UNBOUNDED not in axes and (product(axes).size or 0) < (product(source).size or 0):
        for k, own in enumerate(source[: len(axes)]):
            axes[k] = axes[k] if axes[k].exact else larger(axes[k], own)
    return axes


def _seem_to_come_from(varying: list[Axis], source: Axes) -> bool:
    """Return whether some axes have bounds that are multiples of those of a tensor's own."""
    own = [axis.size for axis in source if axis.size and not axis.exact]
    divides_the_whole = (product(source).size or 0) % (product(varying).size or 1) == 0
    are_multiples = (any((axis.size or 0) % size == 0 for size in own) for axis in varying)
    return divides_the_whole and all(are_multiples)


def _same_values(call: Call) -> list[Fact]:
    """Squeeze and Unsqueeze keep the count of values, whichever axes they are given."""
    return [Fact(count=product(call[0].dims))] if _has_unknown_list(call) else []


def _reduce(call: Call) -> list[Fact]:
    if not _has_unknown_list(call):
        return []
    axes = tuple(larger(axis, _ONE) for axis in call[0].dims)  # An empty axis reduces to one value.
    return [Fact(axes=axes) if call.attribute("keepdims", 1) else Fact(count=product(axes))]


def _split(call: Call) -> list[Fact]:
    axes, axis = call[0].dims, call.attribute("axis", 0)
    whole, parts = axes[axis].size or 0, len(call.node.output)
    if call.optional(1):
        sizes = [between(a, b if a == b else min(b, whole)) for a, b in call[1].entries()]
    elif axes[axis].exact or call.attribute("split"):
        return []
    else:
        sizes = [divided(axes[axis], parts)] * parts
    return [Fact(axes=_with(axes, axis, size)) for size in sizes]


def _slice(call: Call) -> list[Fact]:
    if not call.optional(1):
        return []
    axes, starts, ends = list(call[0].dims), call[1].entries(), call[2].entries()
    sliced = _listed_axes(call, 3, len(starts))
    if sliced is None:
        return [Fact(axes=tuple(at_most(axis.size) for axis in axes))]
    steps = call[4].entries() if call.optional(4) else [(1, 1)] * len(starts)
    for axis, start, end, step in zip(sliced, starts, ends, steps, strict=True):
        axes[axis] = _sliced(axes[axis], start, end, step)
    return [Fact(axes=tuple(axes))]


def _sliced(
    axis: Axis, start: tuple[float, float], end: tuple[float, float], step: tuple[float, float]
) -> Axis:
    size = axis.size or 0
    if axis.exact and all(low == high for low, high in (start, end, step)):
        first, stride = int(max(start[0], -size)), int(step[0])
        last = None if end[0] in _TO_THE_END or end[0] >= 2**63 else int(end[0])
        return Axis(len(range(size)[first:last:stride]))
    if step[0] <= 0:
        return at_most(size)
    # A negative index counts from the end, which moves if the axis is shorter than its bound.
    stop = size + end[1] if end[1] < 0 else min(size, end[1]) if end[0] >= 0 else size
    length = min(stop, -start[0]) if start[1] < 0 else stop - max(0, start[0])
    if start[1] < 0 and end[1] < 0:
        length = min(length, end[1] - start[0])
    return at_most(max(0, math.ceil(max(0, length) / step[0])))


def _broadcast(first: Axes, second: Axes) -> Axes:
    axes = []
    for a, b in itertools.zip_longest(reversed(first), reversed(second), fillvalue=_ONE):
        deciding = {axis for axis in (a, b) if axis.exact and axis != _ONE}
        if len(deciding) > 1:
            raise MismatchError(f"axes of {a.size} and {b.size} do not broadcast")
        axes.append(deciding.pop() if deciding else larger(a, b))
    return tuple(reversed(axes))


def _along_axis_or_flat(call: Call) -> tuple[Axes, int]:
    axis = call.attribute("axis")
    return ((product(call[0].dims),), 0) if axis is None else (call[0].dims, axis)


def _listed_axes(call: Call, slot: int, default_count: int) -> list[int] | None:
    if (listed := call.optional(slot)) is None:
        return list(range(default_count))
    return None if listed.value is None else listed.value.tolist()


def _has_unknown_list(call: Call) -> bool:
    return call.optional(1) is not None and call[1].value is None


def _as_axes(sizes: Fact) -> Axes:
    return tuple(itertools.starmap(between, sizes.entries()))


def _with(axes: Axes, position: int, axis: Axis) -> Axes:
    changed = list(axes)
    changed[position] = axis
    return tuple(changed)


_BROADCASTING = """
    Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
    LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor
"""
_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
_FIRST_OPSET_THAT_BROADCASTS = 7

# Inference gives these no shape, or not the kernel's, even where all their inputs are constants.
_SELECTING: dict[str, Callable[[Call], list[Fact]]] = {
    "Compress": _compress,
    "NonMaxSuppression": _non_max_suppression,
    "NonZero": _non_zero,
    "Slice": _slice,
    "Unique": _unique,
}
_SIZED_BY_VALUES: dict[str, Callable[[Call], list[Fact]]] = {
    "CenterCropPad": _center_crop_pad,
    "Concat": _concat,
    "ConstantOfShape": _as_first_input_says,
    "Expand": _expand,
    "MelWeightMatrix": _mel_weight_matrix,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Split": _split,
    "Squeeze": _same_values,
    "Tile": _tile,
    "TopK": _top_k,
    "Unsqueeze": _same_values,
    **{f"{name}Window": _as_first_input_says for name in ("Blackman", "Hamming", "Hann")},
    **{f"Reduce{name}": _reduce for name in _REDUCTIONS.split()},
}
_ELEMENTWISE = frozenset(_BROADCASTING.split())


def largest_shapes(call: Call, inferred: list[Fact]) -> list[Fact]:
    """Return the outputs' shapes, or nothing where the inferred ones are all there is to know."""
    if call.name in _SELECTING:
        return _SELECTING[call.name](call)
    if all(fact.is_exact for fact in (*call.given, *inferred)):
        return []
    if call.name in _ELEMENTWISE and call.opset >= _FIRST_OPSET_THAT_BROADCASTS:
        return _elementwise(call)
    return _SIZED_BY_VALUES[call.name](call) if call.name in _SIZED_BY_VALUES else []
