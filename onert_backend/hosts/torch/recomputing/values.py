"""The values of a step, and the recipes that recompute them.

1. A value either has a recipe, or is a *root*, whose storage is held for as long as the root lives.
2. References run from a saved tensor to its value, to that value's recipe, and on to the recipe's
   inputs. All others are weak. So Python frees a value, and all that was held only to recompute it,
   when autograd lets go of its last saved tensor.
3. Autograd gets a recomputed value only if it has the fingerprint of the one that was dropped.
"""

import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import UntypedStorage

from onert_backend.errors import StateError
from onert_backend.hosts.torch.recomputing.estimates import CallEstimate
from onert_backend.hosts.torch.recomputing.fingerprints import fingerprint
from onert_backend.hosts.torch.recomputing.global_state import GlobalState
from onert_backend.hosts.torch.record import Block, RecordedOperator
from onert_backend.hosts.torch.recorder import mapped
from onert_backend.hosts.torch.storages import StorageRef

if TYPE_CHECKING:
    from onert_backend.hosts.torch.recomputing.saved_tensors import SavedTensor


def is_externally_writable(storage: UntypedStorage | None) -> bool:
    """Whether a storage is shared with NumPy or a file, through which it can be written unseen."""
    return storage is not None and not storage.resizable()


class TensorLayout(NamedTuple):
    """How a tensor lies in its storage."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Self:
        return cls(tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset())

    def on(self, storage: UntypedStorage) -> torch.Tensor:
        """Return the same tensor in another storage."""
        tensor = torch.empty(0, dtype=self.dtype, device=storage.device)
        return tensor.set_(storage, self.offset, self.shape, self.strides)


@dataclass(eq=False, slots=True, weakref_slot=True, kw_only=True)
class StorageValue:
    """The contents of a storage between two writes.

    Attributes:
        version: What PyTorch's count of writes to it should be. None if its views count apart.
        number: Its place among the values that the step made with a recipe.
        depth: The length of the longest chain of recipes that leads to it.
        location: The storage that has it now, if any does.
        held: That storage, while we keep it alive.
        source: A tensor through which a root was read, to notice a write that we did not see.
        fingerprint: That of its bytes, if it has been dropped while autograd had saved it.
        is_workspace: If so, its fingerprint is that of its recipe's first result.
        turn: The one in which the fingerprint was taken.
        saved: What autograd holds in its place.
    """

    size: int
    version: int | None
    number: int = -1
    depth: int = 0
    recipe: "Recipe | None" = None
    location: StorageRef | None = None
    held: UntypedStorage | None = None
    source: Any = None
    fingerprint: int | None = None
    is_workspace: bool = False
    turn: int = 0
    saved: "list[weakref.ref[SavedTensor]]" = field(default_factory=list)
    readers: "list[weakref.ref[Recipe]]" = field(default_factory=list)

    @property
    def is_root(self) -> bool:
        return self.recipe is None

    @property
    def storage(self) -> UntypedStorage | None:
        """The storage that has it, whether we or the step's own code keep that alive."""
        if self.held is None and self.location is not None:
            return self.location()
        return self.held

    def results(self) -> "list[StorageValue]":
        """Return the values that are computed directly from it."""
        return [result for recipe in alive(self.readers) for result in alive(recipe.writes)]

    def is_unshared(self) -> bool:
        """Whether it is in a storage that no tensor uses."""
        storage = self.storage
        return storage is not None and torch._C._storage_Use_Count(storage._cdata) == 1

    def is_stale(self) -> bool:
        """Whether a root has been written, or its storage freed, where we could not see."""
        if self.held is None or self.held.nbytes() < self.size:
            return True
        is_in_source = self.source is not None and self.source.untyped_storage() is self.held
        return is_in_source and self.source._version != self.version

    def check_root(self, operator: RecordedOperator) -> None:
        """Refuse to replay from a root that no longer has what was read."""
        if self.is_stale():
            raise StateError(
                f"An input of {_named(operator)} was changed or freed outside PyTorch's operators, "
                "so it cannot be computed again. Change a clone of that tensor, or give no "
                "capacity. Under FSDP2, leave the resharding of a module to FSDP2 itself."
            )

    def take_fingerprint(self, turn: int) -> None:
        """Note what must come back, if autograd has saved it."""
        if self.saved and self.fingerprint is None:
            self.turn = turn
            self.fingerprint = fingerprint(self.storage, turn)

    def mark_as_workspace(self, first_result: torch.Tensor, turn: int) -> None:
        self.is_workspace = True
        self.turn = turn
        self.fingerprint = fingerprint(first_result.untyped_storage(), turn)

    def check_recomputed(self, storage: UntypedStorage, operator: RecordedOperator) -> None:
        """Refuse to give autograd other bytes than those that were dropped."""
        if self.saved and fingerprint(storage, self.turn) != self.fingerprint:
            raise StateError(
                f"The result of {_named(operator)} came out different when it was computed again, "
                "so the step was stopped before that could reach a gradient. Either a tensor was "
                "changed outside PyTorch's operators, as through NumPy, or another thread drew "
                "random numbers or changed a setting, or an operator does not repeat its bits. "
                "Remove that cause, or give no capacity."
            )


