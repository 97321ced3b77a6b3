"""The largest shapes of the operators whose shapes can depend on the data.

onnx infers these only from constants. A rule here takes over where an input's size or one of its
values is known only within limits.

1. Each axis of an input has a bound, but a value may be any number.
2. A rule returns a fact for each output, without the data type, or none to keep the inferred ones.
3. No data that the kernel accepts gives a larger output. An axis is exact only if all data give it
   the same size. A rule that cannot prove its bound says UNBOUNDED, or marks the fact as assumed.
4. An input at its largest need not give the largest output: a negative index counts from the end,
   and a size of -1 grows as the others shrink.
"""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from onert_backend.formats.onnx.facts import (
    UNBOUNDED,
    Dim,
    Dims,
    MismatchError,
    NodeCall,
    ScalarInterval,
    TensorFact,
    at_most,
    between,
    divided,
    joined,
    larger,
    product,
)

_ONE = Dim(1)
_TO_THE_END = (2**31 - 1, 2**63 - 1)  # onnxruntime reads these so in either direction


def _non_zero(call: NodeCall) -> list[TensorFact]:
    count = product(call[0].dims)
    low, high = call[0].limits
    if call[0].value is not None:
        found = Dim(int(np.count_nonzero(call[0].value)))
    else:
        has_no_zero = np.all((low > 0) | (high < 0))
        found = count if has_no_zero else at_most(count.size)
    return [TensorFact(axes=(Dim(max(1, len(call[0].dims))), found))]


def _compress(call: NodeCall) -> list[TensorFact]:
    axes, axis = _along_axis_or_flat(call)
    condition = call[1]
    if condition.value is not None and axes[axis].exact:
        kept = Dim(int(condition.value[: axes[axis].size].sum()))
    else:
        kept = at_most(min(axes[axis].size or 0, condition.shape[0]))
    return [TensorFact(axes=_with(axes, axis, kept))]


def _unique(call: NodeCall) -> list[TensorFact]:
    axes, axis = _along_axis_or_flat(call)
    distinct = at_most(axes[axis].size)
    if call[0].value is not None:
        unique = np.unique(call[0].value.astype(np.float64), axis=call.attribute("axis"))
        is_comparable = np.all(np.abs(unique) < 2**53)  # neither NaN, nor rounded
        distinct = Dim(unique.shape[axis]) if is_comparable else distinct
    lists = (distinct, axes[axis], distinct)  # the indices, the inverse and the counts
    return [
        TensorFact(axes=_with(axes, axis, distinct)),
        *(TensorFact(axes=(size,)) for size in lists),
    ]


def _non_max_suppression(call: NodeCall) -> list[TensorFact]:
    batches, classes, boxes = call[1].shape
    limit = call[2].entries()[0].high if call.optional(2) else 0
    return [TensorFact(axes=(at_most(batches * classes * int(max(0, min(boxes, limit)))), Dim(3)))]


def _top_k(call: NodeCall) -> list[TensorFact]:
    axis = call.attribute("axis", -1)
    low, high = call[1].entries()[0] if call.optional(1) else (call.attribute("k"),) * 2
    kept = between(low, high) if low == high else between(0, min(high, call[0].shape[axis]))
    return [TensorFact(axes=_with(call[0].dims, axis, kept))] * 2


def _range(call: NodeCall) -> list[TensorFact]:
    start, limit, delta = (call[slot].entries()[0] for slot in range(3))
    if delta.low <= 0 <= delta.high:  # A step near 0 gives any length (3).
        return [TensorFact(axes=(UNBOUNDED,))]
    if delta.low > 0:
        steps = (limit.high - start.low) / delta.low
    else:
        steps = (limit.low - start.high) / delta.high
    return [
        TensorFact(axes=(at_most(max(0, math.ceil(steps))) if math.isfinite(steps) else UNBOUNDED,))
    ]


def _as_first_input_says(call: NodeCall) -> list[TensorFact]:
    return [TensorFact(axes=_as_axes(call[0]))]


def _expand(call: NodeCall) -> list[TensorFact]:
    return [TensorFact(axes=_broadcast(call[0].dims, _as_axes(call[1])))]


def _elementwise(call: NodeCall) -> list[TensorFact]:
    return [TensorFact(axes=functools.reduce(_broadcast, (fact.dims for fact in call.given)))]


