"""What autograd holds in place of the tensors that it saves.

1. Unpacking gives what autograd would have had with no hooks, whatever was done to the tensor
   meanwhile: it sees a write to the storage, and an assignment to an input's `data`.
2. A write that autograd would refuse is refused here, since hooks switch its own check off.
3. The tensors that one node saved are recomputed together, since they may share replays.
4. None depends on a recipe once the step has ended.
5. A *snapshot* is a tensor that we save where PyTorch would not have. No write reaches it.
"""

import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import UntypedStorage

from onert_backend.errors import StateError
from onert_backend.hosts.torch.dispatching import unwatched
from onert_backend.hosts.torch.recomputing import rules
from onert_backend.hosts.torch.recomputing.eviction import EvictionPolicy
from onert_backend.hosts.torch.recomputing.history import LiveRange
from onert_backend.hosts.torch.recomputing.polling import PolledDict
from onert_backend.hosts.torch.recomputing.store import ValueStore
from onert_backend.hosts.torch.recomputing.values import StorageValue, TensorLayout, alive


class SavedInput:
    """An operator's input, of which autograd would hold the very tensor, and not an alias.

    Attributes:
        tensor: None once it is sure to have the data that it was saved with.
    """

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor: Any = tensor
        self._storage = weakref.ref(tensor.untyped_storage())
        self._layout = TensorLayout.of(tensor)

    def is_reachable(self) -> bool:
        """Whether anything else refers to the tensor. Python counts us, and its own argument."""
        return sys.getrefcount(self.tensor) > 2 or self.tensor._use_count() > 1

    def let_go(self) -> None:
        """Let go of the tensor, unless it has been given other data."""
        has_same_storage = self.tensor.untyped_storage() is self._storage()
        if has_same_storage and TensorLayout.of(self.tensor) == self._layout:
            self.tensor = None


class SavedTensor:
    """One tensor that autograd has saved.

    Attributes:
        tensor: It shares the original's count of writes. It has data only while it is filled.
        input: While this has a tensor, that is what autograd gets.
        value: What to fill it with. None if it is filled for good.
        siblings: Those that the same node saved, this one included.
    """

    def __init__(self, tensor: torch.Tensor, *, is_snapshot: bool = False) -> None:
        self.tensor = tensor
        self.is_snapshot = is_snapshot
        self.input: SavedInput | None = None
        self.value: StorageValue | None = None
        self.siblings: Siblings = []
        self.is_filled = True
        self._version = tensor._version

    def stand_for(self, value: StorageValue, on_death: Callable[..., None]) -> None:
        """Let go of the data, which can be had from a value."""
        siblings = self.siblings

        def die(reference: weakref.ref[SavedTensor]) -> None:
            value.saved.remove(reference)
            on_death(value, siblings)

        self.value = value
        self._layout = TensorLayout.of(self.tensor)
        value.saved.append(weakref.ref(self, die))
        self.empty()

    def fill(self, storage: UntypedStorage) -> None:
        self.tensor.data = self._layout.on(storage)
        self.is_filled = True

    def leave_value(self, storage: UntypedStorage | None) -> None:
        """Stop standing for a value, and have a storage for good or, with None, nothing."""
        assert self.value is not None
        self.value.saved.remove(weakref.ref(self))
        self.value = None
        if storage is not None:
            self.fill(storage)

    def empty(self) -> None:
        self.tensor.data = self.tensor.new_empty(0)
        self.is_filled = False

    def check(self) -> None:
        """Raise if the tensor cannot be had, in autograd's words if autograd would too."""
        if self.tensor._version != self._version:
            shape = self.tensor.shape if self.is_filled else self._layout.shape
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an "
                f"inplace operation: [{self.tensor.type()} {list(shape)}] is at version "
                f"{self.tensor._version}; expected version {self._version} instead."
            )
        if self.value is None and not self.is_filled:
            raise StateError(
                "This graph is from a step that raised, or that ended with its weights sharded, "
                "and its activations are gone. Run both passes in one step."
            )


Siblings = list[weakref.ref[SavedTensor]]


