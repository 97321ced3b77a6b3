"""Choosing a kernel for flat arrays, and threads for large ones. Importing this loads Numba."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from onert_backend_cpu_numba import arithmetic, movement
from onert_backend_cpu_numba.threads import BYTES_PER_THREAD, split

_Flat = NDArray[Any]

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


def sgd(weights: _Flat, gradient: _Flat, rate: Any) -> None:
    _map(arithmetic.sgd, (weights, gradient), rate)


def adam(weights: _Flat, gradient: _Flat, m: _Flat, v: _Flat, step: _Flat) -> None:
    _map(arithmetic.adam, (weights, gradient, m, v), step)


def _map(kernel: Callable[..., None], arrays: tuple[_Flat, ...], *scalars: Any) -> None:
    """Run an elementwise kernel over arrays of one length."""
    size = arrays[0].nbytes
    if size < 2 * BYTES_PER_THREAD:
        kernel(*arrays, *scalars)
        return

    def work(start: int, stop: int) -> None:
        kernel(*(array[start:stop] for array in arrays), *scalars)

    split(work, len(arrays[0]), size)
