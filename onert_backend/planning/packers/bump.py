"""Stacking buffers with no reuse."""

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.jit import kernel
from onert_backend.planning.sections import FREE, Buffers


def bump(buffers: Buffers, order: Int64Array) -> Int64Array:
    """Put each unpinned buffer after the one before, starting above the highest pin."""
    pinned = buffers.pin != FREE
    offsets = buffers.pin.copy()
    base = np.max(offsets + buffers.size, where=pinned, initial=0)
    _stack(buffers, order[~pinned[order]], base, offsets)
    return offsets


@kernel
def _stack(buffers: Buffers, order: Int64Array, top: int, offsets: Int64Array) -> None:
    for buffer in order:
        offsets[buffer] = top + -top % buffers.alignment[buffer]
        top = offsets[buffer] + buffers.size[buffer]
