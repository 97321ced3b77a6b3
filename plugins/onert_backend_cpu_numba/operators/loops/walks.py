"""Walking several tensors in step, each with its own strides: broadcasts, sums and copies."""

import enum
from typing import NamedTuple

from onert_backend.jit import step
from onert_backend_cpu_numba.operators.loops.floats import Floats, Indices, entry
from onert_backend_cpu_numba.operators.loops.lanes import (
    LANES,
    Lanes,
    between,
    log,
    power,
    splat,
    total,
    where,
)
from onert_backend_cpu_numba.operators.loops.runs import (
    clamped,
    copy_run,
    load_first,
    store_first,
)


class Kind(enum.IntEnum):
    """The core's binary functions, by name. Compiled code holds these numbers, so it owns them."""

    ADD = enum.auto()
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    DIVIDE = enum.auto()
    MAXIMUM = enum.auto()
    MINIMUM = enum.auto()
    SQUARED_DIFFERENCE = enum.auto()
    POWER = enum.auto()
    PRELU = enum.auto()


class Wanted(enum.IntEnum):
    """The result of a function, or the derivative of one of its sides."""

    RESULT = enum.auto()
    LEFT = enum.auto()
    RIGHT = enum.auto()


class Formula(NamedTuple):
    """What to make of each left value, right value and derivative of the result."""

    kind: Kind
    wanted: Wanted
    low: float  # A result is clamped, and a derivative scaled.
    high: float
    scale: float


class Path(NamedTuple):
    """The way through one tensor: where it starts, and its stride along each axis."""

    start: int
    strides: Indices


class Route(NamedTuple):
    """A walk over at least two axes, in row-major order.

    Attributes:
        adds: Whether the target has a stride of 0, so that values are added to it.
    """

    sizes: Indices
    target: Path
    left: Path
    right: Path
    source: Path
    adds: bool


@entry
def combine(
    formula: Formula, route: Route, target: Floats, left: Floats, right: Floats, source: Floats
) -> None:
    """Work a formula out along a route whose last strides are 0 or 1. `source` is a derivative."""
    length = route.sizes[-1]
    target_step = route.target.strides[-1]
    left_step = route.left.strides[-1]
    right_step = route.right.strides[-1]
    source_step = route.source.strides[-1]
    for plane in range(_planes(route.sizes)):
        targets = target + _start(route.target, route.sizes, plane)
        lefts = left + _start(route.left, route.sizes, plane)
        rights = right + _start(route.right, route.sizes, plane)
        sources = source + _start(route.source, route.sizes, plane)
        for _ in range(route.sizes[-2]):
            row_sum = splat(0)
            for i in range(0, length, LANES):
                count = length - i
                a = _fetch(lefts, left_step, i, count)
                b = _fetch(rights, right_step, i, count)
                if formula.wanted == Wanted.RESULT:
                    values = clamped(_result(formula.kind, a, b), formula.low, formula.high)
                else:
                    dy = formula.scale * _fetch(sources, source_step, i, count)
                    values = _derivative(formula.kind, formula.wanted == Wanted.LEFT, a, b, dy)
                if target_step == 0:
                    row_sum += where(between(0, min(count, LANES)), values, 0)
                elif route.adds:
                    store_first(targets + i, load_first(targets + i, count) + values, count)
                else:
                    store_first(targets + i, values, count)
            if target_step == 0:
                targets[0] += total(row_sum)
            targets = targets + route.target.strides[-2]
            lefts = lefts + route.left.strides[-2]
            rights = rights + route.right.strides[-2]
            sources = sources + route.source.strides[-2]


@entry
def move(route: Route, target: Floats, source: Floats) -> None:
    """Copy or add the source to the target, along a route with any strides."""
    length = route.sizes[-1]
    target_step = route.target.strides[-1]
    source_step = route.source.strides[-1]
    for plane in range(_planes(route.sizes)):
        targets = target + _start(route.target, route.sizes, plane)
        sources = source + _start(route.source, route.sizes, plane)
        for _ in range(route.sizes[-2]):
            if route.adds:
                for i in range(length):
                    targets[i * target_step] += sources[i * source_step]
            elif target_step == source_step == 1:
                copy_run(targets, sources, length)
            else:
                for i in range(length):
                    targets[i * target_step] = sources[i * source_step]
            targets = targets + route.target.strides[-2]
            sources = sources + route.source.strides[-2]


@step
def _planes(sizes: Indices) -> int:
    count = 1
    for axis in range(len(sizes) - 2):
        count *= sizes[axis]
    return count


@step
def _start(path: Path, sizes: Indices, plane: int) -> int:
    start = path.start
    for axis in range(len(sizes) - 3, -1, -1):
        start += plane % sizes[axis] * path.strides[axis]
        plane //= sizes[axis]
    return start


@step
def _fetch(row: Floats, stride: int, column: int, count: int) -> Lanes:
    return load_first(row + column, count) if stride else splat(row[0])


@step
def _result(kind: Kind, a: Lanes, b: Lanes) -> Lanes:
    if kind == Kind.ADD:
        return a + b
    if kind == Kind.MULTIPLY:
        return a * b
    if kind == Kind.SUBTRACT:
        return a - b
    if kind == Kind.DIVIDE:
        return a / b
    if kind == Kind.SQUARED_DIFFERENCE:
        return (a - b) * (a - b)
    if kind == Kind.POWER:
        return power(a, b)
    if kind == Kind.PRELU:
        return where(a > 0, a, a * b)
    chosen = where(a < b, b, a) if kind == Kind.MAXIMUM else where(a > b, b, a)
    return where(b == b, chosen, b)  # NaN on either side wins.


@step
def _derivative(kind: Kind, is_left: bool, a: Lanes, b: Lanes, dy: Lanes) -> Lanes:
    if kind == Kind.ADD:
        return dy
    if kind == Kind.MULTIPLY:
        return dy * b if is_left else dy * a
    if kind == Kind.SUBTRACT:
        return dy if is_left else -dy
    if kind == Kind.DIVIDE:
        return dy / b if is_left else -dy * (a / b) / b
    if kind == Kind.SQUARED_DIFFERENCE:
        return 2 * dy * (a - b) if is_left else 2 * dy * (b - a)
    if kind == Kind.POWER:
        if is_left:
            return where(b == 0, 0, dy * b * power(a, b - 1))
        return where(a == 0, 0, dy * power(a, b) * log(a))
    if kind == Kind.PRELU:
        return where(a > 0, dy, dy * b) if is_left else where(a > 0, 0, dy * a)
    wins = a > b if (kind == Kind.MAXIMUM) == is_left else a < b
    return where(wins, dy, where(a == b, 0.5 * dy, 0))
