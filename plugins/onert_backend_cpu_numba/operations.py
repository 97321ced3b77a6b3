"""Choosing a kernel for flat arrays, and threads for large ones. Importing this loads Numba."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_cpu_numba import arithmetic, movement
from onert_backend_cpu_numba.arithmetic import UpdateArrays
from onert_backend_cpu_numba.threads import SPLIT_FROM, split

_Flat = NDArray[Any]
_Type = np.dtype[Any]
_Compiled = Callable[..., None]

_PIECE_VALUES = 1 << 16
_ANY_STEP = tuple(ob.UpdateStep(0.0))

_compiled_updates: dict[tuple[object, ...], _Compiled] = {}

# A larger target would not stay in the cache anyway, so it is written past it.
_STREAM_FROM = 16 << 20


def fill(target: _Flat, bits: Any) -> None:
    _map(movement.stream_fill if target.nbytes >= _STREAM_FROM else movement.fill, (target,), bits)


def copy(target: _Flat, source: _Flat) -> None:
    _map(movement.stream_copy if target.nbytes >= _STREAM_FROM else movement.copy, (target, source))


def transpose(target: _Flat, source: _Flat, rows: int, columns: int) -> None:
    """Transpose each of a stack of matrices."""

    def work(start: int, stop: int) -> None:
        movement.transpose(target, source, rows, columns, start, stop)

    split(work, len(source) // columns, source.nbytes, grain=min(rows, 64))


def convert(target: _Flat, source: _Flat) -> None:
    _map(arithmetic.convert, (target, source))


def add_floats(target: _Flat, source: _Flat) -> None:
    _map(arithmetic.add_floats, (target, source))


def add_integers(target: _Flat, source: _Flat) -> None:
    _map(arithmetic.add_integers, (target, source))


def update(arrays: UpdateArrays, step: ob.UpdateStep) -> None:
    weights, gradient, m, v, master = arrays
    kind = weights.dtype, gradient.dtype, m is None, v is None, master is None
    if kind not in _compiled_updates:
        _compiled_updates[kind] = _compiled(arithmetic.update, arrays, _ANY_STEP)
    kernel = _compiled_updates[kind]
    if weights.nbytes < SPLIT_FROM:
        kernel(arrays, step)
        return

    def work(start: int, stop: int) -> None:
        kernel(tuple(None if array is None else array[start:stop] for array in arrays), step)

    split(work, len(weights), weights.nbytes)


class UpdateTable:
    """The addresses of many weights of one type, in pieces that threads can share out.

    The pieces do not depend on the count of threads, so neither does the rounding of the norm.
    """

    def __init__(self, weights: Sequence[UpdateArrays]) -> None:
        self._arrays = weights  # They keep the bytes at the addresses alive.
        rows = [row for arrays in weights for row in _pieces_of(arrays)]
        self._pieces = np.array(rows, arithmetic.PIECE)
        self._starts = [0, *np.cumsum(self._pieces["count"]).tolist()]
        self._bytes = sum(arrays[0].nbytes for arrays in weights)
        self._update = _compiled(arithmetic.update_pieces, self._pieces, weights[0], _ANY_STEP)

    def update(self, step: ob.UpdateStep) -> None:
        self._share_out(lambda some: self._update(self._pieces[some], self._arrays[0], step))

    def squared_norm(self) -> float:
        sums = np.empty(len(self._pieces))
        like = self._arrays[0][1]
        self._share_out(lambda some: arithmetic.square_pieces(self._pieces[some], like, sums[some]))
        return sum(sums.tolist(), 0.0)

    def _share_out(self, work: Callable[[slice], object]) -> None:
        """Give each thread the pieces that start in its share of the values."""
        if self._bytes < SPLIT_FROM:
            work(slice(None))
            return
        starts = self._starts

        def share(start: int, stop: int) -> None:
            work(slice(bisect_left(starts, start), bisect_left(starts, stop)))

        split(share, starts[-1], self._bytes)


def _pieces_of(arrays: UpdateArrays) -> Iterator[tuple[int, ...]]:
    count = len(arrays[0])
    for start in range(0, count, _PIECE_VALUES):
        addresses = (0 if array is None else array[start:].ctypes.data for array in arrays)
        yield min(_PIECE_VALUES, count - start), *addresses


@cache
def compiled_fill(values: _Type) -> _Compiled:
    """Return the fill that takes a Python number, which the type must be able to hold."""
    return _compiled(movement.fill, np.empty(0, values), 0.0 if values.kind == "f" else np.int64(0))


def compiled_descend(numbers: _Type) -> _Compiled:
    return _compiled(arithmetic.descend, np.empty(0, numbers), np.empty(0, numbers), 0.0, 0.0, 0.0)


def compiled_convert(target: _Type, source: _Type) -> _Compiled:
    return _compiled(arithmetic.convert, np.empty(0, target), np.empty(0, source))


def compiled_add_floats(numbers: _Type) -> _Compiled:
    return _compiled(arithmetic.add_floats, np.empty(0, numbers), np.empty(0, numbers))


def compiled_add_integers(bits: _Type) -> _Compiled:
    return _compiled(arithmetic.add_integers, np.empty(0, bits), np.empty(0, bits))


def compiled_transpose(bits: _Type) -> _Compiled:
    return _compiled(movement.transpose, np.empty(0, bits), np.empty(0, bits), 0, 0, 0, 0)


def _compiled(kernel: Any, *examples: Any) -> _Compiled:
    """Return a kernel's version for arguments like these. A call of it does not check them."""
    version: _Compiled = kernel.compile(tuple(map(numba.typeof, examples)))
    return version


def _map(kernel: Callable[..., None], arrays: tuple[_Flat, ...], *scalars: Any) -> None:
    """Run an elementwise kernel over arrays of one length."""
    size = arrays[0].nbytes
    if size < SPLIT_FROM:
        kernel(*arrays, *scalars)
        return

    def work(start: int, stop: int) -> None:
        kernel(*(array[start:stop] for array in arrays), *scalars)

    split(work, len(arrays[0]), size)
