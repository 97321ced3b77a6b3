"""Values, the recipes that remake them, and the handles that autograd holds in their place.

References run from a handle to its value, to that value's recipe, and on to the recipe's inputs. So
Python frees a value, and all that was held only to remake it, when its last handle goes.
"""

import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

import torch

from onert_backend.errors import StateError
from onert_backend.hosts.torch.ledger import Entry
from onert_backend.hosts.torch.recomputing.estimates import Estimate
from onert_backend.hosts.torch.recomputing.fingerprints import fingerprint
from onert_backend.hosts.torch.recomputing.global_state import GlobalState
from onert_backend.hosts.torch.record import Operator
from onert_backend.hosts.torch.recorder import mapped

Storage: TypeAlias = torch.UntypedStorage


def is_exposed(storage: Storage | None) -> bool:
    """Whether a storage is shared with NumPy or a file, through which it can be written unseen."""
    return storage is not None and not storage.resizable()


class View(NamedTuple):
    """How a tensor lies in its storage."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Self:
        return cls(tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset())

    def on(self, storage: Storage) -> torch.Tensor:
        """Return the same tensor in another storage."""
        tensor = torch.empty(0, dtype=self.dtype, device=storage.device)
        return tensor.set_(storage, self.offset, self.shape, self.strides)


@dataclass(eq=False, slots=True, weakref_slot=True, kw_only=True)
class Value:
    """The contents of a storage between two writes. One with no recipe is a *root*.

    Attributes:
        number: Its place among the values that the step made with a recipe.
        entry: That of the storage that has it now, if any does.
        held: The storage, while we keep it alive. A root's always is.
        version: What PyTorch's count of writes to it should be.
        source: A tensor through which a root was read, to notice a write that we did not see.
        fingerprint: That of its bytes, if it has been dropped while autograd had saved it.
        turn: The one in which the fingerprint was taken.
    """

    size: int
    version: int
    number: int = -1
    recipe: "Recipe | None" = None
    entry: Entry | None = None
    held: Storage | None = None
    source: torch.Tensor | None = None
    fingerprint: int | None = None
    turn: int = 0
    handles: "list[weakref.ref[Handle]]" = field(default_factory=list)
    readers: "list[weakref.ref[Recipe]]" = field(default_factory=list)

    @property
    def storage(self) -> Storage | None:
        """The storage that has it, whether we or the step's own code keep that alive."""
        return self.entry() if self.held is None and self.entry is not None else self.held

    def is_unshared(self) -> bool:
        """Whether it is in a storage that no tensor uses."""
        storage = self.storage
        return storage is not None and torch._C._storage_Use_Count(storage._cdata) == 1

    def is_stale(self) -> bool:
        """Whether a root has been written, or its storage freed, where we could not see."""
        if self.held is None or self.held.nbytes() < self.size:
            return True
        is_in_source = self.source is not None and self.source.untyped_storage() is self.held
        return is_in_source and self.source._version != self.version  # type: ignore[union-attr]

    def take_fingerprint(self, turn: int) -> None:
        """Note what must come back, if autograd has saved it."""
        if self.handles and self.fingerprint is None:
            self.turn = turn
            self.fingerprint = fingerprint(self.storage, turn)

    def check_remade(self, storage: Storage, operator: Operator) -> None:
        """Refuse to give autograd other bytes than those that were dropped."""
        if self.handles and fingerprint(storage, self.turn) != self.fingerprint:
            raise StateError(
                f"The result of {operator.name} in {operator.module or 'the step'} came out "
                "different when it was computed again, so the step was stopped before that could "
                "reach a gradient. Either a tensor was changed outside PyTorch's operators, as "
                "through NumPy, or another thread drew random numbers or changed a setting, or an "
                "operator does not repeat its bits. Remove that cause, or give no capacity."
            )

    def check_root(self, operator: Operator) -> None:
        """Refuse to replay from a root that no longer has what was read."""
        if self.is_stale():
            raise StateError(
                f"An input of {operator.name} in {operator.module or 'the step'} was changed or "
                "freed outside PyTorch's operators, so it cannot be computed again. Change a clone "
                "of that tensor, or give no capacity."
            )


class Operand(NamedTuple):
    """A tensor among a recipe's arguments. With no value, it is new memory of its shape."""

    value: Value | None
    view: View


