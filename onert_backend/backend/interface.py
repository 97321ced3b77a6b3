"""The base of every backend."""

from abc import ABC, abstractmethod
from typing import Any

from onert_backend._values import format_bytes, whole_number
from onert_backend.backend.memory_manager import MemoryManager
from onert_backend.errors import CapacityError, InvalidInputError
from onert_backend.planning.budget import Planner
from onert_backend.tensors.tensor import Arena
from onert_backend.tensors.trainable import TensorTypes


class Backend(ABC):
    """A kind of memory, with the kernels that work on it. Only `_allocate` is required.

    The constructor takes the options of `get_backend` as keywords, and raises
    BackendUnavailableError, saying what to install, if the device cannot be used.
    """

    name: str
    """What `get_backend` knows it by."""

    tensor_types = TensorTypes()

    max_allocation: int | None = None
    """The device's cap on one arena, if it has one."""

    def allocate(self, size: int) -> Arena:
        """Return a zero-filled arena, or raise CapacityError if the device has no room."""
        size = whole_number(size, "The size of an arena")
        if self.max_allocation is not None and size > self.max_allocation:
            raise CapacityError(
                f"{self.name} cannot allocate {format_bytes(size)}: the device caps one "
                f"allocation at {format_bytes(self.max_allocation)}."
            )
        return self.adopt_arena(self._allocate(size))

    def wrap(self, memory: Any) -> Arena:
        """Return an arena over memory that the host owns. Closing it leaves that memory alone."""
        return self.adopt_arena(self._wrap(memory))

    def adopt_arena(self, arena: Arena) -> Arena:
        """Give a new arena this backend's tensors and kernels, as `allocate` and `wrap` do."""
        arena.tensor_type = self.tensor_types.tensor
        arena._allocate_beside = self.allocate
        return arena

    def memory_manager(self, planner: str | Planner = "auto") -> MemoryManager:
        """Return a new manager, which plans and allocates in this backend's memory."""
        return MemoryManager(self, planner=planner)

    def synchronize(self) -> None:  # noqa: B027 - a backend without a queue has nothing to do.
        """Wait for every operation given so far."""

    @abstractmethod
    def _allocate(self, size: int) -> Arena:
        """Return a zero-filled arena of a checked size, which may be 0."""

    def _wrap(self, memory: Any) -> Arena:
        raise InvalidInputError(f"{self.name} cannot work in a host's memory. Use allocate.")
