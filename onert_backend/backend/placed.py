"""Memory for tensors whose places were planned beforehand."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from onert_backend.backend.interface import Backend
from onert_backend.backend.memory_manager import MemoryManager
from onert_backend.errors import CapacityError, InvalidInputError
from onert_backend.ir.kinds import Index
from onert_backend.tensors.memory import Buffer
from onert_backend.tensors.tensor import Arena, Tensor

_AnyTensor = TypeVar("_AnyTensor", bound=Tensor)


class Region(NamedTuple):
    """`size` bytes at `offset` in a pool."""

    pool: int
    offset: int
    size: int


class PlacedMemoryManager(MemoryManager):
    """Binds each tensor that has a region there, and lays all others end to end elsewhere.

    Its tensors are dense on every backend, since that is what a plan has made room for.

    Args:
        sizes: The bytes in each pool.
        memories: For each pool, the host's own memory, or None to allocate it.

    Attributes:
        arenas: One for each pool, while the manager is allocated.
    """

    def __init__(
        self,
        backend: Backend,
        sizes: Sequence[int],
        regions: Mapping[Index, Region],
        memories: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(backend, planner="bump")
        memories = [None] * len(sizes) if memories is None else memories
        if not isinstance(memories, list | tuple) or len(memories) != len(sizes):
            raise InvalidInputError(
                f"Give the memory as a list, with one entry for each pool: {len(sizes)} in all."
            )
        self._arena_source, self._sizes, self._memories = backend, sizes, memories
        self._regions = regions
        self.arenas: tuple[Arena, ...] = ()

    def add_tensor(self, index: Index, tensor: _AnyTensor, *, apart: bool = False) -> _AnyTensor:
        return super().add_tensor(index, tensor, apart=index in self._regions)

    def deallocate(self) -> None:
        super().deallocate()
        for arena in self.arenas:
            arena.close()
        self.arenas = ()

    def _allocate_apart(self) -> Iterator[tuple[Index, Buffer]]:
        for pool, (size, memory) in enumerate(zip(self._sizes, self._memories, strict=True)):
            arena = (
                self._arena_source.allocate(size)
                if memory is None
                else self._arena_source.wrap(memory)
            )
            self.arenas += (arena,)
            if arena.size < size:
                raise CapacityError(
                    f"Pool {pool} needs {size:,} bytes, and the memory given has {arena.size:,}."
                )
        for index, (pool, offset, size) in self._regions.items():
            yield index, self.arenas[pool].buffer(offset, size)
