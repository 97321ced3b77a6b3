"""From claims and releases to planned, allocated and bound memory."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar

from onert_backend._values import whole_number
from onert_backend.discovery import resolve_planner
from onert_backend.errors import StateError
from onert_backend.ir.data_type import Layout, LayoutLike
from onert_backend.ir.kinds import Index
from onert_backend.ir.operand import OperandInfo
from onert_backend.ir.updates import variable_info
from onert_backend.planning.budget import Budget, Planner
from onert_backend.planning.plan import Plan
from onert_backend.planning.pools import split_at
from onert_backend.planning.problem import Problem
from onert_backend.planning.solve import solve
from onert_backend.tensors.memory import Buffer, Memory
from onert_backend.tensors.tensor import Arena, Tensor
from onert_backend.tensors.trainable import TensorTypes, TrainableTensor

_logger = logging.getLogger(__name__)

_AnyTensor = TypeVar("_AnyTensor", bound=Tensor)

ALIGNMENT = 16


class Allocator(Protocol):
    """What a manager needs of a `Backend`."""

    tensor_types: TensorTypes

    @property
    def max_allocation(self) -> int | None: ...

    def allocate(self, size: int) -> Arena: ...


@dataclass(slots=True)
class Claim:
    """A size and a lifetime. Each claim and each release takes one tick of the clock."""

    size: int
    lower: int
    upper: int | None = None  # None until it is released


class MemoryManager:
    """Records lifetimes in the order that they happen, plans them, and allocates the plan.

    Sizes round up to 16 bytes. What is never released lives to the end. A call out of order
    raises StateError and changes nothing.
    """

    alignment = ALIGNMENT
    """What each planned offset is a multiple of. A device that needs more overrides it."""

    trains = True
    """Whether an optimizer will update its weights. A builder that has none clears it."""

    def __init__(self, backend: Allocator, *, planner: str | Planner = "auto") -> None:
        self._backend = backend
        self._planner = resolve_planner(planner)
        self._clock = 0
        self._claims: dict[Index, Claim] = {}
        self._tensors: dict[Index, Tensor] = {}
        self._apart: set[Index] = set()  # left out of the plans, for `_allocate_apart`
        self._plans: tuple[Plan, ...] | None = None
        self._buffers: dict[Index, Buffer] | None = None  # None unless allocated
        self._own_arenas: dict[Index, Arena] = {}  # of dynamic tensors

    @property
    def is_allocated(self) -> bool:
        """Whether `allocate` has been called, and `deallocate` not since."""
        return self._buffers is not None

    @property
    def plans(self) -> tuple[Plan, ...]:
        """The plan of each arena, for the claims so far: several, past `max_allocation`."""
        if self._plans is None:
            self._plans = self._plan()
        return self._plans

    @property
    def capacity(self) -> int:
        """The bytes in all the arenas, for the claims so far."""
        return sum(plan.size for plan in self.plans)

    @property
    def lifetimes(self) -> dict[Index, range]:
        """The ticks of the clock for which each claim so far lives."""
        end = self._clock + 1
        return {i: range(claim.lower, claim.upper or end) for i, claim in self._claims.items()}

    def claim_plan(self, index: Index, size: int, *, persistent: bool = False) -> None:
        """Begin a lifetime. A persistent one counts from the very start, whenever it is claimed."""
        self._check_planning("claim", index)
        size = whole_number(size, "The size")
        if index in self._claims:
            raise StateError(f"{index!r} is already claimed. Each index has one lifetime.")
        self._clock += 1
        padding = -size % ALIGNMENT
        self._claims[index] = Claim(size + padding, lower=0 if persistent else self._clock)
        self._plans = None

    def release_plan(self, index: Index) -> None:
        """End a lifetime, so that later claims may reuse its bytes."""
        self._check_planning("release", index)
        claim = self._claims.get(index)
        if claim is None:
            raise StateError(f"{index!r} is released before its claim. Claim it first.")
        if claim.upper is not None:
            raise StateError(f"{index!r} is already released.")
        self._clock += 1
        claim.upper = self._clock
        self._plans = None

    def add_tensor(self, index: Index, tensor: _AnyTensor, *, apart: bool = False) -> _AnyTensor:
        """Take a tensor, which `allocate` will bind: if `apart`, through `_allocate_apart`."""
        self._check_planning("add", index)
        if index in self._tensors:
            raise StateError(f"{index!r} is already built.")
        tensor._name = repr(index)
        self._tensors[index] = tensor
        if apart:
            self._apart.add(index)
            self._plans = None  # An earlier claim of this index leaves the arena.
        return tensor

    def build_tensor(
        self, index: Index, info: OperandInfo, *, layout: LayoutLike = Layout.UNKNOWN
    ) -> Tensor:
        """Make a tensor of the backend's type, which `allocate` will bind."""
        return self.add_tensor(index, self._backend.tensor_types.tensor(info, layout=layout))

    def build_trainable_tensor(
        self,
        index: Index,
        info: OperandInfo,
        *,
        layout: LayoutLike = Layout.UNKNOWN,
        trainable: bool = True,
    ) -> TrainableTensor:
        """Make a weight of the backend's type, which `allocate` will bind."""
        weight_type = self._backend.tensor_types.trainable
        return self.add_tensor(index, weight_type(info, layout=layout, trainable=trainable))

    def build_gradient(
        self, index: Index, info: OperandInfo, *, layout: LayoutLike = Layout.UNKNOWN
    ) -> Tensor:
        """Make the gradient of a weight, which `allocate` will bind."""
        return self.build_tensor(index, info, layout=layout)

    def build_variable(self, index: Index, weight: TrainableTensor) -> Tensor:
        """Make an optimizer variable that suits a weight, which `allocate` will bind."""
        return self.build_tensor(index, variable_info(weight.info), layout=weight.layout)

    def start_lifetime(self, index: Index, *, persistent: bool = False) -> None:
        """Claim what a built tensor needs: its `max_shape`, or nothing if it has no limit."""
        if index not in self._tensors:
            raise StateError(f"{index!r} is unknown. Build or register it first.")
        tensor = self._tensors[index]
        info = tensor.info
        largest = info if info.max_shape is None else replace(info, shape=info.max_shape)
        size = 0 if _is_unbounded(info) else tensor._stored_size(largest)
        self.claim_plan(index, size, persistent=persistent)

    def finish_lifetime(self, index: Index) -> None:
        """Release a built tensor."""
        self.release_plan(index)

    def allocate(self) -> None:
        """Allocate zero-filled memory and bind the built tensors: all of them, or none."""
        if self.is_allocated:
            raise StateError("The memory is already allocated. Deallocate it first.")
        for index in self._tensors:
            if index not in self._claims:
                raise StateError(
                    f"{index!r} was never claimed. Notify its first use, then allocate."
                )
        self._buffers = {}
        try:
            # One at a time, so that after a failure `deallocate` finds every arena.
            for index, buffer in self._allocate_buffers():
                self._buffers[index] = buffer
            for index, tensor in self._tensors.items():
                self._bind_tensor(index, tensor)
            self._mark_private_buffers()
        except BaseException:
            self.deallocate()
            raise

    def get_buffer(self, index: Index) -> Buffer:
        """Return the memory of a claim."""
        if self._buffers is None:
            raise StateError(f"{index!r} has no memory yet. Call allocate first.")
        if index not in self._buffers:
            raise StateError(f"{index!r} was never claimed.")
        return self._buffers[index]

    def deallocate(self) -> None:
        """Free the memory and unbind the tensors. The claims stay, for another `allocate`."""
        for tensor in self._tensors.values():
            tensor._own_memory = None
        arenas = [buffer.arena for buffer in (self._buffers or {}).values()]
        for arena in (*arenas, *self._own_arenas.values()):
            self._let_go(arena)
        self._buffers = None
        self._own_arenas = {}

    def _allocate_apart(self) -> Iterable[tuple[Index, Buffer]]:
        """Yield the memory of each tensor added as `apart`. `deallocate` closes its arena."""
        if self._apart:
            raise StateError(f"{type(self).__name__} has no _allocate_apart for tensors apart.")
        return ()

    def _let_go(self, arena: Memory) -> None:
        arena.close()

    def _check_planning(self, verb: str, index: Index) -> None:
        if self._buffers is not None:
            raise StateError(f"Cannot {verb} {index!r} after allocation: the plan is already made.")

    def _plan(self) -> tuple[Plan, ...]:
        lifetimes = {i: ticks for i, ticks in self.lifetimes.items() if i not in self._apart}
        if not lifetimes:
            return ()
        problem = Problem(
            [ticks.start for ticks in lifetimes.values()],
            [ticks.stop for ticks in lifetimes.values()],
            [self._claims[index].size for index in lifetimes],
            ids=map(repr, lifetimes),
            alignment=self.alignment,
        )
        plan = solve(problem, Budget(), *self._planner)
        cap = self._backend.max_allocation
        if cap is not None and plan.size > cap:
            return split_at(problem, cap, *self._planner)
        return (plan,)

    def _allocate_buffers(self) -> Iterator[tuple[Index, Buffer]]:
        indices = {repr(index): index for index in self._claims}
        for plan in self.plans:
            arena = self._backend.allocate(plan.size)
            columns = plan.problem.ids, plan.offsets.tolist(), plan.problem.size.tolist()
            for name, offset, size in zip(*columns, strict=True):
                _logger.debug("Bound %s to %d bytes at offset %d", name, size, offset)
                yield indices[name], Buffer(arena, offset, size)
        yield from self._allocate_apart()

    def _bind_tensor(self, index: Index, tensor: Tensor) -> None:
        if _is_unbounded(tensor.info):
            tensor._own_memory = partial(self._allocate_own, index)
            tensor._unbind("It is dynamic, and gets its memory from apply_shape.")
        else:
            tensor.set_buffer(self.get_buffer(index))

    def _mark_private_buffers(self) -> None:
        """Mark each dynamic tensor whose life meets all others, so that it shares no bytes."""
        bounded = {i: t for i, t in self._tensors.items() if t.info.max_shape is not None}
        if not bounded:
            return
        lifetimes = self.lifetimes
        last_start = max(ticks.start for ticks in lifetimes.values())
        first_stop = min(ticks.stop for ticks in lifetimes.values())
        for index, tensor in bounded.items():
            if lifetimes[index].start < first_stop and last_start < lifetimes[index].stop:
                tensor._private_buffer = tensor.buffer

    def _allocate_own(self, index: Index, size: int) -> Arena:
        arena = self._backend.allocate(size)
        if index in self._own_arenas:
            self._own_arenas[index].close()
        self._own_arenas[index] = arena
        _logger.debug("Bound %r to %d bytes of its own", index, size)
        return arena


def _is_unbounded(info: OperandInfo) -> bool:
    return info.dynamic and info.max_shape is None
