"""Counting the storages that a step touches, as they are born and as they die."""

import weakref
from collections.abc import Callable
from dataclasses import replace

import torch

from onert_backend.hosts.torch.dispatching import is_wrapper, unwatched
from onert_backend.hosts.torch.record import Block, Kind, Operator, Phase, StepRecord

_KIND_MADE_IN = {
    Phase.FORWARD: Kind.ACTIVATIONS,
    Phase.REPLAY: Kind.ACTIVATIONS,
    Phase.BACKWARD: Kind.GRADIENTS,
    Phase.OPTIMIZER: Kind.STATE,
}
_LASTING = (Kind.WEIGHTS, Kind.STATE, Kind.GRADIENTS)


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
    """Return the dense tensors that hold a sparse one. Any other tensor is its own only part."""
    if tensor.layout not in _SPARSE_PARTS or is_wrapper(type(tensor)):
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


class Entry(weakref.ref[torch.UntypedStorage]):
    """A weak reference to a storage. PyTorch keeps a storage's Python object for all its life."""

    __slots__ = ("block", "key", "views")

    block: Block
    key: int
    views: dict[int, int] | None  # the bytes touched from each offset, while that is not all


class Ledger:
    """The live storages. Weights, their gradients and their state carry over from step to step."""

    def __init__(self) -> None:
        self.record = StepRecord()
        self.live_bytes = 0
        self.on_death: Callable[[Block], None] | None = None
        self.on_found: Callable[[Entry], None] | None = None  # given a storage that was there
        self._entries: dict[int, Entry] = {}

    def begin(self) -> None:
        """Start a new record, with what lasts from the one before."""
        self.record, self.live_bytes = StepRecord(), 0
        for entry in list(self._entries.values()):
            if entry.block.kind in _LASTING:
                entry.block = replace(entry.block, operator="", born=0, died=-1)
                self.record.blocks.append(entry.block)
                self.live_bytes += entry.block.size
            else:
                self._entries.pop(entry.key, None)

    def end(self) -> StepRecord:
        """Close the record. What is still live dies with the step's end."""
        for block in self.record.blocks:
            if block.died < 0:
                block.died = len(self.record.operators)
        return self.record

    def entries(self) -> list[Entry]:
        """Return the entries of the live storages."""
        return list(self._entries.values())

    def find(self, storage: torch.UntypedStorage) -> Entry | None:
        """Return the entry of a storage, if it has been counted."""
        return self._entries.get(id(storage))

    def touch(self, tensor: torch.Tensor) -> Entry | None:
        """Count a tensor that the step reads. If no operator made it, it was there all along."""
        storage = storage_of(tensor)
        if storage is None:
            return None
        entry = self._entries.get(id(storage))
        if entry is None:
            is_weight = isinstance(tensor, torch.nn.Parameter)
            entry = self._enter(tensor, storage, Kind.WEIGHTS if is_weight else Kind.INPUTS)
            entry.views = {}
            if is_weight and tensor.grad is not None:
                self.label(tensor.grad, Kind.GRADIENTS)
            if self.on_found:
                self.on_found(entry)
        if entry.views is not None:
            self._widen(entry, entry.views, tensor, storage.nbytes())
        return entry

    def made(self, tensor: torch.Tensor, operator: Operator) -> Entry | None:
        """Count a result of the latest operator, which may have resized an older storage."""
        storage = storage_of(tensor)
        if storage is None:
            return None
        entry = self._entries.get(id(storage))
        if entry is None:
            entry = self._enter(tensor, storage, _KIND_MADE_IN[operator.phase])
            entry.block.module, entry.block.operator = operator.module, operator.name
            entry.block.born = len(self.record.operators) - 1
        if entry.views is None:
            self._resize(entry.block, storage.nbytes())
        return entry

    def label(self, tensor: torch.Tensor, kind: Kind, name: str = "") -> None:
        """Count a tensor, and say what it is."""
        for entry in filter(None, map(self.touch, parts_of(tensor))):
            entry.block.kind, entry.block.module = kind, name or entry.block.module

    def _enter(self, tensor: torch.Tensor, storage: torch.UntypedStorage, kind: Kind) -> Entry:
        entry = Entry(storage, self._leave)
        entry.key, entry.views = id(storage), None
        entry.block = Block(
            size=0,
            shape=() if tensor.is_nested else tuple(tensor.shape),
            dtype=str(tensor.dtype).removeprefix("torch."),
            device="cpu" if tensor.is_cpu else str(tensor.device),
            kind=kind,
            died=-1,
        )
        self._entries[entry.key] = entry
        self.record.blocks.append(entry.block)
        return entry

    def _widen(self, entry: Entry, views: dict[int, int], tensor: torch.Tensor, whole: int) -> None:
        """A batch may be a slice of a whole data set, so count only the views that are read."""
        size = whole
        if not tensor.is_nested:
            steps = zip(tensor.shape, tensor.stride(), strict=True)
            span = 1 + sum((extent - 1) * stride for extent, stride in steps)
            offset, viewed = tensor.storage_offset(), min(span, tensor.numel())
            views[offset] = max(views.get(offset, 0), viewed * tensor.element_size())
            size = min(sum(views.values()), whole)
        if size == whole:
            entry.views = None
        self._resize(entry.block, size)

    def _resize(self, block: Block, size: int) -> None:
        if size > block.size:
            self.live_bytes += size - block.size
            block.size = size

    def _leave(self, entry: Entry) -> None:
        if self._entries.pop(entry.key, None) is None or entry.block.died >= 0:
            return
        entry.block.died = len(self.record.operators)
        self.live_bytes -= entry.block.size
        if self.on_death:
            self.on_death(entry.block)