class SavedTensorHooks:
    """The pack and unpack hooks of one step."""

    def __init__(self, store: ValueStore, policy: EvictionPolicy) -> None:
        self._store = store
        self._policy = policy
        self._droppable = weakref.WeakSet[SavedTensor]()
        self._inputs = PolledDict[int, SavedInput]()  # that are reachable, by their tensor's `id`
        self._whole_inputs = weakref.WeakSet[SavedInput]()  # Their storages stay in any case.
        self._saving_node = -1  # its sequence number
        self._saving: Siblings = []
        self._filled: Siblings = []  # for the node that is running
        self._filled_for = LiveRange(0)

    def pack(self, tensor: torch.Tensor) -> SavedTensor:
        value = self._store.value_of(tensor) if rules.is_droppable(tensor) else None
        if value is None or value.is_root:
            return self._pack_whole(tensor)
        if (node := torch.autograd._get_sequence_nr()) != self._saving_node:
            self._saving_node = node
            self._saving = []
        with unwatched():
            saved = SavedTensor(tensor.detach())
            if _is_input(tensor):
                saved.input = self._inputs.setdefault(id(tensor), SavedInput(tensor))
            saved.siblings = self._saving
            saved.siblings.append(weakref.ref(saved))
            saved.stand_for(value, self._on_death)
        self._droppable.add(saved)
        self._policy.review(value)
        return saved

    def unpack(self, saved: SavedTensor) -> torch.Tensor:
        saved.check()
        with unwatched():
            if not saved.is_filled:
                self._fill(saved.siblings)
            if saved.input is not None and saved.input.tensor is not None:
                return saved.input.tensor
            return saved.tensor if saved.value is None else saved.tensor.detach()

    def follow_write(self, handed: list[SavedTensor], value: StorageValue) -> None:
        """Let tensors that were filled for a write to their storage stand for what it has now."""
        with unwatched():
            for saved in handed:
                if not saved.is_snapshot:
                    saved.stand_for(value, self._on_death)
        self._policy.review(value)

    def snapshot(self, tensor: torch.Tensor) -> SavedTensor | None:
        """Save what a plain tensor has now, if that could be recomputed after a write."""
        value = self._store.value_of(tensor)
        if value is None or value.is_root:
            return None
        with unwatched():
            with_own_version = TensorLayout.of(tensor).on(tensor.untyped_storage())
            saved = SavedTensor(with_own_version, is_snapshot=True)
            saved.stand_for(value, self._on_death)
        self._droppable.add(saved)
        value.take_fingerprint(self._policy.turn)
        self._policy.review(value)
        return saved

    def fill_snapshot(self, saved: SavedTensor) -> None:
        """Fill a snapshot for good, with a storage that nothing else can see."""
        if (value := saved.value) is None:
            return
        with unwatched():
            self._empty_filled()
            interval = self._store.fetch([value])
            self._store.part_from(value, saved)
            interval.end = self._store.now

    def release_inputs(self) -> None:
        """Let go of the inputs whose `data` nobody can assign any more."""
        for key in self._inputs.due():  # A view refers to its base, which is older.
            if not self._inputs[key].is_reachable():
                self._inputs.pop(key).let_go()

    def values(self) -> list[StorageValue]:
        """Return those that saved tensors still stand for."""
        return [saved.value for saved in self._droppable if saved.value is not None]

    def close(self) -> None:
        """Leave autograd what is in memory, and give up the rest."""
        with unwatched():
            for value in self.values():
                self._store.hand_over(value)
                for snapshot in alive(value.saved):
                    snapshot.leave_value(None)
            for saved_input in (*self._inputs.values(), *self._whole_inputs):
                saved_input.let_go()
        self._inputs.clear()

    def _pack_whole(self, tensor: torch.Tensor) -> SavedTensor:
        self._store.note_saved_whole(tensor)
        if tensor.grad_fn is None:
            return SavedTensor(tensor)
        # A node's own output refers to the node, so saving that itself would make a cycle.
        saved = SavedTensor(tensor.detach())
        if rules.is_plain(tensor) and _is_input(tensor):
            saved.input = SavedInput(tensor)
            self._whole_inputs.add(saved.input)
        return saved

    def _empty_filled(self) -> None:
        """Let go of what the last node had."""
        for saved in alive(self._filled):  # They outlive their node if the graph is retained.
            if saved.value is not None:
                saved.empty()
        self.release_inputs()

    def _fill(self, siblings: Siblings) -> None:
        self._empty_filled()
        wanted = [saved for saved in alive(siblings) if saved.value is not None]
        self._filled_for = self._store.fetch([saved.value for saved in wanted])
        self._filled = siblings
        for saved in wanted:
            if saved.value is not None:  # Otherwise fetching has filled it for good.
                saved.fill(saved.value.storage)

    def _on_death(self, value: StorageValue, siblings: Siblings) -> None:
        if siblings is self._filled:
            self._filled_for.end = self._store.now
        if not value.saved:
            self._policy.review(value)


def _is_input(tensor: torch.Tensor) -> bool:
    """Whether a tensor that is being saved is not an output of the node that saves it."""
    newest_node = torch.autograd._get_sequence_nr() - 1
    return tensor.grad_fn is None or tensor.grad_fn._sequence_nr() != newest_node
