"""Where each value is during one step, and bringing back those that are gone."""

import weakref
from collections import Counter
from collections.abc import Container

import torch

from onert_backend.hosts.torch.ledger import Entry, Ledger, storage_of
from onert_backend.hosts.torch.recomputing.history import NEED, Moment, Span
from onert_backend.hosts.torch.recomputing.holding import Holder
from onert_backend.hosts.torch.recomputing.values import (
    Recipe,
    Storage,
    Value,
    alive,
    is_exposed,
    replay_order,
)
from onert_backend.hosts.torch.record import Block, Operator, Phase
from onert_backend.hosts.torch.recorder import results_in

_COPY = Operator("clone", "", Phase.REPLAY)


class Memory:
    """Knows which value each storage has."""

    def __init__(self, ledger: Ledger, holder: Holder) -> None:
        self._ledger, self._holder = ledger, holder
        # A root holds its storage, so only recipes may keep it alive. Any other value must last as
        # long as its storage does, since a later call may read it.
        self._roots = weakref.WeakValueDictionary[Block, Value]()
        self._stays: dict[Block, tuple[Value, Span]] = {}
        self.kept: set[Block] = set()  # that autograd has saved as they are

    @property
    def now(self) -> int:
        """The time of the next call."""
        return len(self._ledger.record.operators)

    def entry_of(self, tensor: torch.Tensor) -> Entry | None:
        storage = storage_of(tensor)
        return None if storage is None else self._ledger.find(storage)

    def block_of(self, tensor: torch.Tensor) -> Block:
        """Return the block of a plain tensor that a call has read or made."""
        return self._counted(tensor.untyped_storage()).block

    def value_in(self, storage: Storage | None) -> Value | None:
        entry = None if storage is None else self._ledger.find(storage)
        if entry is None:
            return None
        stay = self._stays.get(entry.block)
        return stay[0] if stay else self._roots.get(entry.block)

    def add_root(self, tensor: torch.Tensor) -> Value:
        """Return a value for what a tensor's storage has now, which nothing can remake."""
        size = tensor.untyped_storage().nbytes()
        root = Value(size=size, version=tensor._version, source=tensor)
        self.place(root, tensor)
        return root

    def place(self, value: Value, tensor: torch.Tensor) -> None:
        """Note that the latest call has left a value in a tensor's storage."""
        value.entry = entry = self._counted(tensor.untyped_storage())
        if value.recipe is None:
            value.held, self._roots[entry.block] = entry(), value
            return
        stay = Span(self.now - 1, size=value.size)
        self._stays[entry.block] = value, stay
        self._holder.history.stays.append(stay)
        self._holder.review(value)

    def displace(self, value: Value) -> None:
        """Part a value from its storage, which lives on with other contents or out of our sight."""
        if value.entry is not None:
            self.vacate(value.entry.block)

    def keep(self, value: Value) -> None:
        """Leave a value's storage to autograd for good, and stop vouching for its contents."""
        self.detach_handles(value)
        self.displace(value)

    def detach_handles(self, value: Value) -> None:
        """Fill a value's handles for good or, if it is not in memory, give them up."""
        storage = value.storage
        if value.handles and value.entry is not None:
            self.kept.add(value.entry.block)
        for handle in alive(value.handles):
            handle.value = None
            if storage is not None:
                handle.fill(storage)
        value.handles.clear()

    def vacate(self, block: Block) -> None:
        """Note that a storage no longer has its value: it has died, or is being written."""
        if stay := self._stays.pop(block, None):
            value, span = stay
            span.end, value.entry = self.now, None
            self._holder.history.let_go.setdefault(value.number, self.now)
            self._holder.release(value)
        elif root := self._roots.pop(block, None):
            root.entry = None

    def move_to_copy(self, value: Value) -> None:
        """Keep a value in a copy of its storage, which is about to be written."""
        storage = value.storage
        self.make_room(value.size)
        self.displace(value)
        value.source = None
        self.place(value, self._copy(storage))

    def make_room(self, size: int, in_use: Container[Value] = ()) -> None:
        if not self._holder.make_room(size, in_use):
            self._holder.give_in(size)

    def fetch(self, wanted: list[Value]) -> Span:
        """Meet a need: bring values into memory. Return the span that the caller should end."""
        wanted = sorted(set(wanted), key=lambda value: value.number)
        span = Span(self.now)
        self._holder.watch()
        self._holder.note(Moment(NEED, tuple(value.number for value in wanted)), span)
        recipes, at_hand = self._replay_order(wanted)
        uses = Counter([*wanted, *(value for recipe in recipes for value in recipe.reads)])
        for recipe in recipes:
            uses.subtract(recipe.reads)
            self._replay(recipe, at_hand, uses)
            for value in recipe.reads:
                if not uses[value]:
                    self._holder.review(value)
                    del at_hand[value]
        for value in wanted:
            if value.handles:
                self._holder.hold(value)
        return span

    def close(self) -> None:
        self._stays.clear()

    def _replay_order(self, wanted: list[Value]) -> tuple[list[Recipe], dict[Value, Storage]]:
        """As `replay_order`, but replay from no value that NumPy may have written since."""
        while True:
            recipes, at_hand = replay_order([value for value in wanted if value.handles])
            exposed = [value for value in at_hand if value.recipe and is_exposed(at_hand[value])]
            if not exposed:
                return recipes, at_hand
            for value in exposed:
                self.keep(value)

    def _replay(self, recipe: Recipe, at_hand: dict[Value, Storage], uses: Counter[Value]) -> None:
        """Run a recipe, and add those of its results that have uses to the ones at hand."""
        storages, old = at_hand, recipe.overwrites
        may_overwrite = old is not None and not uses[old] and self._is_disposable(old)
        size = 0 if may_overwrite else recipe.size
        self.make_room(size, at_hand)
        if old is not None and may_overwrite:
            self.displace(old)
        elif old is not None:
            storages = at_hand | {old: self._copy(at_hand[old]).untyped_storage()}

        results = results_in(recipe.run(storages))
        operator = recipe.operator._replace(phase=Phase.REPLAY)
        self._ledger.record.operators.append(operator)
        self._holder.work.replayed += recipe.estimate.seconds
        for tensor, reference in zip(results, recipe.writes, strict=True):
            self._ledger.made(tensor, operator)
            value, storage = reference(), tensor.untyped_storage()
            if value is None or value.storage is not None:  # It only came with the others.
                self._holder.history.stays.append(Span(self.now - 1, self.now, storage.nbytes()))
                continue
            value.check_remade(storage, recipe.operator)
            self.place(value, tensor)
            if uses[value]:
                at_hand[value] = storage

    def _is_disposable(self, value: Value) -> bool:
        """Whether nothing else can see a value's storage, and nothing later wants it."""
        return value.recipe is not None and value.is_unshared() and not self._holder.wants(value)

    def _copy(self, storage: Storage) -> torch.Tensor:
        tensor = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage).clone()
        self._ledger.record.operators.append(_COPY)
        self._ledger.made(tensor, _COPY)
        return tensor

    def _counted(self, storage: Storage) -> Entry:
        entry = self._ledger.find(storage)
        assert entry is not None
        return entry
