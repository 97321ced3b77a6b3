"""Memory for tensors whose places were planned beforehand."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from onert_backend.backend.interface import Backend
from onert_backend.backend.memory_manager import MemoryManager
from onert_backend.errors import CapacityError, InvalidInputError
from onert_backend.ir.kinds import Index
from onert_backend.tensors.memory import Buffer, Memory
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
        memories: For each pool, an arena or the host's own memory, or None to allocate it. An arena
            stays open for its owner. With one pool, the entry needs no list.

    Attributes:
        arenas: One for each pool, while the manager is allocated.
    """

    def __init__(
        self,
        backend: Backend,
        sizes: Sequence[int],
        regions: Mapping[Index, Region],
        memories: Any = None,
    ) -> None:
        super().__init__(backend, planner="bump")
        if memories is None:
            memories = [None] * len(sizes)
        elif not isinstance(memories, list | tuple):
            memories = [memories]
        if len(memories) != len(sizes):
            raise InvalidInputError(
                f"Give the memory as a list, with one entry for each pool: {len(sizes)} in all."
            )
        self._arena_source = backend
        self._sizes = sizes
        self._memories = memories
        self._regions = regions
        self.arenas: tuple[Arena, ...] = ()

    def add_tensor(self, index: Index, tensor: _AnyTensor, *, apart: bool = False) -> _AnyTensor:
        return super().add_tensor(index, tensor, apart=index in self._regions)

    def deallocate(self) -> None:
        super().deallocate()
        for arena in self.arenas:
            self._let_go(arena)
        for tensor in self._tensors.values():
            tensor._unbind("Its model is closed.")
        self.arenas = ()

    def _let_go(self, arena: Memory) -> None:
        is_the_callers = any(arena is memory for memory in self._memories)
        if not is_the_callers:
            arena.close()

    def _arena_in(self, memory: Any, size: int) -> Arena:
        backend = self._arena_source
        if memory is None:
            return backend.allocate(size)
        if not isinstance(memory, Arena):
            return backend.wrap(memory)
        with backend.allocate(0) as own:
            if not own._reaches(memory):
                raise InvalidInputError(
                    f"This arena is not one of {backend.name}'s. Give backend= the very object "
                    "that allocated it."
                )
        return memory

    def _allocate_apart(self) -> Iterator[tuple[Index, Buffer]]:
        for pool, (size, memory) in enumerate(zip(self._sizes, self._memories, strict=True)):
            arena = self._arena_in(memory, size)
            self.arenas += (arena,)
            if arena.size < size:
                raise CapacityError(
                    f"Pool {pool} needs {size:,} bytes, and the memory given has {arena.size:,}."
                )
        for index, (pool, offset, size) in self._regions.items():
            yield index, self.arenas[pool].buffer(offset, size)
