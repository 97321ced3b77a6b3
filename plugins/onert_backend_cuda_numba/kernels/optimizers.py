"""SGD and Adam, each in one pass. Settings come as float64, and are rounded here."""

from functools import cache

from numba import cuda
from numba.cuda import types

import onert_backend as ob
from onert_backend_cuda_numba.device import Kernel
from onert_backend_cuda_numba.kernels.numbers import Pointer, number_of, pointers
from onert_backend_cuda_numba.kernels.packs import lanes_for, pack_access
from onert_backend_cuda_numba.kernels.target import target

_ADAM_STEP = types.NamedUniTuple(types.float64, len(ob.AdamStep._fields), ob.AdamStep)


@cache
def sgd(data_type: ob.DataType) -> Kernel:
    stored, real, widen, narrow = number_of(data_type)
    lanes = lanes_for(stored)
    load, store = pack_access(lanes)

    def sgd_kernel(weights: Pointer, gradient: Pointer, count: int, rate: float) -> None:
        w = cuda.local.array(lanes, stored)
        g = cuda.local.array(lanes, stored)
        for first in range(cuda.grid(1) * lanes, count, cuda.gridsize(1) * lanes):
            load(w, weights, first, count)
            load(g, gradient, first, count)
            for lane in range(lanes):
                w[lane] = narrow(widen(w[lane]) - real(rate) * widen(g[lane]))
            store(w, weights, first, count)

    parameters = (*pointers(stored, stored), types.int64, types.float64)
    return Kernel(sgd_kernel, parameters, target.THREADS * lanes)


@cache
def adam(data_type: ob.DataType) -> Kernel:
    stored, real, widen, narrow = number_of(data_type)
    lanes = lanes_for(stored, real)
    load, store = pack_access(lanes)

    def adam_kernel(
        weights: Pointer,
        gradient: Pointer,
        means: Pointer,
        squares: Pointer,
        count: int,
        step: ob.AdamStep,
    ) -> None:
        w = cuda.local.array(lanes, stored)
        g = cuda.local.array(lanes, stored)
        m = cuda.local.array(lanes, real)
        v = cuda.local.array(lanes, real)
        for first in range(cuda.grid(1) * lanes, count, cuda.gridsize(1) * lanes):
            load(w, weights, first, count)
            load(g, gradient, first, count)
            load(m, means, first, count)
            load(v, squares, first, count)
            for lane in range(lanes):
                slope = widen(g[lane])
                m[lane] = real(step.beta1) * m[lane] + real(step.rest1) * slope
                v[lane] = real(step.beta2) * v[lane] + real(step.rest2) * (slope * slope)
                change = real(step.rate) * m[lane] / (target.sqrt(v[lane]) + real(step.epsilon))
                w[lane] = narrow(widen(w[lane]) - change)
            store(w, weights, first, count)
            store(m, means, first, count)
            store(v, squares, first, count)

    parameters = (*pointers(stored, stored, real, real), types.int64, _ADAM_STEP)
    return Kernel(adam_kernel, parameters, target.THREADS * lanes)
