"""Activations and their slopes."""

import enum
import math
from typing import NamedTuple

from onert_backend.jit import step
from onert_backend_cpu_numba.operators.loops.floats import Floats, entry
from onert_backend_cpu_numba.operators.loops.lanes import (
    LANES,
    Lanes,
    absolute,
    log,
    rounded,
    sqrt,
    two_to_the,
    where,
)
from onert_backend_cpu_numba.operators.loops.runs import (
    clamped,
    load_first,
    store_first,
    unless_clamped,
)

_LOG_2_HEAD = 0.693359375  # so few bits that a product with an exponent is exact
_LOG_2_TAIL = math.log(2) - _LOG_2_HEAD
_LOG2_E = math.log2(math.e)
_SQRT_HALF = math.sqrt(0.5)
_BELL_HEIGHT = 1 / math.sqrt(2 * math.pi)
_GELU_SCALE = 4 * _BELL_HEIGHT
_GELU_CUBIC = 0.044715


class Kind(enum.IntEnum):
    """The core's curves, by name. Compiled code holds these numbers, so they are its own."""

    CLAMP = enum.auto()
    LEAKY_RELU = enum.auto()
    ELU = enum.auto()
    SIGMOID = enum.auto()
    TANH = enum.auto()
    HARD_SIGMOID = enum.auto()
    HARD_SWISH = enum.auto()
    GELU = enum.auto()
    TANH_GELU = enum.auto()
    ERF = enum.auto()
    EXP = enum.auto()
    LOG = enum.auto()
    SQRT = enum.auto()
    RSQRT = enum.auto()
    RECIPROCAL = enum.auto()
    SQUARE = enum.auto()
    ABS = enum.auto()
    NEGATE = enum.auto()


class Function(NamedTuple):
    """A curve with its two numbers."""

    kind: Kind
    a: float
    b: float


@entry
def apply(function: Function, y: Floats, x: Floats, start: int, stop: int) -> None:
    for i in range(start, stop, LANES):
        store_first(y + i, _value(function, load_first(x + i, stop - i)), stop - i)


@entry
def derive(function: Function, dx: Floats, dy: Floats, kept: Floats, start: int, stop: int) -> None:
    """Fill `dx`, which may be `dy`. `kept` is the input or the output, as the curve says."""
    for i in range(start, stop, LANES):
        left = stop - i
        derivative = _derivative(function, load_first(dy + i, left), load_first(kept + i, left))
        store_first(dx + i, derivative, left)


@step
def _value(function: Function, x: Lanes) -> Lanes:
    kind, a, b = function
    if kind == Kind.CLAMP:
        return clamped(x, a, b)
    if kind == Kind.HARD_SWISH:
        return x * clamped(x + 3, 0, 6) * (1 / 6)
    if kind == Kind.LEAKY_RELU:
        return where(x > 0, x, a * x)
    if kind == Kind.ELU:
        return where(x > 0, x, a * _exp_minus_one(x))
    if kind == Kind.SIGMOID:
        return _sigmoid(x)
    if kind == Kind.TANH:
        grown = _exp_minus_one(2 * clamped(x, -10, 10))
        return grown / (grown + 2)
    if kind == Kind.HARD_SIGMOID:
        return clamped(a * x + b, 0, 1)
    if kind == Kind.GELU:
        return x * _below(x)
    if kind == Kind.TANH_GELU:
        return x * _sigmoid(_GELU_SCALE * (x + _GELU_CUBIC * x * x * x))
    if kind == Kind.ERF:
        return 2 * _below(x / _SQRT_HALF) - 1
    if kind == Kind.EXP:
        return exp(x)
    if kind == Kind.LOG:
        return log(x)
    if kind == Kind.SQRT:
        return sqrt(x)
    if kind == Kind.RSQRT:
        return 1 / sqrt(x)
    if kind == Kind.RECIPROCAL:
        return 1 / x
    if kind == Kind.SQUARE:
        return x * x
    return absolute(x) if kind == Kind.ABS else -x


@step
def _derivative(function: Function, dy: Lanes, kept: Lanes) -> Lanes:
    kind, a, b = function
    y = kept
    if kind == Kind.CLAMP:
        return unless_clamped(dy, y, a, b)
    if kind == Kind.ELU:
        return where(y > 0, dy, dy * (y + a))
    if kind == Kind.SIGMOID:
        return dy * y * (1 - y)
    if kind == Kind.TANH:
        return dy * (1 - y * y)
    if kind == Kind.HARD_SIGMOID:
        return unless_clamped(a * dy, y, 0, 1)
    if kind == Kind.EXP:
        return dy * y
    if kind == Kind.SQRT:
        return dy / (2 * y)
    if kind == Kind.RSQRT:
        return -0.5 * dy * y * y * y
    if kind == Kind.RECIPROCAL:
        return -dy * y * y

    x = kept
    if kind == Kind.HARD_SWISH:
        return where(x > -3, where(x < 3, dy * (x * (1 / 3) + 0.5), dy), 0)
    if kind == Kind.LEAKY_RELU:
        return where(x > 0, dy, a * dy)
    if kind == Kind.GELU:
        return dy * (_below(x) + x * _BELL_HEIGHT * exp(-0.5 * x * x))
    if kind == Kind.TANH_GELU:
        gate = _sigmoid(_GELU_SCALE * (x + _GELU_CUBIC * x * x * x))
        return dy * gate * (1 + x * (1 - gate) * _GELU_SCALE * (1 + 3 * _GELU_CUBIC * x * x))
    if kind == Kind.ERF:
        return dy * (2 / math.sqrt(math.pi)) * exp(-x * x)
    if kind == Kind.LOG:
        return dy / x
    if kind == Kind.SQUARE:
        return 2 * dy * x
    return where(x > 0, dy, where(x < 0, -dy, 0)) if kind == Kind.ABS else -dy


@step
def _series(r: Lanes) -> Lanes:
    """Return exp(r) - 1 by Taylor's series, which is exact to float32 within log(2) / 2."""
    tail = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))
    return r + r * r * (1 / 2 + r * (1 / 6 + r * tail))


@step
def exp(x: Lanes) -> Lanes:
    bounded = clamped(x, -104, 89)  # Past these it is zero and infinite.
    twos = rounded(bounded * _LOG2_E)
    rest = bounded - twos * _LOG_2_HEAD - twos * _LOG_2_TAIL
    twos = where(x == x, twos, 0)  # NaN has no integer, and passes through the rest.
    half = rounded(0.5 * twos)  # The whole power may lie outside the range of float32.
    return (1 + _series(rest)) * two_to_the(half) * two_to_the(twos - half)


@step
def _exp_minus_one(x: Lanes) -> Lanes:
    return where(absolute(x) < 0.34, _series(x), exp(x) - 1)


@step
def _sigmoid(x: Lanes) -> Lanes:
    return 1 / (1 + exp(-x))


@step
def _below(x: Lanes) -> Lanes:
    """Return the normal distribution's share below x, by Abramowitz and Stegun's 26.2.17."""
    t = 1 / (1 + 0.2316419 * absolute(x))
    tail = 1.781477937 + t * (-1.821255978 + t * 1.330274429)
    beyond = _BELL_HEIGHT * exp(-0.5 * x * x) * t * (0.319381530 + t * (-0.356563782 + t * tail))
    return where(x > 0, 1 - beyond, beyond)
