"""Where each value is during one step, protecting it from writes, and recomputing it.

1. A storage has at most one value, and a value is in at most one storage.
2. Before a storage is written, whatever depends on its old contents gets another way to them.
3. A storage that may be written where we cannot see is *kept*: autograd gets the storage itself,
   and we forget its value. A replay that needs that value recomputes it.
4. A replay writes only to storages that nothing else can see.
"""

import weakref
from collections import Counter
from typing import TYPE_CHECKING

import torch
from torch import UntypedStorage

from onert_backend.hosts.torch.dispatching import unwatched
from onert_backend.hosts.torch.recomputing.eviction import EvictionPolicy
from onert_backend.hosts.torch.recomputing.history import UNPACK, LiveRange, TapeEntry
from onert_backend.hosts.torch.recomputing.values import (
    Recipe,
    StorageValue,
    alive,
    can_recompute,
    deepest_first,
    dependents,
    is_externally_writable,
    replay_order,
)
from onert_backend.hosts.torch.record import Block, RecordedOperator, StepPhase, StorageKind
from onert_backend.hosts.torch.recorder import results_in
from onert_backend.hosts.torch.storages import StorageRef, StorageTracker, storage_of

if TYPE_CHECKING:
    from onert_backend.hosts.torch.recomputing.saved_tensors import SavedTensor

_COPY = RecordedOperator("clone", "", StepPhase.REPLAY)

_AtHand = dict[StorageValue, UntypedStorage]


