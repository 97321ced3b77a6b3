"""An optimizer's step and the gradients' norm, each in one pass over a table of weights."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda import types

import onert_backend as ob
from onert_backend_cuda_numba.device import Kernel
from onert_backend_cuda_numba.kernels.dialect import dialect
from onert_backend_cuda_numba.kernels.numbers import Pointer, number_of, pointers
from onert_backend_cuda_numba.kernels.packs import lanes_for, pack_access
from onert_backend_cuda_numba.kernels.table import CHUNK, PARAMETERS, Row, row_of

_STEP = types.NamedUniTuple(types.float64, len(ob.UpdateStep._fields), ob.UpdateStep)


@cache
def update(weight_type: ob.DataType, gradient_type: ob.DataType, moments: int) -> Kernel:
    """Take the step that `UpdateStep` describes. Settings come as float64, and are rounded here."""
    stored, real, widen, narrow = number_of(weight_type)
    gradient_stored, _, widen_gradient, _ = number_of(gradient_type)
    lanes = lanes_for(real)
    threads = dialect.THREADS
    load, store = pack_access(lanes)
    weights_at, gradients_at, reals_at = map(dialect.pointer_to, (stored, gradient_stored, real))
    change_of = _rule(moments, real)
    can_have_master = stored is not real

    def update_kernel(
        chunks: int, first_row: Row, others: Pointer, other_count: int, step: ob.UpdateStep
    ) -> None:
        w = cuda.local.array(lanes, stored)
        g = cuda.local.array(lanes, gradient_stored)
        m = cuda.local.array(lanes, real)
        v = cuda.local.array(lanes, real)
        master = cuda.local.array(lanes, real)
        for index in range(cuda.blockIdx.x, chunks, cuda.gridDim.x):
            row = row_of(index, first_row, others, other_count)
            count = row.length
            start = (index - row.first_chunk) * CHUNK
            has_master = can_have_master and row.master != 0
            end = min(start + CHUNK, count)
            for first in range(start + cuda.threadIdx.x * lanes, end, threads * lanes):
                load(w, weights_at(row.weight, count), first, count)
                load(g, gradients_at(row.gradient, count), first, count)
                if moments >= 1:
                    load(m, reals_at(row.m, count), first, count)
                if moments == 2:
                    load(v, reals_at(row.v, count), first, count)
                if has_master:
                    load(master, reals_at(row.master, count), first, count)

                for lane in range(lanes):
                    slope = real(step.scale) * widen_gradient(g[lane])
                    value = widen(w[lane])
                    # A master that no longer rounds to its weight is stale: the host set that.
                    if has_master and widen(narrow(master[lane])) == value:
                        value = master[lane]
                    master[lane] = real(step.keep) * value - change_of(slope, m, v, lane, step)
                    w[lane] = narrow(master[lane])

                store(w, weights_at(row.weight, count), first, count)
                if moments >= 1:
                    store(m, reals_at(row.m, count), first, count)
                if moments == 2:
                    store(v, reals_at(row.v, count), first, count)
                if has_master:
                    store(master, reals_at(row.master, count), first, count)

    return Kernel(update_kernel, (*PARAMETERS, _STEP), block_work=1)


def _rule(moments: int, real: Any) -> Callable[..., Any]:
    """Return the function that advances one lane's moments, and gives its weight's change."""

    def descent(slope: Any, m: Any, v: Any, lane: int, step: ob.UpdateStep) -> Any:
        return real(step.rate) * slope

    def momentum(slope: Any, m: Any, v: Any, lane: int, step: ob.UpdateStep) -> Any:
        m[lane] = real(step.beta1) * m[lane] + slope
        return real(step.rate) * m[lane]

    def adam(slope: Any, m: Any, v: Any, lane: int, step: ob.UpdateStep) -> Any:
        m[lane] = real(step.beta1) * m[lane] + real(step.rest1) * slope
        v[lane] = real(step.beta2) * v[lane] + real(step.rest2) * (slope * slope)
        return real(step.rate) * m[lane] / (dialect.sqrt(v[lane]) + real(step.epsilon))

    return dialect.step((descent, momentum, adam)[moments])


@cache
def sum_squares(gradient_type: ob.DataType) -> Kernel:
    """Have each block that gets a chunk write its sum of squares, in float64 and a fixed order."""
    stored, _, widen, _ = number_of(gradient_type)
    lanes = lanes_for(stored)
    threads = dialect.THREADS
    load, _ = pack_access(lanes)
    gradients_at = dialect.pointer_to(stored)

    def sum_squares_kernel(
        chunks: int, first_row: Row, others: Pointer, other_count: int, sums: Pointer
    ) -> None:
        g = cuda.local.array(lanes, stored)
        by_thread = cuda.shared.array(threads, np.float64)
        total = 0.0
        for index in range(cuda.blockIdx.x, chunks, cuda.gridDim.x):
            row = row_of(index, first_row, others, other_count)
            count = row.length
            start = (index - row.first_chunk) * CHUNK
            end = min(start + CHUNK, count)
            for first in range(start + cuda.threadIdx.x * lanes, end, threads * lanes):
                load(g, gradients_at(row.gradient, count), first, count)
                for lane in range(lanes):
                    slope = np.float64(widen(g[lane]))
                    total += slope * slope if first + lane < count else 0.0

        by_thread[cuda.threadIdx.x] = total
        cuda.syncthreads()
        if cuda.threadIdx.x == 0 and cuda.blockIdx.x < chunks:
            for thread in range(1, threads):
                total += by_thread[thread]
            sums[cuda.blockIdx.x] = total

    return Kernel(sum_squares_kernel, (*PARAMETERS, *pointers(np.float64)), block_work=1)
