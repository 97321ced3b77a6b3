"""What the plugin asks of a device: a real GPU, or Numba's simulator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

import onert_backend as ob

Bytes: TypeAlias = NDArray[np.uint8]

INSTALL_ADVICE = 'Install the cuda extra of onert-backend: pip install ".[cuda]"'


@dataclass(frozen=True, slots=True)
class DeviceRange:
    """A range of device memory, which stays allocated for as long as `owner` lives."""

    address: int
    size: int
    owner: object = None

    def part(self, offset: int, size: int) -> "DeviceRange":
        return DeviceRange(self.address + offset, size, self.owner)

    def as_array(self) -> Bytes:
        """Return an array that holds this span. On a real GPU, touching its values crashes."""
        return np.asarray(self) if self.size else np.empty(0, np.uint8)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        data = (self.address, False)
        return {"version": 3, "shape": (self.size,), "typestr": "|u1", "data": data}


class Kernel(NamedTuple):
    """One specialisation of a kernel, not yet compiled."""

    function: Callable[..., None]
    parameters: tuple[Any, ...]  # Numba types. A pointer's argument is a DeviceRange.
    block_work: int  # the elements, tiles or chunks that a block takes in one turn of its loop


class Device(Protocol):
    """Runs operations in the order given. Any thread may call any method."""

    ordinal: int

    stream: int | None
    """The handle of the stream that has the work, or None in the simulator."""

    def allocate(self, size: int) -> DeviceRange:
        """Return zeroed memory, or raise CapacityError."""

    def borrow(self, memory: Any) -> DeviceRange:
        """Return the span of a host's array, or raise InvalidInputError."""

    def read(self, source: DeviceRange, out: Bytes) -> None:
        """Copy to the host, and wait for it."""

    def write(self, target: DeviceRange, data: Bytes) -> None:
        """Copy from the host, and wait for it."""

    def copy(self, target: DeviceRange, source: DeviceRange) -> None:
        """Queue a copy between spans of one size."""

    def launch(self, kernel: Kernel, work: int, *arguments: Any) -> None:
        """Queue a kernel, on a grid that suits `work` elements, tiles or chunks."""

    def hand_over(self, stream: int) -> None:
        """Make another stream wait for the work queued so far."""

    def synchronize(self) -> None:
        """Wait for the work queued so far."""


def check_ordinal(ordinal: object, count: int) -> int:
    """Return the `device` option, if it names one of `count` devices."""
    if isinstance(ordinal, bool) or not isinstance(ordinal, int | np.integer):
        raise ob.InvalidInputError(f"device takes a GPU's number, such as 0, not {ordinal!r}.")
    if not 0 <= ordinal < count:
        raise ob.BackendUnavailableError(
            f"cuda-numba has no device {ordinal}. Choose one from 0 to {count - 1}, "
            "or check CUDA_VISIBLE_DEVICES."
        )
    return int(ordinal)


def no_room(size: int, reason: str) -> ob.CapacityError:
    return ob.CapacityError(
        f"cuda-numba cannot allocate {size:,} bytes: {reason}. Close the arenas that you no longer "
        "need, empty PyTorch's or CuPy's cache, or choose another GPU with device=."
    )
