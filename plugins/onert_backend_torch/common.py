"""What the kernels share. Their tensors come flat."""

import math
from typing import Any

import torch

from onert_backend.operators import UNCLAMPED, Clamp

aten = torch.ops.aten


def bytes_of(*shapes: tuple[int, ...]) -> int:
    """Return the size of some tensors of float32."""
    return 4 * sum(map(math.prod, shapes))


def clamp(y: Any, bounds: Clamp) -> None:
    if bounds != UNCLAMPED:
        y.clamp_(*bounds)


def unclamp(dy: Any, y: Any, bounds: Clamp) -> None:
    """Turn the derivative of a clamp's output into that of its input."""
    if bounds != UNCLAMPED:
        aten.hardtanh_backward(dy, y, *bounds, grad_input=dy)


def put(target: Any, values: Any, shape: tuple[int, ...] | None = None) -> None:
    """Copy a result, if it is wanted. Given the target's shape, sum over what was broadcast."""
    if target is not None:
        values = values if shape is None else values.sum_to_size(shape)
        target.view(values.shape).copy_(values)
