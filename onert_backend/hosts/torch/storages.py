"""Counting the storages that a step touches, as they are born and as they die.

1. A storage counts once, however many tensors view it. Nothing here keeps one alive.
2. One that no operator made was there from the step's start, and only its viewed bytes count.
   But one that only a backward pass meets, and that dies in the step, is a collective's own copy.
3. A block never shrinks. A storage that we are told has been resized gets a new one.
4. On a GPU, a block has the size that the allocator reserves for it.
"""

import weakref
from collections.abc import Callable
from dataclasses import replace

import torch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from onert_backend.hosts.torch.cuda_allocator import PARTLY_FILLED_BYTES, CachingAllocator
from onert_backend.hosts.torch.dispatching import is_wrapper, unwatched
from onert_backend.hosts.torch.record import (
    Block,
    RecordedOperator,
    StepPhase,
    StepRecord,
    StorageKind,
)

_KIND_MADE_IN = {
    StepPhase.FORWARD: StorageKind.ACTIVATIONS,
    StepPhase.REPLAY: StorageKind.ACTIVATIONS,
    StepPhase.BACKWARD: StorageKind.GRADIENTS,
    StepPhase.OPTIMIZER: StorageKind.STATE,
}
_LASTING = (StorageKind.WEIGHTS, StorageKind.STATE, StorageKind.GRADIENTS)


_COMPRESSED_ROWS = "crow_indices", "col_indices", "values"
_COMPRESSED_COLUMNS = "ccol_indices", "row_indices", "values"
_SPARSE_PARTS = {
    torch.sparse_coo: ("_indices", "_values"),
    torch.sparse_csr: _COMPRESSED_ROWS,
    torch.sparse_bsr: _COMPRESSED_ROWS,
    torch.sparse_csc: _COMPRESSED_COLUMNS,
    torch.sparse_bsc: _COMPRESSED_COLUMNS,
}