def _concat(call: NodeCall) -> list[TensorFact]:
    """The inputs agree on all other axes, so the tightest bound on each of those holds."""
    columns = list(zip(*(fact.dims for fact in call.given), strict=True))
    axes = tuple(min(column, key=lambda axis: (not axis.exact, axis.size)) for column in columns)
    axis = call.attribute("axis", 1)
    return [TensorFact(axes=_with(axes, axis, joined(columns[axis])))]


def _tile(call: NodeCall) -> list[TensorFact]:
    pairs = zip(call[0].dims, _as_axes(call[1]), strict=True)
    return [
        TensorFact(axes=tuple(UNBOUNDED if b.size is None else product((a, b)) for a, b in pairs))
    ]


def _pad(call: NodeCall) -> list[TensorFact]:
    if not call.optional(1):
        return []
    axes = list(call[0].dims)
    padded = _listed_axes(call, 3, len(axes))
    pads = call[1].entries()
    if padded is None:  # Any axis may get the most on both sides.
        most = 2 * max([0, *(pad.high for pad in pads)])
        return [TensorFact(axes=tuple(between(0, size + most) for size in call[0].shape))]
    for axis, before, after in zip(padded, pads[: len(padded)], pads[len(padded) :], strict=True):
        size = axes[axis].size or 0
        grown = between(size + before.low + after.low, size + before.high + after.high)
        axes[axis] = Dim(grown.size, exact=grown.exact and axes[axis].exact)
    return [TensorFact(axes=tuple(axes))]


def _center_crop_pad(call: NodeCall) -> list[TensorFact]:
    axes = call[0].dims
    resized = call.attribute("axes", range(len(axes)))
    for axis, size in zip(resized, _as_axes(call[1]), strict=True):
        axes = _with(axes, axis, size)
    return [TensorFact(axes=axes)]


def _mel_weight_matrix(call: NodeCall) -> list[TensorFact]:
    shortest, longest = call[1].entries()[0]
    frequencies = between(np.floor(shortest / 2) + 1, np.floor(longest / 2) + 1)
    return [TensorFact(axes=(frequencies, *_as_axes(call[0])))]


def _reshape(call: NodeCall) -> list[TensorFact]:
    source = call[0].dims
    total = product(source)
    if not (call.optional(1) and call[1].is_small):
        return []
    axes = [UNBOUNDED if low < 0 else between(low, high) for low, high in call[1].entries()]
    if not call.attribute("allowzero"):
        axes = _with_zeros_copied(axes, source)
    if axes.count(UNBOUNDED) != 1:
        return [TensorFact(axes=tuple(axes), count=total)]

    # One axis takes what the others leave. It grows if they shrink (4), unless the input does too.
    others = [axis for axis in axes if axis != UNBOUNDED]
    varying = [axis for axis in others if not axis.exact]
    is_assumed = bool(varying) and _seem_to_come_from(varying, source)
    divisor = product(others if is_assumed else [axis for axis in others if axis.exact])
    left = divided(total, divisor.size or 1)
    axes[axes.index(UNBOUNDED)] = at_most(left.size) if varying else left
    return [TensorFact(axes=tuple(axes), is_assumed=is_assumed)]


def _with_zeros_copied(wanted: list[Dim], source: Dims) -> list[Dim]:
    """In a Reshape, a size of 0 stands for the input's own."""
    axes = [source[k] if axis == Dim(0) else axis for k, axis in enumerate(wanted)]
    # A size that the data decides is 0 when the input is empty, and then any shape will do. It
    # counts as a copy only where the values could otherwise outnumber the room.
    if UNBOUNDED not in axes and (product(axes).size or 0) < (product(source).size or 0):
        for k, own in enumerate(source[: len(axes)]):
            axes[k] = axes[k] if axes[k].exact else larger(axes[k], own)
    return axes


def _seem_to_come_from(varying: list[Dim], source: Dims) -> bool:
    """Return whether some axes have bounds that are multiples of those of a tensor's own."""
    own = [axis.size for axis in source if axis.size and not axis.exact]
    divides_the_whole = (product(source).size or 0) % (product(varying).size or 1) == 0
    are_multiples = (any((axis.size or 0) % size == 0 for size in own) for axis in varying)
    return divides_the_whole and all(are_multiples)


def _same_values(call: NodeCall) -> list[TensorFact]:
    """Squeeze and Unsqueeze keep the count of values, whichever axes they are given."""
    return [TensorFact(count=product(call[0].dims))] if _has_unknown_list(call) else []


