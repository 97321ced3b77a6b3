"""The optimizers in float64, written as their authors state them and not as the kernels do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onert_backend.ir.optimizers import SGD, Adam, Optimizer

Arrays = Sequence[NDArray[Any]]


def norm_of(gradients: Arrays) -> float:
    """Return the norm of all the values together."""
    return float(np.sqrt(sum(np.square(g.astype(float)).sum() for g in gradients)))


def trained(
    optimizer: Optimizer,
    weights: Arrays,
    steps: Sequence[Arrays],
    *,
    max_norm: float | None = None,
    scale: float = 1.0,
) -> list[NDArray[np.float64]]:
    """Return the weights after some steps, each of which has a gradient for every weight."""
    factors = [scale] * len(steps)
    if max_norm is not None:
        factors = [scale * min(1, max_norm / (scale * norm_of(step) + 1e-6)) for step in steps]
    return [
        _follow(
            optimizer,
            weight.astype(float),
            [factor * step[k].astype(float) for factor, step in zip(factors, steps, strict=True)],
        )
        for k, weight in enumerate(weights)
    ]


def _follow(optimizer: Optimizer, w: NDArray[Any], gradients: Arrays) -> NDArray[np.float64]:
    rate, m, v = optimizer.learning_rate, np.zeros_like(w), np.zeros_like(w)
    for t, g in enumerate(gradients, 1):
        if isinstance(optimizer, SGD):
            m = optimizer.momentum * m + g
            w = w - rate * m
            continue
        beta1, beta2, epsilon = optimizer.beta1, optimizer.beta2, optimizer.epsilon
        m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g**2
        if isinstance(optimizer, Adam):
            w = w - rate * np.sqrt(1 - beta2**t) / (1 - beta1**t) * m / (np.sqrt(v) + epsilon)
        else:
            mean, square = m / (1 - beta1**t), v / (1 - beta2**t)
            w = w - rate * optimizer.weight_decay * w - rate * mean / (np.sqrt(square) + epsilon)
    return w
