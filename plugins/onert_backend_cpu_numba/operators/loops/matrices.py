"""Matrices in a tensor's memory, and their products by the BLAS that SciPy ships."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import threadpoolctl
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

from onert_backend.jit import step
from onert_backend_cpu_numba.operators.loops.floats import FLOATS, Floats, Indices, emits, entry
from onert_backend_cpu_numba.operators.loops.runs import add_run, copy_run, fill_run, sum_of_run

# BLAS packs a whole side of a product into buffers of its own, so longer ones go in parts.
_LONGEST_SIDE = 1024

_SGEMM = "onert_backend_sgemm"
binding.add_symbol(
    _SGEMM, extending.get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
)


class BlasThreads:
    """Keeps BLAS on its caller's thread during any run, since we share the work out ourselves."""

    def __init__(self) -> None:
        self._libraries = threadpoolctl.ThreadpoolController().select(user_api="blas")
        self._lock = threading.Lock()
        self._runs = 0
        self._limit: Any = None
        self.allowed = min((each["num_threads"] for each in self._libraries.info()), default=None)

    @contextmanager
    def single(self) -> Iterator[None]:
        with self._lock:
            if not self._runs:
                self._limit = self._libraries.limit(limits=1)
            self._runs += 1
        try:
            yield
        finally:
            with self._lock:
                self._runs -= 1
                if not self._runs:
                    self._limit.restore_original_limits()


class Matrix(NamedTuple):
    """Rows that lie `stride` apart or, if it is transposed, columns that do."""

    values: Floats
    rows: int
    columns: int
    stride: int
    is_transposed: bool


@step
def flipped(matrix: Matrix) -> Matrix:
    values, rows, columns, stride, is_transposed = matrix
    return Matrix(values, columns, rows, stride, not is_transposed)


@step
def some_rows(matrix: Matrix, start: int, count: int) -> Matrix:
    values, _, columns, stride, is_transposed = matrix
    skipped = start if is_transposed else start * stride
    return Matrix(values + skipped, count, columns, stride, is_transposed)


@step
def some_columns(matrix: Matrix, start: int, count: int) -> Matrix:
    return flipped(some_rows(flipped(matrix), start, count))


@step
def fill_rows(matrix: Matrix, row: Floats) -> None:
    """Set every row to the same values."""
    if matrix.is_transposed:
        for column in range(matrix.columns):
            fill_run(matrix.values + column * matrix.stride, row[column], matrix.rows)
    else:
        for k in range(matrix.rows):
            copy_run(matrix.values + k * matrix.stride, row, matrix.columns)


@step
def add_rows(sums: Floats, matrix: Matrix) -> None:
    """Add every row to some sums."""
    if matrix.is_transposed:
        for column in range(matrix.columns):
            sums[column] += sum_of_run(matrix.values + column * matrix.stride, matrix.rows)
    else:
        for k in range(matrix.rows):
            add_run(sums, matrix.values + k * matrix.stride, matrix.columns)


def _sgemm(*arguments: Any) -> None:
    """Stands, in a kernel, for Fortran's SGEMM with its arguments passed by value."""


_INT = types.intp
_SIDE = FLOATS, _INT


@emits(_sgemm, types.none, *[_INT] * 5, types.float32, *_SIDE, *_SIDE, types.float32, *_SIDE)
def _emit_sgemm(builder: Any, *arguments: Any) -> None:
    def by_reference(value: Any) -> Any:
        if isinstance(value.type, ir.IntType):
            value = builder.trunc(value, ir.IntType(32))  # A letter is its first byte.
        is_pointer = isinstance(value.type, ir.PointerType)
        return value if is_pointer else cgutils.alloca_once_value(builder, value)

    pointers = [by_reference(value) for value in arguments]
    function_type = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
    builder.call(cgutils.get_or_insert_function(builder.module, function_type, _SGEMM), pointers)


_PLAIN = ord("N")
_TRANSPOSED = ord("T")


@step
def multiply(product: Matrix, left: Matrix, right: Matrix, scale: float, adds: bool) -> None:
    """Set `product` to `scale * left @ right`, or add that to it."""
    if not product.is_transposed:  # Fortran's matrices are stored by columns.
        product = flipped(product)
        left, right = flipped(right), flipped(left)
    for row in range(0, product.rows, _LONGEST_SIDE):
        rows = min(_LONGEST_SIDE, product.rows - row)
        for column in range(0, product.columns, _LONGEST_SIDE):
            columns = min(_LONGEST_SIDE, product.columns - column)
            _sgemm(
                _PLAIN if left.is_transposed else _TRANSPOSED,
                _PLAIN if right.is_transposed else _TRANSPOSED,
                rows,
                columns,
                left.columns,
                scale,
                some_rows(left, row, rows).values,
                left.stride,
                some_columns(right, column, columns).values,
                right.stride,
                1 if adds else 0,
                product.values + column * product.stride + row,
                product.stride,
            )


class Stack(NamedTuple):
    """Matrices of one form, by where each starts in a tensor."""

    starts: Indices
    rows: int
    columns: int
    stride: int
    is_transposed: bool


@entry
def multiply_stacks(
    products: Stack,
    lefts: Stack,
    rights: Stack,
    target: Floats,
    left: Floats,
    right: Floats,
    scale: float,
    adds: bool,
) -> None:
    for k in range(len(products.starts)):
        factors = _member(lefts, left, k), _member(rights, right, k)
        multiply(_member(products, target, k), *factors, scale, adds)


@step
def _member(stack: Stack, tensor: Floats, k: int) -> Matrix:
    starts, rows, columns, stride, is_transposed = stack
    return Matrix(tensor + starts[k], rows, columns, stride, is_transposed)