def _reduce(call: NodeCall) -> list[TensorFact]:
    if not _has_unknown_list(call):
        return []
    axes = tuple(larger(axis, _ONE) for axis in call[0].dims)  # An empty axis reduces to one value.
    return [
        TensorFact(axes=axes) if call.attribute("keepdims", 1) else TensorFact(count=product(axes))
    ]


def _split(call: NodeCall) -> list[TensorFact]:
    axes = call[0].dims
    axis = call.attribute("axis", 0)
    parts = len(call.node.output)
    if call.optional(1):
        whole = call[0].shape[axis]
        sizes = [between(a, b if a == b else min(b, whole)) for a, b in call[1].entries()]
    elif axes[axis].exact or call.attribute("split"):
        return []
    else:
        sizes = [divided(axes[axis], parts)] * parts
    return [TensorFact(axes=_with(axes, axis, size)) for size in sizes]


def _slice(call: NodeCall) -> list[TensorFact]:
    if not call.optional(1):
        return []
    axes = list(call[0].dims)
    starts, ends = call[1].entries(), call[2].entries()
    sliced = _listed_axes(call, 3, len(starts))
    if sliced is None:
        return [TensorFact(axes=tuple(at_most(axis.size) for axis in axes))]
    steps = call[4].entries() if call.optional(4) else [ScalarInterval(1, 1)] * len(starts)
    for axis, start, end, step in zip(sliced, starts, ends, steps, strict=True):
        axes[axis] = _sliced(axes[axis], start, end, step)
    return [TensorFact(axes=tuple(axes))]


def _sliced(axis: Dim, start: ScalarInterval, end: ScalarInterval, step: ScalarInterval) -> Dim:
    size = axis.size or 0
    if axis.exact and all(low == high for low, high in (start, end, step)):
        first = int(max(start.low, -size))
        last = None if end.low in _TO_THE_END or end.low >= 2**63 else int(end.low)
        return Dim(len(range(size)[first : last : int(step.low)]))
    if step.low <= 0:
        return at_most(size)
    # A negative index counts from the end, which moves if the axis is shorter than its bound (4).
    stop: float = size
    if end.high < 0:
        stop = size + end.high
    elif end.low >= 0:
        stop = min(size, end.high)
    length = min(stop, -start.low) if start.high < 0 else stop - max(0, start.low)
    if start.high < 0 and end.high < 0:
        length = min(length, end.high - start.low)
    return at_most(math.ceil(max(0, length) / step.low))


def _broadcast(first: Dims, second: Dims) -> Dims:
    axes = []
    for a, b in itertools.zip_longest(reversed(first), reversed(second), fillvalue=_ONE):
        deciding = {axis for axis in (a, b) if axis.exact and axis != _ONE}
        if len(deciding) > 1:
            raise MismatchError(f"axes of {a.size} and {b.size} do not broadcast")
        axes.append(deciding.pop() if deciding else larger(a, b))
    return tuple(reversed(axes))


def _along_axis_or_flat(call: NodeCall) -> tuple[Dims, int]:
    axis = call.attribute("axis")
    return ((product(call[0].dims),), 0) if axis is None else (call[0].dims, axis)


def _listed_axes(call: NodeCall, slot: int, default_count: int) -> list[int] | None:
    if (listed := call.optional(slot)) is None:
        return list(range(default_count))
    return None if listed.value is None else listed.value.tolist()


def _has_unknown_list(call: NodeCall) -> bool:
    return call.optional(1) is not None and call[1].value is None


def _as_axes(sizes: TensorFact) -> Dims:
    return tuple(itertools.starmap(between, sizes.entries()))


def _with(axes: Dims, position: int, axis: Dim) -> Dims:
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
_SELECTING: dict[str, Callable[[NodeCall], list[TensorFact]]] = {
    "Compress": _compress,
    "NonMaxSuppression": _non_max_suppression,
    "NonZero": _non_zero,
    "Slice": _slice,
    "Unique": _unique,
}
_SIZED_BY_VALUES: dict[str, Callable[[NodeCall], list[TensorFact]]] = {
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


def largest_shapes(call: NodeCall, inferred: list[TensorFact]) -> list[TensorFact]:
    """Return the outputs' shapes, or nothing where the inferred ones are all there is to know."""
    if call.name in _SELECTING:
        return _SELECTING[call.name](call)
    if all(fact.is_exact for fact in (*call.given, *inferred)):
        return []
    if call.name in _ELEMENTWISE and call.opset >= _FIRST_OPSET_THAT_BROADCASTS:
        return _elementwise(call)
    return _SIZED_BY_VALUES[call.name](call) if call.name in _SIZED_BY_VALUES else []
