"""The kernels that touch tensor data. Importing this module loads Numba."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onert_backend import AdamStep
from onert_backend.jit import kernel


@kernel
def fill(target: NDArray[Any], bits: Any) -> None:
    """Set every element. Values of any type come as unsigned integers of their width."""
    for i in range(len(target)):
        target[i] = bits


@kernel
def accumulate(target: NDArray[Any], source: NDArray[Any]) -> None:
    for i in range(len(target)):
        target[i] += source[i]


@kernel
def sgd(weights: NDArray[Any], gradient: NDArray[Any], rate: float) -> None:
    for i in range(len(weights)):
        weights[i] -= rate * gradient[i]


@kernel
def adam(
    weights: NDArray[Any], gradient: NDArray[Any], m: NDArray[Any], v: NDArray[Any], step: AdamStep
) -> None:
    for i in range(len(weights)):
        mean = step.beta1 * m[i] + step.rest1 * gradient[i]
        square = step.beta2 * v[i] + step.rest2 * (gradient[i] * gradient[i])
        m[i], v[i] = mean, square
        weights[i] -= step.rate * mean / (np.sqrt(square) + step.epsilon)
