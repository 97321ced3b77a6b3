"""Fill, convert and accumulate."""

from functools import cache

from numba import cuda
from numba.cuda import types

import onert_backend as ob
from onert_backend_cuda_numba.device import Kernel
from onert_backend_cuda_numba.kernels.dialect import dialect
from onert_backend_cuda_numba.kernels.numbers import Pointer, number_of, pointers, unsigned
from onert_backend_cuda_numba.kernels.packs import lanes_for, pack_access


@cache
def fill(width: int) -> Kernel:
    """Set every value of `width` bytes to the same bits."""
    stored = unsigned(width)
    lanes = lanes_for(stored)
    _, store = pack_access(lanes)

    def fill_kernel(tensor: Pointer, count: int, bits: int) -> None:
        pack = cuda.local.array(lanes, stored)
        for lane in range(lanes):
            pack[lane] = bits
        for first in range(cuda.grid(1) * lanes, count, cuda.gridsize(1) * lanes):
            store(pack, tensor, first, count)

    parameters = (*pointers(stored), types.int64, types.uint64)
    return Kernel(fill_kernel, parameters, dialect.THREADS * lanes)


@cache
def can_convert(to: ob.DataType, source: ob.DataType) -> bool:
    """Return whether `convert` takes a pair. Between float64 and a half it might round twice."""
    pair = {to, source}
    skips_float32 = ob.DataType.FLOAT64 in pair and ob.DataType.FLOAT32 not in pair
    return to.is_float and source.is_float and not skips_float32


@cache
def convert(to: ob.DataType, source: ob.DataType) -> Kernel:
    """Copy floats to another type, rounding to the nearest even."""
    new_type, _, _, narrow = number_of(to)
    old_type, _, widen, _ = number_of(source)
    lanes = lanes_for(new_type, old_type)
    load, store = pack_access(lanes)

    def convert_kernel(tensor: Pointer, source: Pointer, count: int) -> None:
        old = cuda.local.array(lanes, old_type)
        new = cuda.local.array(lanes, new_type)
        for first in range(cuda.grid(1) * lanes, count, cuda.gridsize(1) * lanes):
            load(old, source, first, count)
            for lane in range(lanes):
                new[lane] = narrow(widen(old[lane]))
            store(new, tensor, first, count)

    parameters = (*pointers(new_type, old_type), types.int64)
    return Kernel(convert_kernel, parameters, dialect.THREADS * lanes)


@cache
def accumulate(data_type: ob.DataType) -> Kernel:
    """Add one tensor to another. Halves are added in float32, as NumPy adds them."""
    stored, _, widen, narrow = number_of(data_type)
    lanes = lanes_for(stored)
    load, store = pack_access(lanes)

    def accumulate_kernel(tensor: Pointer, source: Pointer, count: int) -> None:
        total = cuda.local.array(lanes, stored)
        term = cuda.local.array(lanes, stored)
        for first in range(cuda.grid(1) * lanes, count, cuda.gridsize(1) * lanes):
            load(total, tensor, first, count)
            load(term, source, first, count)
            for lane in range(lanes):
                total[lane] = narrow(widen(total[lane]) + widen(term[lane]))
            store(total, tensor, first, count)

    parameters = (*pointers(stored, stored), types.int64)
    return Kernel(accumulate_kernel, parameters, dialect.THREADS * lanes)
