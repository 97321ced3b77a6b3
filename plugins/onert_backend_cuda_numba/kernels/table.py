"""The table by which one launch works on many weights.

Each weight is cut into chunks, numbered on from row to row, and a block takes a chunk at a time.
"""

from typing import Any, NamedTuple

from numba.cuda import types

from onert_backend_cuda_numba.kernels.dialect import dialect
from onert_backend_cuda_numba.kernels.numbers import Pointer

CHUNK = 16 * dialect.THREADS
"""The values in a chunk: a few packs for each thread, over which to spread finding the row."""


class Row(NamedTuple):
    """One weight: its place among the chunks, and the addresses of its tensors, or 0."""

    first_chunk: int
    length: int
    weight: int
    gradient: int
    m: int
    v: int
    master: int


_WIDTH = len(Row._fields)

PARAMETERS: tuple[Any, ...] = (
    types.int64,  # the chunks in all
    types.NamedUniTuple(types.int64, _WIDTH, Row),  # the first row, so one weight needs no table
    types.CPointer(types.int64),  # the other rows
    types.int64,  # how many those are
)


@dialect.step
def row_of(chunk: int, first_row: Row, others: Pointer, other_count: int) -> Row:
    begun, limit = 0, other_count  # bounds on how many start at or before the chunk
    while begun < limit:
        middle = (begun + limit) >> 1
        if others[middle * _WIDTH] <= chunk:
            begun = middle + 1
        else:
            limit = middle
    if begun == 0:
        return first_row
    at = (begun - 1) * _WIDTH
    return Row(
        first_chunk=others[at],
        length=others[at + 1],
        weight=others[at + 2],
        gradient=others[at + 3],
        m=others[at + 4],
        v=others[at + 5],
        master=others[at + 6],
    )
