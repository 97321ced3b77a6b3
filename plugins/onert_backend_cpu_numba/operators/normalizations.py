"""Batch norm, softmax and the losses."""

import math

from onert_backend import operators as layers
from onert_backend.operators import Criterion, Kernel, LossKind, Views
from onert_backend_cpu_numba.operators.loops import normalizing, softmax
from onert_backend_cpu_numba.operators.loops.floats import Floats
from onert_backend_cpu_numba.operators.work_sharing import over_ranges, shares_of

_VALUES_PER_EXPONENTIAL = 20  # those that a plain loop passes in the time of one

_LOSSES = {
    LossKind.CROSS_ENTROPY: softmax.cross_entropy,
    LossKind.BINARY_CROSS_ENTROPY: softmax.binary_cross_entropy,
    LossKind.MEAN_SQUARED_ERROR: softmax.squared_error,
}


class BatchNorm(Kernel):
    def __init__(self, layer: layers.BatchNorm, threads: int) -> None:
        is_training = layer.momentum is not None
        self._norm = normalizing.Norm(*layer.shape, layer.epsilon, is_training, layer.momentum or 0)
        self._shares = shares_of(layer.shape.length, math.prod(layer.shape), threads)

    def forward(self, inputs: Views, outputs: Views, scratch: Floats) -> None:
        results = (*outputs, None, None)[:3]
        over_ranges(self._shares, normalizing.normalize, self._norm, *results, inputs)

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Floats,
    ) -> None:
        tensors = *input_derivatives[:3], output_derivatives[0], inputs
        over_ranges(self._shares, normalizing.derive, self._norm, *tensors)


class Softmax(Kernel):
    def __init__(self, layer: layers.Softmax, threads: int) -> None:
        outer, length, inner = layer.shape
        self._softmax = softmax.Softmax(softmax.Fibres(length, inner), layer.is_log, layer.beta)
        work = _VALUES_PER_EXPONENTIAL * math.prod(layer.shape)
        self._shares = shares_of(outer * inner, work, threads)

    def forward(self, inputs: Views, outputs: Views, scratch: Floats) -> None:
        over_ranges(self._shares, softmax.apply, self._softmax, outputs[0], inputs[0])

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Floats,
    ) -> None:
        tensors = input_derivatives[0], output_derivatives[0], outputs[0]
        over_ranges(self._shares, softmax.derive, self._softmax, *tensors)


def loss(criterion: Criterion, output: Floats, label: Floats, derivative: Floats) -> float:
    _, length, inner = criterion.shape
    count = criterion.counted * inner
    derivative.array[count * length :] = 0
    tensors = derivative, output, label
    total = _LOSSES[criterion.kind](softmax.Fibres(length, inner), *tensors, count, criterion.scale)
    return criterion.scale * total
