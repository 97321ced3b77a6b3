"""Transposing a batch of matrices, which is all that a change of layout is.

A block reads a tile along its rows into shared memory, and writes it out along its columns, so
both sides are coalesced. A square tile would leave most threads idle on an image of 3 channels.
So tiles come in several shapes, all of one area.

Their sides and the size of a block are powers of two. A thread's place in the tile is therefore
its first place plus a constant for each turn, which keeps division out of the inner loops.
"""

from functools import cache, lru_cache
from typing import NamedTuple

from numba import cuda
from numba.cuda import types

from onert_backend_cuda_numba.device import Kernel
from onert_backend_cuda_numba.kernels.dialect import dialect
from onert_backend_cuda_numba.kernels.numbers import Pointer, pointers, unsigned

_AREA = dialect.TILE_SIDE**2
_SHORT_SIDES = (dialect.TILE_SIDE // 16, dialect.TILE_SIDE // 4, dialect.TILE_SIDE)
_BANKS = 32


class Tile(NamedTuple):
    rows: int
    columns: int


@lru_cache(maxsize=1024)
def tile_for(rows: int, columns: int) -> Tile:
    """Return the thinnest tile that spans the short side of a matrix, or else the square one."""
    short = next((side for side in _SHORT_SIDES if side >= min(rows, columns)), dialect.TILE_SIDE)
    return Tile(short, _AREA // short) if rows < columns else Tile(_AREA // short, short)


@cache
def transpose(width: int, tile: Tile) -> Kernel:
    """Transpose matrices of values of `width` bytes."""
    stored = unsigned(width)
    tile_rows, tile_columns = tile
    threads = dialect.THREADS
    turns = _AREA // dialect.THREADS
    # Padding spreads the columns that a warp reads over the banks of shared memory.
    pitch = tile_columns + max(1, _BANKS // tile_rows)
    padded_area = tile_rows * pitch

    def transpose_kernel(
        tensor: Pointer, source: Pointer, tiles: int, rows: int, columns: int
    ) -> None:
        shared = cuda.shared.array(padded_area, stored)
        held = cuda.local.array(turns, stored)
        across = (columns - 1) // tile_columns + 1
        down = (rows - 1) // tile_rows + 1
        for index in range(cuda.blockIdx.x, tiles, cuda.gridDim.x):
            band = index // across
            matrix = index // across // down
            top = (band - matrix * down) * tile_rows
            left = (index - band * across) * tile_columns

            # Start all the loads before using any, so that they wait for memory together.
            row, column = divmod(cuda.threadIdx.x, tile_columns)
            start = (matrix * rows + top + row) * columns + left + column
            for turn in range(turns):
                below, beside = divmod(turn * threads, tile_columns)
                inside = below < rows - top - row and beside < columns - left - column
                held[turn] = source[start + below * columns + beside] if inside else stored(0)
            for turn in range(turns):
                below, beside = divmod(turn * threads, tile_columns)
                shared[(row + below) * pitch + column + beside] = held[turn]
            cuda.syncthreads()

            column, row = divmod(cuda.threadIdx.x, tile_rows)
            start = (matrix * columns + left + column) * rows + top + row
            for turn in range(turns):
                beside, below = divmod(turn * threads, tile_rows)
                held[turn] = shared[(row + below) * pitch + column + beside]
            for turn in range(turns):
                beside, below = divmod(turn * threads, tile_rows)
                if below < rows - top - row and beside < columns - left - column:
                    tensor[start + beside * rows + below] = held[turn]
            cuda.syncthreads()

    parameters = (*pointers(stored, stored), types.int64, types.int64, types.int64)
    return Kernel(transpose_kernel, parameters, block_work=1)
