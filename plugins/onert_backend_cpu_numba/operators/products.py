"""Dense layers and products of matrices."""

import math
from functools import cached_property

import numpy as np

from onert_backend import operators as layers
from onert_backend.operators import Kernel, Views, strides_of
from onert_backend_cpu_numba.operators.elementwise import FusedClamp
from onert_backend_cpu_numba.operators.loops.floats import Floats
from onert_backend_cpu_numba.operators.loops.matrices import Stack, multiply_stacks
from onert_backend_cpu_numba.operators.routes import Shape, Walk, whole
from onert_backend_cpu_numba.operators.work_sharing import MULTIPLICATIONS_PER_VALUE, shares_of
from onert_backend_cpu_numba.threads import in_parallel

_GRAIN = 16  # rows or columns of a product


class Product(Kernel):
    def __init__(self, layer: layers.Product, threads: int) -> None:
        self._layer = layer
        self._threads = threads
        self._clamp = FusedClamp(layer.clamp, math.prod(layer.output), threads)
        output = whole(layer.output)
        bias = whole(layer.bias or layer.output)
        self._spreading = Walk(layer.output, threads, output, source=bias)
        self._summing = Walk(layer.output, threads, bias, source=output)

    def forward(self, inputs: Views, outputs: Views, scratch: Floats) -> None:
        layer = self._layer
        y = outputs[0]
        if layer.bias:
            self._spreading.scale(y, inputs[2], layer.bias_scale)
        self._multiplications[0].run(y, *inputs[:2], scale=layer.scale, adds=bool(layer.bias))
        self._clamp.forward(y)

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Floats,
    ) -> None:
        layer = self._layer
        dy = output_derivatives[0]
        _, for_left, for_right = self._multiplications
        self._clamp.backward(dy, outputs[0])
        if target := input_derivatives[0]:
            for_left.run(target, dy, inputs[1], scale=layer.scale)
        if target := input_derivatives[1]:
            for_right.run(target, inputs[0], dy, scale=layer.scale)
        if layer.bias and (target := input_derivatives[2]):
            self._summing.scale(target, dy, layer.bias_scale)

    @cached_property
    def _multiplications(self) -> list["_Multiplication"]:
        """Those that give the output, the left derivative and the right one."""
        layer = self._layer
        shapes = layer.left, layer.right, layer.output
        if math.prod(layer.right[:-2]) == 1 and not layer.transposes_left:
            shapes = tuple((math.prod(shape[:-1]), shape[-1]) for shape in shapes)  # type: ignore[assignment]
        stack = shapes[2][:-2]
        left = _stack(shapes[0], stack, layer.transposes_left)
        right = _stack(shapes[1], stack, layer.transposes_right)
        output = _stack(shapes[2], stack, False)
        return [
            _Multiplication(output, left, right, self._threads),
            _Multiplication(left, output, _flipped(right), self._threads),
            _Multiplication(right, _flipped(left), output, self._threads),
        ]


class _Multiplication:
    """Products of two stacks, cut along their longer side. Targets that repeat get sums."""

    def __init__(self, target: Stack, left: Stack, right: Stack, threads: int) -> None:
        self._is_swapped = target.columns > target.rows
        if self._is_swapped:
            target = _flipped(target)
            left, right = _flipped(right), _flipped(left)
        self._sums = len(set(target.starts.tolist())) < len(target.starts)
        count = len(target.starts) * target.rows
        work = count * left.columns * (1 + target.columns // MULTIPLICATIONS_PER_VALUE)
        self._shares = [
            (_some_rows(target, rows), _some_rows(left, rows), right)
            for rows in shares_of(target.rows, work, threads, grain=_GRAIN)
        ]

    def run(
        self, target: Floats, left: Floats, right: Floats, *, scale: float, adds: bool = False
    ) -> None:
        if self._sums:
            target.array.fill(0)
        tensors = (target, right, left) if self._is_swapped else (target, left, right)
        shares = self._shares
        adds = adds or self._sums
        in_parallel(lambda k: multiply_stacks(*shares[k], *tensors, scale, adds), len(shares))


def _stack(shape: Shape, stack: Shape, is_transposed: bool) -> Stack:
    """Return a tensor's matrices, broadcast to a stack."""
    starts = np.zeros(1, np.int64)
    for size, stride in zip(stack, strides_of(shape)[:-2], strict=True):
        starts = np.add.outer(starts, np.arange(size) * stride).ravel()
    stored = Stack(starts, shape[-2], shape[-1], shape[-1], False)
    return _flipped(stored) if is_transposed else stored


def _flipped(stack: Stack) -> Stack:
    return Stack(stack.starts, stack.columns, stack.rows, stack.stride, not stack.is_transposed)


def _some_rows(stack: Stack, rows: range) -> Stack:
    skipped = rows.start if stack.is_transposed else rows.start * stack.stride
    return stack._replace(starts=stack.starts + skipped, rows=len(rows))
