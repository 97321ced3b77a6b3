"""Following the numbers from which a model computes its shapes.

A number is either known, and onnx's reference operators compute with it, or lies within limits,
which interval arithmetic carries on. The size of an axis that the data decides is such a number.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from onert_backend.formats.onnx.facts import (
    ANY_NUMBER,
    Dims,
    Intervals,
    NodeCall,
    TensorFact,
    product,
)
from onert_backend.formats.onnx.libraries import Libraries

# What models compute shapes with. Others, such as Conv, can be costly even for a small output.
_SHAPE_ARITHMETIC = """
    Abs Add And Cast CastLike Ceil Clip Concat ConstantOfShape CumSum Div Equal Expand Flatten Floor
    Gather GatherElements GatherND Greater GreaterOrEqual Identity Less LessOrEqual Max Min Mod Mul
    Neg NonZero Not Or Pad Pow Range Reciprocal ReduceMax ReduceMin ReduceProd ReduceSum Relu
    Reshape Round ScatterElements ScatterND Sign Slice Split Sqrt Squeeze Sub Sum Tile
    Transpose Unsqueeze Where Xor
"""
_EVALUATED = frozenset(_SHAPE_ARITHMETIC.split())

# These only pick and arrange the values of their first input, or for Concat of all.
_MOVING = """
    Concat Expand Flatten Gather Identity ReduceMax ReduceMin Reshape Slice Split Squeeze Tile
    Transpose Unsqueeze
"""
_MOVES = frozenset(_MOVING.split())

# Past this, float64 rounds an integer. That is harmless only where a number is passed on whole.
_EXACT_BELOW = 2**53
_PICKING = ("Cast", "Clip", "Max", "Min", "Where")

# With all but one input held, each of these only rises or only falls. So its extremes are corners.
_MONOTONE: dict[str, Callable[..., NDArray[Any]]] = {
    "Add": np.add,
    "And": np.minimum,
    "Cast": np.positive,
    "Ceil": np.ceil,
    "Div": np.divide,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.maximum,
    "Relu": functools.partial(np.maximum, 0),
    "Round": np.rint,
    "Sub": np.subtract,
    "Where": np.where,
}


def with_values(
    call: NodeCall, outputs: list[TensorFact], libraries: Libraries
) -> list[TensorFact]:
    """Return a node's named outputs, with what follows for their values."""
    if call.name in ("Shape", "Size"):
        return [_within(outputs[0], _sizes(call))]
    if call.name in ("ArgMax", "ArgMin"):
        last = call[0].shape[call.attribute("axis", 0)] - 1
        return [_within(outputs[0], Intervals(np.array(0.0), np.array(float(last))))]
    if call.name not in _EVALUATED:
        return outputs
    arrays = [fact.value for fact in call.given if fact.value is not None]
    try:
        if len(arrays) == len(call.given) and all(output.is_small for output in outputs):
            results = zip(outputs, libraries.evaluate(call, arrays), strict=True)
            return [replace(o, value=np.asarray(v, _dtype(o)).reshape(o.shape)) for o, v in results]
        if all(fact.limits is ANY_NUMBER for fact in call.given):
            return outputs
        if call.name in _MOVES:
            return list(map(_within, outputs, _moved(call, outputs, libraries)))
        return [_within(outputs[0], _computed(call, outputs[0])), *outputs[1:]]
    except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError):
        return outputs  # The reference cannot compute it, so nothing is known of the values.


def _sizes(call: NodeCall) -> Intervals:
    if call.name == "Size":
        axes: Dims = (product(call[0].dims),)
    else:
        axes = call[0].dims[call.attribute("start", 0) : call.attribute("end")]
    low = np.array([axis.size if axis.exact else 0 for axis in axes], np.float64)
    high = np.array([axis.size for axis in axes], np.float64)
    return Intervals(low, high) if call.name == "Shape" else Intervals(low[0], high[0])


def _moved(call: NodeCall, outputs: list[TensorFact], libraries: Libraries) -> list[Intervals]:
    data = call.given if call.name == "Concat" else call.given[:1]
    settings = [fact.value for fact in call.given[len(data) :] if fact.value is not None]
    is_followed = all(fact.is_small for fact in (*data, *outputs))
    if not is_followed or len(data) + len(settings) < len(call.given):
        return [_hull(*(fact.limits for fact in data))] * len(outputs)
    lows = [np.broadcast_to(fact.limits.low, fact.shape) for fact in data]
    highs = [np.broadcast_to(fact.limits.high, fact.shape) for fact in data]
    ends = (libraries.evaluate(call, [*limits, *settings]) for limits in (lows, highs))
    return list(map(Intervals, *ends))