def _named(operator: RecordedOperator) -> str:
    return f"{operator.name} in {operator.module or 'the step'}"


class TensorArgument(NamedTuple):
    """A tensor among a recipe's arguments. With no value, it is new memory of its shape."""

    value: StorageValue | None
    layout: TensorLayout


@dataclass(eq=False, slots=True, weakref_slot=True, kw_only=True)
class Recipe:
    """A call that can be replayed.

    Attributes:
        reads: The values among its arguments, in the order in which to recompute them.
        overwrites: The value in whose storage it works, if it works in place.
        writes: A value for each tensor that it returns.
        blocks: Where the forward pass had each of those.
        size: The bytes of its results.
    """

    function: Any
    arguments: list[Any]
    options: dict[str, Any]
    operator: RecordedOperator
    device: torch.device
    state: GlobalState
    estimate: CallEstimate
    reads: list[StorageValue]
    overwrites: StorageValue | None
    writes: list[weakref.ref[StorageValue]] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    size: int = 0

    def run(self, storages: dict[StorageValue, UntypedStorage]) -> Any:
        """Make the call, given a storage for each value that it reads."""

        def filled(item: Any) -> Any:
            if not isinstance(item, TensorArgument):
                return item
            if item.value is not None:
                return item.layout.on(storages[item.value])
            dtype, shape, strides, _ = item.layout
            return torch.empty_strided(shape, strides, dtype=dtype, device=self.device)

        for value in self.reads:
            if value.is_root:
                value.check_root(self.operator)
        with self.state.restored():
            options = {name: mapped(filled, item) for name, item in self.options.items()}
            return self.function(*mapped(filled, self.arguments), **options)


def alive(references: Iterable[weakref.ref[Any]]) -> list[Any]:
    """Return the objects that are still there."""
    return [target for reference in list(references) if (target := reference()) is not None]


def deepest_first(values: Iterable[StorageValue]) -> list[StorageValue]:
    """Order values for recomputing, so that none waits in memory through a longer chain."""
    return sorted(values, key=lambda value: (-value.depth, value.number))


def replay_order(
    wanted: list[StorageValue],
) -> tuple[list[Recipe], dict[StorageValue, UntypedStorage]]:
    """Return the recipes that bring values back, in the planner's order, and their inputs."""
    order: dict[Recipe, None] = {}
    at_hand: dict[StorageValue, UntypedStorage] = {}

    def is_missing(value: StorageValue) -> bool:
        if (storage := value.storage) is not None:
            at_hand[value] = storage
        return storage is None and value.recipe not in order

    stack: list[tuple[Recipe | None, Iterator[StorageValue]]] = [(None, iter(wanted))]
    while stack:
        recipe, reads = stack[-1]
        missing = next(filter(is_missing, reads), None)
        if missing is not None:
            assert missing.recipe is not None, "By rule 1, a root is never missing."
            stack.append((missing.recipe, iter(missing.recipe.reads)))
            continue
        stack.pop()
        if recipe is not None:
            order[recipe] = None
    return list(order), at_hand


def can_recompute(wanted: list[StorageValue]) -> bool:
    """Whether all the roots that would be read to bring some values back are there."""
    _, at_hand = replay_order(wanted)
    return not any(value.is_root and value.is_stale() for value in at_hand)


def dependents(root: StorageValue) -> list[StorageValue]:
    """Return the values that are recomputed from one, directly or not."""
    found: set[StorageValue] = set()
    stack = [root]
    while stack:
        for recipe in alive(stack.pop().readers):
            results = {value for value in alive(recipe.writes) if value.recipe is recipe}
            stack += results - found
            found |= results
    return deepest_first(found)
