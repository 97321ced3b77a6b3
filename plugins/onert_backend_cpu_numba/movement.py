"""Kernels that move bits and do no arithmetic. Values come as unsigned integers of their width."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from onert_backend.jit import kernel, step

_LINE = 64  # bytes in a cache line
_BLOCK = 8  # the side of a square that is transposed in registers
_BLOCK_MASK = ir.VectorType(ir.IntType(32), _BLOCK)
_TILE = 64  # the side of a square that is transposed within the cache

_Bits = NDArray[np.unsignedinteger[Any]]


@kernel
def fill(target: NDArray[Any], value: Any) -> None:
    for i in range(len(target)):
        target[i] = value


@kernel
def stream_fill(target: _Bits, bits: Any) -> None:
    """Fill past the cache, which spares reading each line before it is overwritten."""
    start, stop, per_line = _whole_lines(target)
    for i in range(min(start + per_line, len(target))):
        target[i] = bits
    for i in range(start + per_line, stop, per_line):
        _stream_line(target, i, target, start)
    for i in range(stop, len(target)):
        target[i] = bits
    _drain_streams()


@kernel
def copy(target: _Bits, source: _Bits) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@kernel
def stream_copy(target: _Bits, source: _Bits) -> None:
    """Copy past the cache."""
    start, stop, per_line = _whole_lines(target)
    for i in range(start):
        target[i] = source[i]
    for i in range(start, stop, per_line):
        _stream_line(target, i, source, i)
    for i in range(stop, len(target)):
        target[i] = source[i]
    _drain_streams()


@step
def _whole_lines(array: _Bits) -> tuple[int, int, int]:
    """Return the range of elements that whole cache lines cover, and the elements in a line."""
    per_line = _LINE // array.itemsize
    address: Any = np.int64(array.ctypes.data)
    start = min(-address % _LINE // array.itemsize, len(array))
    return start, len(array) - (len(array) - start) % per_line, per_line


@kernel
def transpose(target: _Bits, source: _Bits, rows: int, columns: int, start: int, stop: int) -> None:
    """Transpose the rows `[start, stop)` of a stack of matrices, counted through the stack."""
    size = rows * columns
    for matrix in range(start // rows, -(-stop // rows)):
        first, last = max(start - matrix * rows, 0), min(stop - matrix * rows, rows)
        to = target[matrix * size :]
        of = source[matrix * size :]
        # A constant 3, as in RGB, lets the compiler turn these loops into shuffles.
        if columns == 3:
            _split_channels(to[first:], of[3 * first :], rows, last - first)
        elif last - first == rows == 3:
            _join_channels(to, of, columns)
        else:
            for row in range(first, last, _TILE):
                for column in range(0, columns, _TILE):
                    height = min(_TILE, last - row)
                    width = min(_TILE, columns - column)
                    corner = to[column * rows + row :], of[row * columns + column :]
                    _transpose_tile(*corner, rows, columns, height, width)


@step
def _split_channels(planes: _Bits, pixels: _Bits, plane_size: int, count: int) -> None:
    red = planes
    green = planes[plane_size:]
    blue = planes[2 * plane_size :]
    for i in range(count):
        red[i] = pixels[3 * i]
        green[i] = pixels[3 * i + 1]
        blue[i] = pixels[3 * i + 2]


@step
def _join_channels(pixels: _Bits, planes: _Bits, count: int) -> None:
    red = planes
    green = planes[count:]
    blue = planes[2 * count :]
    for i in range(count):
        pixels[3 * i] = red[i]
        pixels[3 * i + 1] = green[i]
        pixels[3 * i + 2] = blue[i]


@step
def _transpose_tile(to: _Bits, of: _Bits, rows: int, columns: int, height: int, width: int) -> None:
    whole_rows = height - height % _BLOCK
    whole_columns = width - width % _BLOCK
    for column in range(0, whole_columns, _BLOCK):
        for row in range(0, whole_rows, _BLOCK):
            _transpose_block(to, column * rows + row, rows, of, row * columns + column, columns)
    for column in range(width):
        for row in range(whole_rows if column < whole_columns else 0, height):
            to[column * rows + row] = of[row * columns + column]


def _vector_at(
    context: Any, builder: Any, array_type: Any, array: Any, at: Any, length: int
) -> Any:
    """Emit a pointer to `length` elements of an array, as one vector."""
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), length)
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def _stream_line(typing: Any, target: Any, target_at: Any, source: Any, source_at: Any) -> Any:
    """Copy one aligned cache line of the target with a non-temporal store."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to, to_at, of, of_at = arguments
        length = 8 * _LINE // target.dtype.bitwidth
        line = builder.load(_vector_at(context, builder, source, of, of_at, length), align=1)
        store = builder.store(line, _vector_at(context, builder, target, to, to_at, length), _LINE)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    return types.void(target, types.intp, source, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _drain_streams(typing: Any) -> Any:
    """Make non-temporal stores visible to other threads."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


@intrinsic  # type: ignore[untyped-decorator]
def _transpose_block(
    typing: Any, target: Any, at: Any, stride: Any, source: Any, source_at: Any, source_stride: Any
) -> Any:
    """Transpose a block in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def rows(array_type: Any, array: Any, first: Any, apart: Any) -> list[Any]:
            starts = (builder.add(first, builder.mul(apart, apart.type(k))) for k in range(_BLOCK))
            return [_vector_at(context, builder, array_type, array, k, _BLOCK) for k in starts]

        block = [builder.load(row, align=1) for row in rows(source, *arguments[3:])]
        block = emit_transposed(builder, block)
        for vector, row in zip(block, rows(target, *arguments[:3]), strict=True):
            builder.store(vector, row, align=1)

    return types.void(target, types.intp, types.intp, source, types.intp, types.intp), generate


def emit_transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Emit the transpose of 8 vectors of 8, in the three rounds of shuffles that x86 has."""

    def shuffled(vectors: list[Any], apart: int, pattern: list[int], step: int) -> list[Any]:
        """Shuffle the vectors in pairs. Each gives the pattern, and the pattern moved by a step."""
        masks = [_BLOCK_MASK([lane + shift for lane in pattern]) for shift in (0, step)]
        firsts = (k for k in range(_BLOCK) if not k & apart)
        pairs = ((vectors[k], vectors[k + apart]) for k in firsts)
        return [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]

    twos = shuffled(rows, 1, [0, 8, 1, 9, 4, 12, 5, 13], 2)
    fours = shuffled(twos, 2, [0, 1, 8, 9, 4, 5, 12, 13], 2)
    columns = shuffled(fours, 4, [0, 1, 2, 3, 8, 9, 10, 11], 4)
    return columns[::2] + columns[1::2]