class ValueStore:
    """Knows which value each storage has."""

    def __init__(self, storages: StorageTracker, policy: EvictionPolicy) -> None:
        self._storages = storages
        self._policy = policy
        # A root holds its storage, so only recipes may keep it alive. Any other value must last as
        # long as its storage does, since a later call may read it.
        self._roots = weakref.WeakValueDictionary[Block, StorageValue]()
        self._resident: dict[Block, tuple[StorageValue, LiveRange]] = {}
        self._saved_whole: set[Block] = set()
        self._copied_bytes = 0
        storages.on_death = self._vacate

    def close(self) -> None:
        self._storages.on_death = None
        self._resident.clear()

    @property
    def now(self) -> int:
        """The time of the next call."""
        return len(self._storages.record.operators)

    def block_of(self, tensor: torch.Tensor) -> Block:
        """Return the block of a plain tensor that a call has read or made."""
        return self._location_of(tensor).block

    def value_of(self, tensor: torch.Tensor) -> StorageValue | None:
        """Return the value in a plain tensor's storage, unless it may have been written unseen."""
        storage = tensor.untyped_storage()
        value = self._value_in(storage)
        if value is None:
            return None
        if value.is_root:
            is_doubtful = value.is_stale()
        else:
            has_other_version = value.version not in (tensor._version, None)
            is_doubtful = has_other_version or is_externally_writable(storage)
        if is_doubtful:
            self._keep(value)
            return None
        return value

    def add_root(self, tensor: torch.Tensor) -> StorageValue:
        """Return a value for what a tensor's storage has now, which nothing can recompute."""
        size = tensor.untyped_storage().nbytes()
        root = StorageValue(size=size, version=tensor._version, source=tensor)
        self.place(root, tensor)
        return root

    def place(self, value: StorageValue, tensor: torch.Tensor) -> None:
        """Note that the latest call has left a value in a tensor's storage."""
        value.location = self._location_of(tensor)
        block = value.location.block
        if value.is_root:
            value.held = value.location()
            self._roots[block] = value
            return
        residence = LiveRange(self.now - 1, size=value.size)
        self._resident[block] = value, residence
        self._policy.history.residences.append(residence)
        self._policy.review(value)

    def is_held_anyway(self, block: Block) -> bool:
        """Whether a storage is a weight's, or one that autograd has saved as it is."""
        return block.kind is StorageKind.WEIGHTS or block in self._saved_whole

    def note_saved_whole(self, tensor: torch.Tensor) -> None:
        self.keep(tensor)
        if location := self._storages.find(storage_of(tensor)):
            self._saved_whole.add(location.block)

    def keep(self, tensor: torch.Tensor) -> None:
        """Apply rule 3 to a tensor's storage."""
        value = self._value_in(storage_of(tensor))
        if value is not None and not value.is_root:
            self._keep(value)

    @unwatched()
    def hand_over(self, value: StorageValue) -> None:
        """Fill a value's saved tensors for good or, if it is not in memory, give them up.

        Snapshots go on standing for the value, since its storage may be written.
        """
        storage = value.storage
        handed = [saved for saved in alive(value.saved) if not saved.is_snapshot]
        if handed and value.location is not None:
            self._saved_whole.add(value.location.block)
        for saved in handed:
            saved.leave_value(storage)

    @unwatched()
    def part_from(self, value: StorageValue, snapshot: "SavedTensor") -> None:
        """Give a snapshot its value's storage, if nothing else has a use for that, or a copy."""
        assert value.recipe is not None
        storage = value.storage
        value.check_recomputed(storage, value.recipe.operator)
        snapshot.leave_value(None)
        if not value.saved and self._is_disposable(value):
            self._displace(value)
            snapshot.fill(storage)
            return
        self._policy.make_room(value.size, in_use=[value])
        snapshot.fill(self._copy(storage).untyped_storage())
        self._policy.review(value)

    def before_write(self, storage: UntypedStorage | None) -> None:
        """Apply rule 2 to a storage."""
        value = self._value_in(storage)
        if value is None:
            return
        if value.is_root:
            self._before_write_to_root(value)
            return
        self.hand_over(value)  # Autograd would see the write in a tensor that it has saved.
        if self._policy.wants(value) and not is_externally_writable(storage):
            self._move_to_copy(value)
        else:
            self._displace(value)

    def keep_visible_results(self, storage: UntypedStorage) -> None:
        """Apply rule 3 to what has been computed from a root, and is still used by a tensor."""
        root = self._value_in(storage)
        for value in dependents(root) if root else ():
            if value.storage is not None and not value.is_unshared():
                self._keep(value)

    def after_resize(self, storage: UntypedStorage) -> None:
        """Count a storage at its new size. Any root that is still in it stays there."""
        if (location := self._storages.find(storage)) is None:
            return
        root = self._roots.pop(location.block, None)
        self._storages.follow_resize(location)
        if root is not None:
            self._roots[location.block] = root

    def materialize(self, values: list[StorageValue]) -> None:
        """Make ordinary saved tensors of some values."""
        if not values:
            return
        self.fetch(values).end = self.now
        in_memory = {value: value.storage for value in values}
        for value in in_memory:
            self.hand_over(value)
        for value in in_memory:
            for snapshot in alive(value.saved):
                self.part_from(value, snapshot)
            self._displace(value)

    @unwatched()
    def fetch(self, wanted: list[StorageValue]) -> LiveRange:
        """Bring saved values into memory. The caller ends the range when it is done with them."""
        wanted = deepest_first(set(wanted))
        interval = LiveRange(self.now)
        self._policy.review_shared()
        self._policy.note(TapeEntry(UNPACK, tuple(value.number for value in wanted)), interval)
        recipes, at_hand = self._replay_order(wanted)
        uses = Counter([*wanted, *(value for recipe in recipes for value in recipe.reads)])
        for recipe in recipes:
            uses.subtract(recipe.reads)
            self._replay(recipe, at_hand, uses)
            for value in recipe.reads:
                if not uses[value]:
                    self._policy.review(value)
                    del at_hand[value]
        for value in wanted:
            if value.saved:
                self._policy.hold(value)
        return interval

    def _location_of(self, tensor: torch.Tensor) -> StorageRef:
        location = self._storages.find(tensor.untyped_storage())
        assert location is not None
        return location

    def _value_in(self, storage: UntypedStorage | None) -> StorageValue | None:
        location = self._storages.find(storage)
        if location is None:
            return None
        resident = self._resident.get(location.block)
        return resident[0] if resident else self._roots.get(location.block)

    def _keep(self, value: StorageValue) -> None:
        self.hand_over(value)
        self._displace(value)

    def _displace(self, value: StorageValue) -> None:
        """Part a value from its storage, which lives on with other contents or out of our sight."""
        if value.location is not None:
            self._vacate(value.location.block)

    def _vacate(self, block: Block) -> None:
        """Note that a storage no longer has its value."""
        if resident := self._resident.pop(block, None):
            value, residence = resident
            residence.end = self.now
            value.location = None
            self._policy.history.released.setdefault(value.number, self.now)
            self._policy.release(value)
        elif root := self._roots.pop(block, None):
            root.location = None

    def _before_write_to_root(self, root: StorageValue) -> None:
        """Copy the root, or else recompute now whatever is saved and comes from it."""
        values = dependents(root)
        saved = [value for value in values if value.saved]
        # An optimizer writes all the weights in turn, so all the copies count together.
        is_copy_smaller = self._copied_bytes + root.size < sum(value.size for value in saved)
        if (is_copy_smaller or not can_recompute(saved)) and not root.is_stale():
            self._copied_bytes += root.size
            self._move_to_copy(root)
            return
        self.materialize(saved)
        for value in (root, *values):
            self._displace(value)
            value.recipe = None
            value.held = None

    @unwatched()
    def _move_to_copy(self, value: StorageValue) -> None:
        storage = value.storage
        assert storage is not None
        self._policy.make_room(self._storages.counted(storage.nbytes(), storage.device))
        self._displace(value)
        value.source = None
        self.place(value, self._copy(storage))

    def _copy(self, storage: UntypedStorage) -> torch.Tensor:
        tensor = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage).clone()
        self._storages.add_operator(_COPY, [tensor])
        self._policy.note_load()
        return tensor

    def _replay_order(self, wanted: list[StorageValue]) -> tuple[list[Recipe], _AtHand]:
        """As `replay_order`, but replay from no value that NumPy may have written since."""
        while True:
            recipes, at_hand = replay_order([value for value in wanted if value.saved])
            shared = (value for value in at_hand if is_externally_writable(at_hand[value]))
            doubtful = [value for value in shared if not value.is_root]
            if not doubtful:
                return recipes, at_hand
            for value in doubtful:
                self._keep(value)

    def _replay(self, recipe: Recipe, at_hand: _AtHand, uses: Counter[StorageValue]) -> None:
        """Run a recipe, and add those of its results that have uses to the ones at hand."""
        inputs = at_hand
        old = recipe.overwrites
        if old is not None and not uses[old] and self._is_disposable(old):
            self._policy.make_room(0, at_hand)
            self._displace(old)
        else:
            self._policy.make_room(recipe.size + recipe.estimate.scratch, at_hand)
            if old is not None:
                inputs = at_hand | {old: self._copy(at_hand[old]).untyped_storage()}

        results = results_in(recipe.run(inputs))
        self._storages.add_operator(recipe.operator._replace(phase=StepPhase.REPLAY), results)
        self._policy.note_replay(recipe.estimate.seconds)
        for tensor, reference, first in zip(results, recipe.writes, recipe.blocks, strict=True):
            block = self.block_of(tensor)
            if block is not first:
                block.remakes = first.remakes or first
            value = reference()
            storage = tensor.untyped_storage()
            if value is None or value.storage is not None:  # It only came with the others.
                residence = LiveRange(self.now - 1, self.now, block.size)
                self._policy.history.residences.append(residence)
                continue
            checked = results[0] if value.is_workspace else tensor
            value.check_recomputed(checked.untyped_storage(), recipe.operator)
            self.place(value, tensor)
            if uses[value]:
                at_hand[value] = storage

    def _is_disposable(self, value: StorageValue) -> bool:
        """Whether nothing else can see a value's storage, and nothing later wants it."""
        return not value.is_root and value.is_unshared() and not self._policy.wants(value)
