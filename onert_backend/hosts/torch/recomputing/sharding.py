"""FSDP2's weights, whose storages it frees after a module's forward pass, and gathers again.

A copy of each, or of all that was computed from it, would undo the sharding. But FSDP2 has a
module's weights back, with the same bits, for as long as that module's backward pass runs. So:

1. A weight that is freed after the forward pass stays a root. What the module's own nodes have
   saved is recomputed from it once it is back.
2. What leaves the module is kept, so that no later node comes to need the weight while it is away.
3. Any other resizing is a write. That includes the freeing of a weight that stayed whole until its
   backward pass, since rule 2 was not applied to it.

A replay that finds a weight away, or changed, stops the step as any other would.
"""

import weakref

import torch
from torch import UntypedStorage

from onert_backend.hosts.torch.recomputing.store import ValueStore
from onert_backend.hosts.torch.record import StorageKind
from onert_backend.hosts.torch.storages import StorageTracker


class GatheredWeights:
    """Tells the store of those of FSDP2's writes that it must protect values from."""

    def __init__(self, storages: StorageTracker, store: ValueStore) -> None:
        self._storages = storages
        self._store = store
        self._gathered = weakref.WeakSet[UntypedStorage]()
        self._returning = weakref.WeakSet[UntypedStorage]()  # (1)

    def before_gather(self, weight: torch.Tensor, module: str) -> None:
        """Note that FSDP2 is about to fill a weight from its shards."""
        storage = weight.untyped_storage()
        self._storages.label(weight, StorageKind.WEIGHTS, module=module)
        self._gathered.add(storage)
        if storage not in self._returning:
            self._store.before_write(storage)

    def before_resize(self, storage: UntypedStorage, size: int) -> None:
        """Note that any storage is about to be resized."""
        is_in_backward = torch._C._current_graph_task_id() >= 0
        if storage in self._gathered and not size and not is_in_backward:
            self._returning.add(storage)
        if storage not in self._returning:
            self._store.before_write(storage)  # (3)
        elif not size:
            self._store.keep_visible_results(storage)  # (2)
