"""The kernels that touch tensor data. Importing this module loads Numba."""

from typing import Any

from numpy.typing import NDArray

from onert_backend.jit import kernel


@kernel
def fill(target: NDArray[Any], bits: Any) -> None:
    """Set every element. Values of any type come as unsigned integers of their width."""
    for i in range(len(target)):
        target[i] = bits
