"""Layers from operators that TFLite and ONNX define alike."""

import math
from collections.abc import Iterable

from onert_backend.ir.operand import Shape
from onert_backend.operators.layers import (
    UNCLAMPED,
    Activation,
    Arithmetic,
    Binary,
    Clamp,
    Conversion,
    Curve,
    Layer,
    Literal,
    Pooling,
    Product,
    Reduction,
    Sliding,
)
from onert_backend.operators.moves import reshape
from onert_backend.operators.reading import Reading, at_rank, axes_of, require, require_broadcast
from onert_backend.program.inference import is_folded


def activation(curve: Curve, node: Reading, a: float = 0.0, b: float = 0.0) -> Activation:
    require(curve is not Curve.ELU or a >= 0, "its alpha is negative")
    return Activation(node.count, curve, float(a), float(b))


def arithmetic(function: Binary, node: Reading, clamp: Clamp = UNCLAMPED) -> Arithmetic:
    require(len(node.operation.inputs) == 2, "it has other than two inputs")
    rank = max(map(len, (node.shape(0), node.shape(1), node.output)))
    left = at_rank(node.shape(0), rank)
    right = at_rank(node.shape(1), rank)
    output = at_rank(node.output, rank)
    require_broadcast([left, right], output)
    return Arithmetic(function, left, right, output, clamp)


def product(node: Reading, stated: Product) -> Product:
    """Give a product its ranks, its output and its bias, and check them. Its output is ignored."""
    rank = max(len(stated.left), len(stated.right))
    left = at_rank(stated.left, rank)
    right = at_rank(stated.right, rank)
    rows, depth = left[:-3:-1] if stated.transposes_left else left[-2:]
    right_depth, columns = right[:-3:-1] if stated.transposes_right else right[-2:]
    stack = tuple(map(max, left[:-2], right[:-2]))
    require_broadcast([left[:-2], right[:-2]], stack)
    output = (*stack, rows, columns)
    require(depth == right_depth and math.prod(output) == math.prod(node.output))
    bias = at_rank(node.shape(2), rank) if node.has(2) else None
    require_broadcast([bias or output, output], output)
    return stated._replace(left=left, right=right, output=output, bias=bias)


def same_padded(axis: Sliding, *, more_before: bool = False) -> Sliding:
    """Pad an axis by what its windows need, evenly but for an odd position."""
    total = max((axis.out_size - 1) * axis.stride + axis.reach - axis.size, 0)
    before = (total + more_before) // 2
    return axis._replace(before=before, after=total - before)


def checked(axis: Sliding, *, may_round_up: bool = False) -> Sliding:
    """Require that an axis has as many windows as fit, or with `may_round_up` perhaps one more."""
    require(min(axis.taps, axis.stride, axis.dilation) >= 1 and min(axis.before, axis.after) >= 0)
    travel = axis.before + axis.size + axis.after - axis.reach
    fitting = travel // axis.stride + 1
    rounds_up = may_round_up and travel % axis.stride > 0
    require(fitting <= axis.out_size <= fitting + rounds_up)
    return axis


def reduction(node: Reading, axes: Iterable[int], *, is_mean: bool) -> Reduction:
    shape = node.shape(0)
    kept = _reduced(node, axes)
    return Reduction(shape, kept, math.prod(kept) / math.prod(shape) if is_mean else 1.0)


def largest(node: Reading, axes: Iterable[int]) -> Pooling:
    """Describe a maximum over neighbouring axes as a pool with one window."""
    shape = node.shape(0)
    kept = _reduced(node, axes)
    lost = [axis for axis, size in enumerate(shape) if size != kept[axis]] or [len(shape)]
    first = lost[0]
    past = lost[-1] + 1
    require(math.prod(kept[first:past]) == 1, "its axes are not next to each other")
    outer = math.prod(shape[:first])
    inner = math.prod(shape[past:])
    length = math.prod(shape[first:past])
    window = Sliding(length, 1, taps=length)
    if inner == 1:
        return Pooling(1, outer, Sliding(1, 1), window, channels_last=False, is_largest=True)
    return Pooling(outer, inner, Sliding(1, 1), window, channels_last=True, is_largest=True)


def _reduced(node: Reading, axes: Iterable[int]) -> Shape:
    shape = node.shape(0)
    lost = axes_of(axes, len(shape))
    kept = tuple(1 if axis in lost else size for axis, size in enumerate(shape))
    require(math.prod(kept) == math.prod(node.output))
    return kept


def cast(node: Reading) -> Layer:
    source = node.input(0)
    if source.data_type == "float32":
        return reshape(node)
    require(source.quantization is None, "it is quantized")
    require(math.prod(source.shape) == math.prod(node.output))
    if not source.is_float:
        values = node.known(0)
        require(values is not None, f"it converts {source.data_type} that no constant holds")
        return Literal(values)
    is_plain = source.data_type in ("float16", "float64")
    require(is_plain and is_folded(node.graph, node.operation), f"it converts {source.data_type}")
    return Conversion(source.data_type)
