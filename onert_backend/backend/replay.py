"""Watching a plan work in real memory.

Free bytes hold 0. A buffer must find only zeros at birth, is stamped, must still hold its stamp at
death, and is then cleared. The check at birth is what makes this a proof: there are only 255
stamps, so a buffer could overwrite a neighbour with the very same byte.
"""

from collections.abc import Iterator

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.backend.interface import Backend
from onert_backend.errors import PlanError
from onert_backend.planning.problem import Problem
from onert_backend.planning.verify import describe_collision
from onert_backend.tensors.tensor import Arena, Tensor

_FREE = 0
_CHUNK_BYTES = 8 << 20  # bounds the host memory that reading back takes


def replay_lifetimes(problem: Problem, offsets: Int64Array, backend: Backend) -> None:
    """Live every buffer's life in an arena. Raise PlanError at the first byte that is wrong."""
    count = len(problem)
    # Deaths come first in this list, and so first among the events of one time.
    events = np.argsort(np.concatenate((problem.upper, problem.lower)), kind="stable")
    with backend.allocate(int((offsets + problem.size).max(initial=0))) as arena:
        for event in events:
            is_birth, buffer = divmod(int(event), count)
            stamp = 1 + buffer % 255
            expected, written = (_FREE, stamp) if is_birth else (stamp, _FREE)
            for offset, chunk in _chunks(arena, int(offsets[buffer]), int(problem.size[buffer])):
                wrong = chunk.read() != expected
                if wrong.any():
                    raise _explain(problem, offsets, buffer, offset + int(wrong.argmax()), backend)
                chunk.fill(written)


def _chunks(arena: Arena, offset: int, size: int) -> Iterator[tuple[int, Tensor]]:
    for start in range(offset, offset + size, _CHUNK_BYTES):
        yield start, arena.tensor(start, min(_CHUNK_BYTES, offset + size - start), "uint8")


def _explain(
    problem: Problem, offsets: Int64Array, buffer: int, address: int, backend: Backend
) -> PlanError:
    owners = (offsets <= address) & (address < offsets + problem.size)
    owners &= (problem.lower < problem.upper[buffer]) & (problem.lower[buffer] < problem.upper)
    owners[buffer] = False
    if owners.any():
        cause = describe_collision(problem, offsets, int(owners.argmax()), buffer)
    else:
        cause = "No other buffer lives there, so the backend or its device is at fault."
    return PlanError(
        f"The replay on {backend.name} found a wrong byte at {address}, in buffer "
        f'"{problem.ids[buffer]}". {cause}'
    )
