"""Laying out a walk over some tensors, and sharing it between threads."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onert_backend.operators import Box, strides_of
from onert_backend_cpu_numba.operators.loops import walks
from onert_backend_cpu_numba.operators.loops.floats import Floats
from onert_backend_cpu_numba.operators.loops.lanes import LANES
from onert_backend_cpu_numba.operators.work_sharing import shares_of
from onert_backend_cpu_numba.threads import in_parallel

Shape = tuple[int, ...]


class _Axis(NamedTuple):
    size: int
    strides: tuple[int, ...]  # of each tensor, the target first


def whole(shape: Shape) -> Box:
    """Return all of a dense tensor. It is broadcast along its axes of 1."""
    return Box(0, 0, strides_of(shape))


class Walk:
    """A walk over a shape. Any of the three tensors that it reads may be left out.

    Attributes:
        adds: Whether the target is broadcast, and so gets sums. It must then start as zeros.
    """

    def __init__(
        self,
        shape: Shape,
        threads: int,
        target: Box,
        *,
        left: Box | None = None,
        right: Box | None = None,
        source: Box | None = None,
    ) -> None:
        still = Box(0, 0, (0,) * len(shape))
        self._boxes = [box or still for box in (target, left, right, source)]
        self._shape = shape
        self._threads = threads
        pairs = zip(shape, target.strides, strict=True)
        self.adds = any(size > 1 and stride == 0 for size, stride in pairs)

    def combine(
        self, formula: walks.Formula, target: Floats, left: Floats, right: Floats, source: Floats
    ) -> None:
        """Fill a whole tensor. For a tensor that was left out, pass any other."""
        if self.adds:
            target.array.fill(0)
        routes = self._routes
        tensors = target, left, right, source
        in_parallel(lambda k: walks.combine(formula, routes[k], *tensors), len(routes))

    def scale(self, target: Floats, source: Floats, factor: float) -> None:
        """Fill a whole tensor with a multiple of the source, broadcast or summed."""
        formula = walks.Formula(walks.Kind.ADD, walks.Wanted.LEFT, -math.inf, math.inf, factor)
        self.combine(formula, target, source, source, source)

    def move(self, target: Floats, source: Floats) -> None:
        routes = self._routes
        in_parallel(lambda k: walks.move(routes[k], target, source), len(routes))

    @cached_property
    def _routes(self) -> list[walks.Route]:
        """Cut the outermost long axis along which the target moves, so that no two threads meet."""
        axes = _joined(self._shape, self._boxes)
        moving = [k for k, axis in enumerate(axes) if axis.strides[0]]
        if not moving:
            return [self._route(axes, 0, range(axes[0].size))]
        long = (k for k in moving if axes[k].size >= 4 * self._threads)
        cut = next(long, max(moving, key=lambda k: axes[k].size))
        grain = 2 * LANES if cut == len(axes) - 1 else 1
        shares = shares_of(axes[cut].size, math.prod(self._shape), self._threads, grain=grain)
        return [self._route(axes, cut, share) for share in shares]

    def _route(self, axes: list[_Axis], cut: int, share: range) -> walks.Route:
        sizes = np.array([axis.size for axis in axes], np.int64)
        sizes[cut] = len(share)
        strides = np.array([axis.strides for axis in axes], np.int64).T.copy()
        target, left, right, source = (
            walks.Path(box.start + share.start * int(own[cut]), own)
            for box, own in zip(self._boxes, strides, strict=True)
        )
        return walks.Route(sizes, target, left, right, source, self.adds)


def _joined(shape: Shape, boxes: Sequence[Box]) -> list[_Axis]:
    """Return two axes or more, with those joined that every tensor runs through as one."""
    axes: list[_Axis] = []
    for k, size in enumerate(shape):
        strides = tuple(box.strides[k] for box in boxes)
        if size == 1:
            continue
        if axes and axes[-1].strides == tuple(size * stride for stride in strides):
            size *= axes.pop().size
        axes.append(_Axis(size, strides))
    single = _Axis(1, (1,) + (0,) * (len(boxes) - 1))
    return [single] * (2 - len(axes)) + axes
