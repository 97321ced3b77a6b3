"""Moving a pack, the run of values that one thread takes, between memory and registers.

Bandwidth needs wide accesses, and those need alignment. A pack goes value by value if it hangs
over the end of its tensor, or if that tensor is misaligned.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from onert_backend_cuda_numba.kernels.dialect import dialect
from onert_backend_cuda_numba.kernels.numbers import Pointer

_WIDEST_ACCESS = 16

_Move: TypeAlias = Callable[[Any, Pointer, int, int], None]


def lanes_for(*stored: Any) -> int:
    """Return the length of a pack, so that a warp reads each of these types without gaps."""
    return _WIDEST_ACCESS // max(np.dtype(each).itemsize for each in stored)


@cache
def pack_access(lanes: int) -> tuple[_Move, _Move]:
    """Return `load` and `store`, for the pack at `first` in a tensor of `count` values."""
    is_aligned, load_wide, store_wide = dialect.wide_access(lanes)

    @dialect.step
    def load(pack: Any, tensor: Pointer, first: int, count: int) -> None:
        if first + lanes <= count and is_aligned(tensor):
            load_wide(pack, tensor, first)
        else:
            for lane in range(lanes):  # Spare lanes repeat the last value, to be defined.
                pack[lane] = tensor[min(first + lane, count - 1)]

    @dialect.step
    def store(pack: Any, tensor: Pointer, first: int, count: int) -> None:
        if first + lanes <= count and is_aligned(tensor):
            store_wide(pack, tensor, first)
        else:
            for lane in range(lanes):
                if first + lane < count:
                    tensor[first + lane] = pack[lane]

    return load, store
