"""Following one step, so that any tensor that autograd saves can be dropped and remade.

One rule keeps the bits: before a storage is written, whatever still depends on its old contents is
given another way to them.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from onert_backend.hosts.torch.dispatching import unwatched
from onert_backend.hosts.torch.ledger import Ledger, parts_of, storage_of
from onert_backend.hosts.torch.recomputing import rules
from onert_backend.hosts.torch.recomputing.estimates import Estimate, Estimates
from onert_backend.hosts.torch.recomputing.global_state import GlobalState
from onert_backend.hosts.torch.recomputing.history import Moment, Span
from onert_backend.hosts.torch.recomputing.holding import Holder
from onert_backend.hosts.torch.recomputing.interception import intercepting
from onert_backend.hosts.torch.recomputing.memory import Memory
from onert_backend.hosts.torch.recomputing.rules import Rule
from onert_backend.hosts.torch.recomputing.values import (
    Handle,
    Operand,
    Recipe,
    SavedInput,
    Siblings,
    Storage,
    Value,
    View,
    alive,
    dependents,
    is_exposed,
)
from onert_backend.hosts.torch.record import Kind
from onert_backend.hosts.torch.recorder import Call, mapped, results_in


class Tape:
    """Gets each call of a step from the recorder, and each saved tensor from autograd."""

    def __init__(self, ledger: Ledger, holder: Holder, estimates: Estimates) -> None:
        self._ledger, self._holder, self._estimates = ledger, holder, estimates
        self._memory = Memory(ledger, holder)
        self._handles = weakref.WeakSet[Handle]()  # that have stood for a value
        self._inputs: dict[int, SavedInput] = {}  # that are reachable, by their tensor's `id`
        self._node, self._siblings = -1, Siblings()  # that is saving tensors
        self._filled: Siblings = []  # for the node that is running
        self._need = Span(0)
        self._copied_bytes = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Stand between autograd and its saved tensors. Any that outlast this are made ordinary."""
        self._ledger.on_death = self._memory.vacate
        try:
            with intercepting(self):
                yield
            with unwatched():
                self._settle(self._saved_values())
        finally:
            # After an exception the traceback holds the whole graph, which is too much to remake.
            with unwatched():
                for value in self._saved_values():
                    self._memory.detach_handles(value)
                while self._inputs:
                    self._inputs.popitem()[1].let_go()
            self._ledger.on_death = None
            self._holder.close()
            self._memory.close()

    def run(self, call: Call, perform: Callable[[Call], Any]) -> Any:
        """Make room for a call, make it, and note how to make it again."""
        rule = rules.rule_for(call.function)
        estimate, recipe = self._estimates.of(call, rule), None
        self._let_go_of_inputs()
        self._holder.watch()
        if rule.is_foreign or rules.is_in_custom_function():
            for tensor in call.tensors:
                self.keep(tensor)
        elif torch.is_grad_enabled() and rules.is_replayable(call, rule):
            recipe = self._recipe(call, rule, estimate)
        for tensor in rules.written_by(call, rule):
            for part in parts_of(tensor):
                self.before_write(storage_of(part))
        self._memory.make_room(estimate.size)

        result = estimate.measure(perform, call)
        self._holder.work.total += estimate.seconds
        if recipe is not None:
            self._note(recipe, results_in(result), is_in_place=bool(rule.written))
        return result

    def keep(self, tensor: torch.Tensor) -> None:
        """Stop vouching for a tensor's storage, since it may be written where we cannot see."""
        value = self._memory.value_in(storage_of(tensor))
        if value is not None and value.recipe is not None:
            with unwatched():
                self._memory.keep(value)

    def _value_in(self, tensor: torch.Tensor) -> Value | None:
        """Return the value in a tensor's storage, unless there are signs of an unseen write."""
        value = self._memory.value_in(tensor.untyped_storage())
        if value is None:
            return None
        if value.recipe is None and value.is_stale():
            self._memory.displace(value)
            return None
        is_doubtful = tensor._version != value.version or is_exposed(tensor.untyped_storage())
        if value.recipe is not None and is_doubtful:
            self.keep(tensor)
            return None
        return value

    def _recipe(self, call: Call, rule: Rule, estimate: Estimate) -> Recipe | None:
        """Return how to repeat a call that is about to be made, if that is safe and can pay."""
        arguments, overwrites, size = list(call.arguments), None, estimate.size
        # A replay updates stand-ins. Without any, autocast's batch norm takes another precision.
        for position in rules.running_statistics(call, rule):
            arguments[position] = Operand(None, View.of(arguments[position]))
        if rule.written:
            target = arguments[0]
            size = target.untyped_storage().nbytes()
            if self._memory.block_of(target).kind is not Kind.ACTIVATIONS:
                return None
            if rule.is_fill and rules.fills_storage(target):
                arguments[0] = Operand(None, View.of(target))
            elif (overwrites := self._value_in(target)) is None or overwrites.recipe is None:
                return None

        reads: dict[Value, None] = {}

        def described(item: Any) -> Any:
            if not isinstance(item, torch.Tensor):
                return item
            value = self._value_in(item) or self._memory.add_root(item)
            reads[value] = None
            return Operand(value, View.of(item))

        arguments = mapped(described, arguments)
        options = {name: mapped(described, item) for name, item in call.options.items()}
        if any(self._is_poor_root(value, size) for value in reads):
            return None
        state, device = GlobalState.now(), rules.device_of(call)
        if rule.is_random:
            state = state.with_generator(rules.generator_of(call), device)
        return Recipe(
            function=call.function,
            arguments=arguments,
            options=options,
            operator=call.operator,
            device=device,
            state=state,
            estimate=estimate,
            reads=sorted(reads, key=lambda value: value.number),
            overwrites=overwrites,
        )

    def _is_poor_root(self, value: Value, size: int) -> bool:
        """Whether a value is a root that results of so many bytes should not be remade from."""
        if value.recipe is not None or value.entry is None:
            return False
        block = value.entry.block
        if (
            block.kind is Kind.WEIGHTS or block in self._memory.kept
        ):  # Autograd relies on these too.
            return False
        is_dearer_to_hold = bool(block.operator) and value.size >= size
        return is_dearer_to_hold or is_exposed(value.held)

    def _note(self, recipe: Recipe, results: list[torch.Tensor], *, is_in_place: bool) -> None:
        """Give each result of the latest call its recipe."""
        if not results or not all(map(rules.is_plain, results)):
            return
        if not (is_in_place or all(map(rules.fills_storage, results))):
            return  # The gaps would hold other bytes each time.
        now, blocks = self._memory.now, [self._memory.block_of(tensor) for tensor in results]
        are_new = all(each.operator and each.born == now - 1 for each in blocks)
        if len(set(blocks)) < len(blocks) or not (are_new or is_in_place):
            return
        if any(value.recipe is None and value.held is None for value in recipe.reads):
            return  # The call's own write has put an end to one of its inputs.

        first, sizes = len(self._holder.history.sizes), tuple(block.size for block in blocks)
        reads = tuple(value.number for value in recipe.reads if value.recipe is not None)
        reuses = recipe.overwrites.number if recipe.overwrites else None
        moment = Moment(recipe.operator.name, reads, sizes, reuses)
        self._holder.note(moment, Span(now - 1, now), recipe.estimate.seconds)
        recipe.size = sum(sizes)
        for value in recipe.reads:
            value.readers.append(weakref.ref(recipe))
        for number, (tensor, size) in enumerate(zip(results, sizes, strict=True), first):
            # PyTorch counts a write only once the call has returned through us.
            version = tensor._version + is_in_place
            value = Value(size=size, version=version, number=number, recipe=recipe)
            recipe.writes.append(weakref.ref(value))
            self._memory.place(value, tensor)

    def before_write(self, storage: Storage | None) -> None:
        """Give whatever depends on a storage's contents another way to them."""
        value = self._memory.value_in(storage)
        if value is None:
            return
        with unwatched():
            if value.recipe is None:
                self._before_write_to_root(value)
                return
            # Autograd would see the write in a saved tensor, so its handles stay with the storage.
            self._memory.detach_handles(value)
            if self._holder.wants(value) and not is_exposed(storage):
                self._memory.move_to_copy(value)
            else:
                self._memory.displace(value)

    def _before_write_to_root(self, root: Value) -> None:
        """Copy the root, or else remake now whatever is saved and comes from it."""
        values = dependents(root)
        saved = [value for value in values if value.handles]
        # An optimizer writes all the weights in turn, so all the copies count together.
        is_copy_cheaper = self._copied_bytes + root.size < sum(value.size for value in saved)
        if is_copy_cheaper and not root.is_stale():
            self._copied_bytes += root.size
            self._memory.move_to_copy(root)
            return
        self._settle(saved)
        for value in (root, *values):
            self._memory.displace(value)
            value.recipe = value.held = None

    def _saved_values(self) -> list[Value]:
        return [handle.value for handle in self._handles if handle.value is not None]

    def _settle(self, values: list[Value]) -> None:
        """Make ordinary saved tensors of some values."""
        if values:
            self._memory.fetch(values).end = self._memory.now
            for value in values:
                self._memory.keep(value)

    def pack(self, tensor: torch.Tensor) -> Handle:
        """Return what autograd should save in place of a tensor."""
        value = self._value_in(tensor) if rules.is_droppable(tensor) else None
        if value is None or value.recipe is None:
            return self._pack_whole(tensor)
        with unwatched():
            handle = Handle(tensor.detach(), self._saved_input(tensor))
            if (node := torch.autograd._get_sequence_nr()) != self._node:
                self._node, self._siblings = node, []
            self._siblings.append(weakref.ref(handle))
            handle.attach(value, self._siblings, self._on_handle_death)
        self._handles.add(handle)
        self._holder.review(value)
        return handle

    def _pack_whole(self, tensor: torch.Tensor) -> Handle:
        self.keep(tensor)
        if entry := self._memory.entry_of(tensor):
            self._memory.kept.add(entry.block)
        if tensor.grad_fn is None:
            return Handle(tensor)
        # A node's own output refers to the node, so saving that itself would make a cycle.
        if rules.is_plain(tensor):
            return Handle(tensor.detach(), self._saved_input(tensor))
        return Handle(tensor.detach())

    def _saved_input(self, tensor: torch.Tensor) -> SavedInput | None:
        """Hold a tensor that is being saved, unless it is an output of the node that saves it."""
        newest_node = torch.autograd._get_sequence_nr() - 1
        if tensor.grad_fn is not None and tensor.grad_fn._sequence_nr() == newest_node:
            return None
        return self._inputs.setdefault(id(tensor), SavedInput(tensor))

    def _let_go_of_inputs(self) -> None:
        for key in reversed(list(self._inputs)):  # A view refers to its base, which is older.
            if not self._inputs[key].is_reachable():
                self._inputs.pop(key).let_go()

    def unpack(self, handle: Handle) -> torch.Tensor:
        """Return a saved tensor, and remake it if it was dropped."""
        handle.check()
        with unwatched():
            if not handle.is_filled:
                self._fill(handle.siblings)
            if handle.input is not None and handle.input.tensor is not None:
                return handle.input.tensor
            return handle.tensor if handle.value is None else handle.tensor.detach()

    def _fill(self, siblings: Siblings) -> None:
        """Fill all of a node's handles at once, since they may share replays."""
        for handle in alive(self._filled):  # They outlive their node if the graph is retained.
            if handle.value is not None:
                handle.empty()
        self._let_go_of_inputs()
        handles = [handle for handle in alive(siblings) if handle.value is not None]
        self._need = self._memory.fetch([handle.value for handle in handles])
        self._filled = siblings
        for handle in handles:
            if handle.value is not None:
                handle.fill(handle.value.storage)

    def _on_handle_death(self, value: Value, siblings: Siblings) -> None:
        if siblings is self._filled:
            self._need.end = self._memory.now
        if not value.handles:
            self._holder.review(value)
