"""The operators of cpu-numba: BLAS for products, and Numba for the rest.

1. A kernel allocates no tensor. All that it needs beside its operands is scratch in the plan.
2. No two threads write the same value, and each takes a part that is fixed beforehand. So with one
   count of threads, results always have the same bits.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any

import numpy as np

import onert_backend as ob
from onert_backend import operators as layers
from onert_backend.operators import Kernel
from onert_backend_cpu_numba.operators import (
    channelwise,
    convolutions,
    elementwise,
    normalizations,
    products,
    rearranging,
)
from onert_backend_cpu_numba.operators.loops.floats import Floats
from onert_backend_cpu_numba.operators.loops.matrices import BlasThreads
from onert_backend_cpu_numba.threads import cores

_BLAS = BlasThreads()


def _convolution(layer: layers.Convolution, threads: int) -> Kernel:
    is_depthwise = layer.groups == layer.channels == layer.filters
    return (channelwise.Depthwise if is_depthwise else convolutions.Convolution)(layer, threads)


_KERNELS: dict[type, Callable[..., Kernel]] = {
    layers.Activation: elementwise.Activation,
    layers.Arithmetic: elementwise.Arithmetic,
    layers.BatchNorm: normalizations.BatchNorm,
    layers.Clip: elementwise.Clip,
    layers.Conversion: rearranging.Conversion,
    layers.Convolution: _convolution,
    layers.Literal: rearranging.Literal,
    layers.Pooling: channelwise.Pooling,
    layers.Product: products.Product,
    layers.Rearrangement: rearranging.Rearrangement,
    layers.Reduction: elementwise.Reduction,
    layers.Softmax: normalizations.Softmax,
}


class CpuOperators(ob.OperatorSet):
    """Works in host memory.

    Args:
        threads: By default every core, or as many as `OMP_NUM_THREADS` allows BLAS.
    """

    def __init__(self, threads: int | None = None) -> None:
        if threads is None:
            threads = min(cores(), _BLAS.allowed or cores())
        if not isinstance(threads, int) or threads < 1:
            raise ob.InvalidInputError(f"threads must be a positive whole number, not {threads!r}.")
        self.threads = threads

    @cached_property
    def kernels(self) -> Mapping[type, Callable[[Any], Kernel]]:
        return {layer: partial(kernel, threads=self.threads) for layer, kernel in _KERNELS.items()}

    def loss(self, criterion: layers.Criterion, output: Any, label: Any, derivative: Any) -> float:
        return normalizations.loss(criterion, output, label, derivative)

    def view(self, tensor: ob.Tensor) -> Floats:
        if not isinstance(tensor.require_buffer().arena, ob.HostArena):
            raise ob.InvalidInputError(
                'The operators "cpu-numba" work in host memory, and this backend has its own. Use '
                'the backend cpu-numba or, on cuda-numba, the operators "torch".'
            )
        values = tensor.numpy().reshape(-1)
        is_scratch = values.dtype == np.uint8 and values.size % 4 == 0
        return Floats(values.view(np.float32) if is_scratch else values)

    def running(self, backend: ob.Backend) -> AbstractContextManager[object]:
        return _BLAS.single()
