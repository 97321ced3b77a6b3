"""Operators that return a workspace: memory that only their own backward pass can read.

1. A workspace is dropped and remade like any other value.
2. Its padding is never set, and the backward pass may write to it. So its bytes cannot be compared,
   and the operator's first result, which the same work makes, is compared in its place.
3. PyTorch's meta kernel does not know its size, so there is a formula here.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

_LINE = 64  # bytes
_PAGE = 4096
_FLOAT = torch.float32.itemsize
_GATES = 4
_ALIASING_WIDTH = 256  # elements


class Workspace(NamedTuple):
    """Its position among the results, and its bytes at most, given the operator's arguments."""

    position: int
    size: Callable[[tuple[Any, ...]], int]


def _lstm_bytes(arguments: tuple[Any, ...]) -> int:
    """One layer in one direction, as in oneDNN's `rnn_utils.hpp`. Each part starts on a page."""
    inputs, _, hidden_weights, *_ = arguments
    steps, batch, features = inputs.shape
    hidden = hidden_weights.shape[1]
    itemsize = inputs.element_size()
    cells = steps * batch
    states = 2 * (steps + 1) * batch  # of the layer and of its input, with the initial ones
    widest = max(features, hidden)
    parts = [
        cells * _row_bytes(_GATES * hidden, itemsize),
        cells * _row_bytes(hidden, itemsize),
        *[states * _row_bytes(widest, itemsize)] * 2,  # passed up, and passed on
        *[states * _row_bytes(widest, _FLOAT)] * 3,  # gradients. Newer versions have only one.
        *[states * hidden * _FLOAT] * 2,  # the cell's state, and its gradient
    ]
    return sum(part + -part % _PAGE for part in parts)


def _row_bytes(width: int, itemsize: int) -> int:
    """A row takes whole cache lines, and one more if rows would compete for the same lines."""
    size = width * itemsize
    size += -size % _LINE
    return size + _LINE * (size // itemsize % _ALIASING_WIDTH == 0)


WORKSPACES = {"mkldnn_rnn_layer": Workspace(3, _lstm_bytes)}
