"""From claims and releases to planned, allocated and bound memory."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from onert_backend._values import whole_number
from onert_backend.backend.discovery import resolve_planner
from onert_backend.errors import StateError
from onert_backend.ir.data_type import Layout, LayoutLike
from onert_backend.ir.kinds import Index
from onert_backend.ir.operand import OperandInfo
from onert_backend.ir.optimizers import variable_info
from onert_backend.planning.budget import Budget, Planner
from onert_backend.planning.plan import Plan
from onert_backend.planning.pools import split_at
from onert_backend.planning.problem import Problem
from onert_backend.planning.solve import solve
from onert_backend.tensors.arena import Arena
from onert_backend.tensors.buffer import Buffer
from onert_backend.tensors.tensor import Tensor
from onert_backend.tensors.trainable import TrainableTensor

if TYPE_CHECKING:
    from onert_backend.backend.interface import Backend

_logger = logging.getLogger(__name__)

_AnyTensor = TypeVar("_AnyTensor", bound=Tensor)

ALIGNMENT = 16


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

    def __init__(self, backend: "Backend", *, planner: str | Planner = "auto") -> None:
        self._backend = backend
        self._planner = resolve_planner(planner)
        self._clock = 0
        self._claims: dict[Index, Claim] = {}
        self._tensors: dict[Index, Tensor] = {}
        self._plans: tuple[Plan, ...] | None = None
        self._buffers: dict[Index, Buffer] | None = None  # None unless allocated
        self._arenas: list[Arena] = []
        self._own_arenas: dict[Index, Arena] = {}  # of dynamic tensors

    @property
    def is_allocated(self) -> bool:
        """Whether `allocate` has been called, and `deallocate` not since."""
        return self._buffers is not None

    @property
    def plans(self) -> tuple[Plan, ...]:
        """The plan of each arena, for the claims so far: several, past `max_allocation`."""
        if self._plans is None:
            self._plans = self._plan(self._claims)
        return self._plans

    @property
    def capacity(self) -> int:
        """The bytes in all the arenas, for the claims so far."""
        return sum(plan.size for plan in self.plans)

    def claim_plan(self, index: Index, size: int, *, persistent: bool = False) -> None:
        """Begin a lifetime. A persistent one counts from the very start, whenever it is claimed."""
        self._check_planning("claim", index)
        size = whole_number(size, "The size")
        if index in self._claims:
            raise StateError(f"{index!r} is already claimed. Each index has one lifetime.")
        self._clock += 1
        self._claims[index] = Claim(size + -size % ALIGNMENT, 0 if persistent else self._clock)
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

    def build_tensor(
        self, index: Index, info: OperandInfo, *, layout: LayoutLike = Layout.UNKNOWN
    ) -> Tensor:
        """Make a tensor of the backend's type, which `allocate` will bind."""
        return self._manage(index, self._backend.tensor_types.tensor(info, layout=layout))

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
        return self._manage(index, weight_type(info, layout=layout, trainable=trainable))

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
        try:
            self._buffers = self._allocate_buffers()
            for index, tensor in self._tensors.items():
                self._bind(index, tensor)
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
        for arena in (*self._arenas, *self._own_arenas.values()):
            arena.close()
        self._buffers, self._arenas, self._own_arenas = None, [], {}

    def _check_planning(self, verb: str, index: Index) -> None:
        if self._buffers is not None:
            raise StateError(f"Cannot {verb} {index!r} after allocation: the plan is already made.")

    def _manage(self, index: Index, tensor: _AnyTensor) -> _AnyTensor:
        self._check_planning("add", index)
        if index in self._tensors:
            raise StateError(f"{index!r} is already built.")
        tensor._name = repr(index)
        self._tensors[index] = tensor
        return tensor

    def _plan(self, claims: Mapping[Index, Claim]) -> tuple[Plan, ...]:
        if not claims:
            return ()
        problem = Problem(
            [claim.lower for claim in claims.values()],
            [claim.upper or self._clock + 1 for claim in claims.values()],
            [claim.size for claim in claims.values()],
            ids=map(repr, claims),
            alignment=ALIGNMENT,
        )
        plan, cap = solve(problem, Budget(), *self._planner), self._backend.max_allocation
        return (
            (plan,) if cap is None or plan.size <= cap else split_at(problem, cap, *self._planner)
        )

    def _allocate_buffers(self) -> dict[Index, Buffer]:
        """Allocate the plans, adding each arena to `_arenas`, and return each claim's memory."""
        indices = {repr(index): index for index in self._claims}
        buffers = {}
        for plan in self.plans:
            self._arenas.append(arena := self._backend.allocate(plan.size))
            columns = plan.problem.ids, plan.offsets.tolist(), plan.problem.size.tolist()
            for name, offset, size in zip(*columns, strict=True):
                buffers[indices[name]] = Buffer(arena, offset, size)
                _logger.debug("Bound %s to %d bytes at offset %d", name, size, offset)
        return buffers

    def _bind(self, index: Index, tensor: Tensor) -> None:
        if _is_unbounded(tensor.info):
            tensor._own_memory = partial(self._allocate_own, index)
            tensor._unbind("It is dynamic, and gets its memory from apply_shape.")
        else:
            tensor.set_buffer(self.get_buffer(index))

    def _allocate_own(self, index: Index, size: int) -> Arena:
        arena = self._backend.allocate(size)
        if index in self._own_arenas:
            self._own_arenas[index].close()
        self._own_arenas[index] = arena
        _logger.debug("Bound %r to %d bytes of its own", index, size)
        return arena


def _is_unbounded(info: OperandInfo) -> bool:
    return info.dynamic and info.max_shape is None