@dataclass(eq=False, slots=True, weakref_slot=True, kw_only=True)
class Recipe:
    """A call that can be made again.

    Attributes:
        reads: The values among its arguments, the oldest first.
        writes: A value for each tensor that it returns.
        overwrites: The value in whose storage it works, if it works in place.
        size: The bytes of its results.
    """

    function: Any
    arguments: list[Any]
    options: dict[str, Any]
    operator: Operator
    device: torch.device
    state: GlobalState
    estimate: Estimate
    reads: list[Value]
    overwrites: Value | None
    writes: list[weakref.ref[Value]] = field(default_factory=list)
    size: int = 0

    def run(self, storages: dict[Value, Storage]) -> Any:
        """Make the call, given a storage for each value that it reads."""

        def filled(item: Any) -> Any:
            if not isinstance(item, Operand):
                return item
            if item.value is None:
                dtype, shape, strides, _ = item.view
                return torch.empty_strided(shape, strides, dtype=dtype, device=self.device)
            return item.view.on(storages[item.value])

        for value in self.reads:
            if value.recipe is None:
                value.check_root(self.operator)
        with self.state.restored():
            options = {name: mapped(filled, item) for name, item in self.options.items()}
            return self.function(*mapped(filled, self.arguments), **options)


class SavedInput:
    """An operator's input that autograd saves. Without hooks it would hold that very tensor.

    It would then see an assignment to the tensor's `data`, so we hold it while one can be made.

    Attributes:
        tensor: None once it is sure to have the data that it was saved with.
    """

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor: Any = tensor
        self._storage = weakref.ref(tensor.untyped_storage())
        self._view = View.of(tensor)

    def is_reachable(self) -> bool:
        """Whether anything else refers to the tensor. Python counts us, and its own argument."""
        return sys.getrefcount(self.tensor) > 2 or self.tensor._use_count() > 1

    def let_go(self) -> None:
        """Let go of the tensor, unless it has been given other data."""
        has_same_storage = self.tensor.untyped_storage() is self._storage()
        if has_same_storage and View.of(self.tensor) == self._view:
            self.tensor = None


class Handle:
    """What autograd saves in place of a tensor.

    Attributes:
        tensor: It shares the saved tensor's count of writes. It has data only while it is filled.
        value: What to fill it with. None if it is filled for good.
        siblings: The handles of the same autograd node, this one included.
        input: While this has a tensor, that is what autograd gets.
    """

    def __init__(self, tensor: torch.Tensor, saved_input: SavedInput | None = None) -> None:
        self.tensor = tensor
        self.input = saved_input
        self.version = tensor._version
        self.value: Value | None = None
        self.siblings: Siblings = []
        self.is_filled = True

    def attach(
        self, value: Value, siblings: "Siblings", on_death: "Callable[[Value, Siblings], None]"
    ) -> None:
        """Let go of the data, and stand for a value."""

        def leave(reference: weakref.ref[Handle]) -> None:
            value.handles.remove(reference)
            on_death(value, siblings)

        self.value, self.siblings, self._view = value, siblings, View.of(self.tensor)
        value.handles.append(weakref.ref(self, leave))
        self.empty()

    def fill(self, storage: Storage) -> None:
        self.tensor.data, self.is_filled = self._view.on(storage), True

    def empty(self) -> None:
        self.tensor.data, self.is_filled = self.tensor.new_empty(0), False

    def check(self) -> None:
        """Raise as autograd would, which makes no check of its own on tensors saved by hooks."""
        if self.tensor._version != self.version:
            shape = self.tensor.shape if self.is_filled else self._view.shape
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an "
                f"inplace operation: [{self.tensor.type()} {list(shape)}] is at version "
                f"{self.tensor._version}; expected version {self.version} instead."
            )
        if self.value is None and not self.is_filled:
            raise StateError(
                "This graph is from a step that raised, and its activations are gone. Run the "
                "forward pass again."
            )


Siblings = list[weakref.ref[Handle]]


def alive(references: Iterable[weakref.ref[Any]]) -> list[Any]:
    """Return the objects that are still there."""
    return [target for reference in list(references) if (target := reference()) is not None]


def replay_order(wanted: list[Value]) -> tuple[list[Recipe], dict[Value, Storage]]:
    """Return the recipes that bring values back, in the planner's order, and their inputs."""
    order, at_hand = dict[Recipe, None](), dict[Value, Storage]()

    def is_missing(value: Value) -> bool:
        if (storage := value.storage) is not None:
            at_hand[value] = storage
        return storage is None and value.recipe not in order

    stack: list[tuple[Recipe | None, Iterator[Value]]] = [(None, iter(wanted))]
    while stack:
        recipe, reads = stack[-1]
        missing = next(filter(is_missing, reads), None)
        if missing is not None:
            assert missing.recipe is not None, "A root is always held."
            stack.append((missing.recipe, iter(missing.recipe.reads)))
            continue
        stack.pop()
        if recipe is not None:
            order[recipe] = None
    return list(order), at_hand


def dependents(root: Value) -> list[Value]:
    """Return the values that are remade from one, directly or not, the oldest first."""
    found, stack = set[Value](), [root]
    while stack:
        for recipe in alive(stack.pop().readers):
            fresh = [v for v in alive(recipe.writes) if v.recipe is recipe and v not in found]
            found.update(fresh)
            stack += fresh
    return sorted(found, key=lambda value: value.number)