def parts_of(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Return the dense tensors that hold a sparse one, or a wrapper such as a `DTensor`.

    Any other tensor is its own only part.
    """
    if is_wrapper(type(tensor)):
        names = tensor.__tensor_flatten__()[0] if is_traceable_wrapper_subclass(tensor) else ()
        inner = (getattr(tensor, name) for name in names)
        return [part for each in inner if isinstance(each, torch.Tensor) for part in parts_of(each)]
    if tensor.layout not in _SPARSE_PARTS:
        return [tensor]
    with unwatched(), torch.no_grad():
        return [getattr(tensor, name)() for name in _SPARSE_PARTS[tensor.layout]]


def storage_of(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    """Return a tensor's memory, unless it has none of its own, as a sparse or a meta tensor."""
    if is_wrapper(type(tensor)) or tensor.is_meta:
        return None
    try:
        return tensor.untyped_storage()
    except RuntimeError:
        return None


class StorageRef(weakref.ref[torch.UntypedStorage]):
    """A weak reference to a storage. PyTorch keeps a storage's Python object for all its life."""

    __slots__ = ("block", "key", "met_in_backward", "views")

    block: Block
    key: int
    met_in_backward: int | None  # when, if no operator made it (2)
    views: dict[int, int] | None  # the bytes touched from each offset, while that is not all

    def __call__(self) -> torch.UntypedStorage | None:
        storage = super().__call__()
        if storage is not None:
            storage._fix_weakref()  # In torch 2.9 it would neither count as a use nor stay alive.
        return storage


class StorageTracker:
    """The live storages. Weights, their gradients and their state carry over from step to step."""

    def __init__(self) -> None:
        self.record = StepRecord()
        self.live_bytes = 0
        self.on_death: Callable[[Block], None] | None = None
        self.on_found: Callable[[StorageRef], None] | None = None  # given a storage that was there
        self._refs: dict[int, StorageRef] = {}
        self._allocator = CachingAllocator()
        self._gpus: dict[str, None] = {}  # that any step has used

    def begin(self) -> None:
        """Start a new record, with what lasts from the one before."""
        self.record = StepRecord()
        self.live_bytes = 0
        for device in self._gpus:
            self._add_reserve(device)
        for ref in list(self._refs.values()):
            if ref.block.kind in _LASTING:
                ref.block = replace(ref.block, operator="", born=0, died=-1)
                if ref.views is None and (storage := ref()) is not None:
                    # It may have been resized since.
                    ref.block.size = self.counted(storage.nbytes(), ref.block.device)
                self.record.blocks.append(ref.block)
                self.live_bytes += ref.block.size
            else:
                self._refs.pop(ref.key, None)

    def end(self) -> StepRecord:
        """Close the record. What is still live dies with the step's end."""
        for block in self.record.blocks:
            if block.died < 0:
                block.died = len(self.record.operators)
        return self.record

    def counted(self, size: int, device: object) -> int:
        """Return what a storage of so many bytes counts for on a device."""
        return self._allocator.reserved_for(size) if self._allocator.serves(str(device)) else size

    def refs(self) -> list[StorageRef]:
        """Return references to the live storages."""
        return list(self._refs.values())

    def find(self, storage: torch.UntypedStorage | None) -> StorageRef | None:
        """Return the reference to a storage, if it has been counted."""
        return self._refs.get(id(storage))

    def touch(self, tensor: torch.Tensor) -> StorageRef | None:
        """Count a tensor that the step reads. If no operator made it, it was there all along."""
        storage = storage_of(tensor)
        if storage is None:
            return None
        ref = self._refs.get(id(storage))
        if ref is None:
            is_weight = isinstance(tensor, torch.nn.Parameter)
            ref = self._enter(
                tensor, storage, StorageKind.WEIGHTS if is_weight else StorageKind.INPUTS
            )
            ref.views = {}
            if torch._C._current_graph_task_id() >= 0:
                ref.met_in_backward = len(self.record.operators)
            if is_weight and tensor.grad is not None:
                self.label(tensor.grad, StorageKind.GRADIENTS)
            if self.on_found:
                self.on_found(ref)
        if ref.views is not None:
            self._widen(ref, ref.views, tensor, storage.nbytes())
        return ref

    def touch_storage(self, storage: torch.UntypedStorage) -> None:
        """Count a storage that is known by no tensor, as bytes."""
        if self.find(storage) is None:
            with unwatched():
                self.touch(torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage))

    def follow_resize(self, ref: StorageRef) -> None:
        """End the block of a storage that has been resized, and begin another."""
        storage = ref()
        assert storage is not None
        now = len(self.record.operators)
        old = ref.block
        ref.block = replace(old, size=0, born=now, remakes=None)
        ref.views = None
        old.died = now
        self.live_bytes -= old.size
        self.record.blocks.append(ref.block)
        self._resize(ref.block, storage.nbytes())

    def add_operator(self, operator: RecordedOperator, results: list[torch.Tensor]) -> None:
        """Note that an operator has run, and count its results."""
        self.record.operators.append(operator)
        for result in results:
            for part in parts_of(result):
                self._count_result(part, operator)

    def forget(self, storage: torch.UntypedStorage) -> None:
        """End a storage's block. The operator that is about to be added makes it anew."""
        if ref := self.find(storage):
            self._leave(ref)

    def label(
        self, tensor: torch.Tensor, kind: StorageKind, weight: str = "", module: str = ""
    ) -> None:
        """Count a tensor, and say what it is: of which weight, in which module."""
        for ref in filter(None, map(self.touch, parts_of(tensor))):
            ref.block.kind = kind
            ref.block.weight = weight or ref.block.weight
            ref.block.module = module or ref.block.module

    def _count_result(self, tensor: torch.Tensor, operator: RecordedOperator) -> None:
        storage = storage_of(tensor)
        if storage is None:
            return
        ref = self.find(storage)
        if ref is None:
            ref = self._enter(tensor, storage, _KIND_MADE_IN[operator.phase])
            ref.block.module = operator.module
            ref.block.operator = operator.name
            ref.block.born = len(self.record.operators) - 1
        if ref.views is None:  # The operator may have resized an older storage.
            self._resize(ref.block, storage.nbytes())

    def _enter(
        self, tensor: torch.Tensor, storage: torch.UntypedStorage, kind: StorageKind
    ) -> StorageRef:
        ref = StorageRef(storage, self._leave)
        ref.key = id(storage)
        ref.met_in_backward = None
        ref.views = None
        ref.block = Block(
            size=0,
            shape=() if tensor.is_nested else tuple(tensor.shape),
            dtype=str(tensor.dtype).removeprefix("torch."),
            device="cpu" if tensor.is_cpu else str(tensor.device),
            kind=kind,
            died=-1,
        )
        self._refs[ref.key] = ref
        self.record.blocks.append(ref.block)
        device = ref.block.device
        if self._allocator.serves(device) and device not in self._gpus:
            self._gpus[device] = None
            self._add_reserve(device)
        return ref

    def _add_reserve(self, device: str) -> None:
        size = PARTLY_FILLED_BYTES
        kind = StorageKind.RESERVE
        reserve = Block(size=size, shape=(size,), dtype="uint8", device=device, kind=kind, died=-1)
        self.record.blocks.append(reserve)
        self.live_bytes += size

    def _widen(
        self, ref: StorageRef, views: dict[int, int], tensor: torch.Tensor, whole: int
    ) -> None:
        """A batch may be a slice of a whole data set, so count only the views that are read."""
        size = whole
        if not tensor.is_nested:
            steps = zip(tensor.shape, tensor.stride(), strict=True)
            span = 1 + sum((extent - 1) * stride for extent, stride in steps)
            offset = tensor.storage_offset()
            viewed = min(span, tensor.numel())
            views[offset] = max(views.get(offset, 0), viewed * tensor.element_size())
            size = min(sum(views.values()), whole)
        if size == whole:
            ref.views = None
        self._resize(ref.block, size)

    def _resize(self, block: Block, size: int) -> None:
        size = self.counted(size, block.device)
        if size > block.size:
            self.live_bytes += size - block.size
            block.size = size

    def _leave(self, ref: StorageRef) -> None:
        if self._refs.pop(ref.key, None) is None or ref.block.died >= 0:
            return
        ref.block.died = len(self.record.operators)
        self.live_bytes -= ref.block.size
        if ref.met_in_backward is not None and ref.block.kind is StorageKind.INPUTS:
            ref.block.born = ref.met_in_backward
            ref.block.kind = StorageKind.GRADIENTS
        if self.on_death:
            self.on_death(ref.block)