def _computed(call: NodeCall, output: TensorFact) -> Intervals:
    intervals = [fact.limits if output.is_small else _hull(fact.limits) for fact in call.given]
    if call.name not in _PICKING and any(map(_may_be_rounded, intervals)):
        return ANY_NUMBER
    match call.name, intervals:
        case "Equal", [a, b]:
            are_one_number = (a.low == b.high) & (a.high == b.low)
            return Intervals(are_one_number, (a.low <= b.high) & (b.low <= a.high))
        case "ConstantOfShape", _:
            fill = call.attribute("value")
            number = np.array(onnx.numpy_helper.to_array(fill).item() if fill else 0, np.float64)
            return Intervals(number, number)
        case "Abs", [values]:
            nearest = np.maximum(0, np.maximum(values.low, -values.high))
            return Intervals(nearest, np.maximum(-values.low, values.high))
        case "Mod", [_, divisor] if not call.attribute("fmod") and np.all(divisor.low > 0):
            return Intervals(np.zeros_like(divisor.high), divisor.high - 1)
        case "Clip", [values, *_]:
            for slot, name, limit in ((1, "min", np.maximum), (2, "max", np.minimum)):
                if (fact := call.optional(slot)) is not None:
                    values = _corners(limit, [values, _hull(fact.limits)])
                elif (number := call.attribute(name)) is not None:
                    values = Intervals(limit(values.low, number), limit(values.high, number))
            return values
        case "ReduceSum", [values, *_] if output.is_exact:
            terms = product(call[0].dims)
            most = (terms.size or 0) // (product(output.dims).size or 1)
            count = Intervals(np.array(most if terms.exact else 0), np.array(most))
            return _corners(np.multiply, [_hull(values), count])
        case "ReduceProd", [values] if call[0].is_small and np.all(values.low >= 0):
            factors = (np.broadcast_to(limit, call[0].shape).prod() for limit in values)
            return Intervals(*factors) if product(output.dims).size == 1 else ANY_NUMBER
        case "Div", [_, divisor] if np.any((divisor.low <= 0) & (divisor.high >= 0)):
            return ANY_NUMBER
        case "Sqrt", [values]:
            return Intervals(
                np.sqrt(np.maximum(0, values.low)), np.sqrt(np.maximum(0, values.high))
            )
        case "Cast", _ if output.element == onnx.TensorProto.BOOL:
            return ANY_NUMBER
        case "Max" | "Min", _:
            return functools.reduce(lambda a, b: _corners(_MONOTONE[call.name], [a, b]), intervals)
    return _corners(_MONOTONE[call.name], intervals) if call.name in _MONOTONE else ANY_NUMBER


def _may_be_rounded(interval: Intervals) -> bool:
    return any(np.any(np.isfinite(limit) & (np.abs(limit) >= _EXACT_BELOW)) for limit in interval)


def _corners(function: Callable[..., NDArray[Any]], intervals: list[Intervals]) -> Intervals:
    corners = np.array([function(*ends) for ends in itertools.product(*intervals)], np.float64)
    # Zero times infinity, and the like, is no number. The other corners cover that one.
    low, high = np.fmin.reduce(corners), np.fmax.reduce(corners)
    return Intervals(np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high))


def _hull(*intervals: Intervals) -> Intervals:
    """Return the one pair of limits that holds for all values."""
    low = min(np.min(interval.low, initial=np.inf) for interval in intervals)
    high = max(np.max(interval.high, initial=-np.inf) for interval in intervals)
    return Intervals(np.array(low), np.array(high)) if low <= high else ANY_NUMBER


def _within(fact: TensorFact, interval: Intervals) -> TensorFact:
    """Return a tensor with these limits, rounded as its type rounds its values."""
    dtype = _dtype(fact)
    if dtype.kind in "iu":
        low, high = (np.trunc(limit, dtype=np.float64) for limit in interval)
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        # No size reaches the ends of 32 bits, so there an open limit is not taken to wrap around.
        is_wide = dtype.kind == "i" and dtype.itemsize >= 4
        too_low, too_high = low < least, high > most
        if is_wide:
            too_low &= np.isfinite(low)
            too_high &= np.isfinite(high)
        wraps = too_low | too_high
        low, high = np.where(wraps, -np.inf, low), np.where(wraps, np.inf, high)
    elif dtype.kind == "f":
        low, high = (np.asarray(limit).astype(dtype).astype(np.float64) for limit in interval)
    elif dtype.kind == "b":
        low, high = (np.clip(np.asarray(limit, np.float64), 0, 1) for limit in interval)
    else:
        return fact
    if np.isinf(low).all() and np.isinf(high).all():
        return fact
    is_known = fact.is_small and np.array_equal(low, high) and np.all(np.abs(low) < _EXACT_BELOW)
    if is_known:
        return replace(fact, value=np.broadcast_to(low, fact.shape).astype(dtype))
    return replace(fact, interval=Intervals(low, high))


def _dtype(fact: TensorFact) -> np.dtype[Any]:
    return onnx.helper.tensor_dtype_to_np_dtype(fact.element)
