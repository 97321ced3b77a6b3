"""Following a step's calls, so that the tensors that autograd saves can be dropped and recomputed.

1. A call gets a recipe only if `rules` knows it to be safe. Any other call's results are roots.
2. The store hears of each write, and room is made, before the call runs.
3. A recipe never holds a root that is larger than what it lets us drop.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from onert_backend.hosts.torch.recomputing import rules
from onert_backend.hosts.torch.recomputing.estimates import CallEstimate, CallEstimates
from onert_backend.hosts.torch.recomputing.eviction import EvictionPolicy
from onert_backend.hosts.torch.recomputing.global_state import GlobalState
from onert_backend.hosts.torch.recomputing.history import LiveRange, TapeEntry
from onert_backend.hosts.torch.recomputing.interception import StepHandlers, intercepting
from onert_backend.hosts.torch.recomputing.loss import LossInStrips
from onert_backend.hosts.torch.recomputing.rules import ReplayRule
from onert_backend.hosts.torch.recomputing.saved_tensors import SavedTensorHooks
from onert_backend.hosts.torch.recomputing.sharding import GatheredWeights
from onert_backend.hosts.torch.recomputing.store import ValueStore
from onert_backend.hosts.torch.recomputing.values import (
    Recipe,
    StorageValue,
    TensorArgument,
    TensorLayout,
    alive,
    can_recompute,
    deepest_first,
    is_externally_writable,
)
from onert_backend.hosts.torch.record import StorageKind
from onert_backend.hosts.torch.recorder import OperatorCall, Recorder, mapped, results_in
from onert_backend.hosts.torch.storages import parts_of, storage_of


class Tape:
    """Gets each call of one step from the recorder."""

    def __init__(
        self, recorder: Recorder, policy: EvictionPolicy, estimates: CallEstimates
    ) -> None:
        self._storages = recorder.storages
        self._policy = policy
        self._estimates = estimates
        self._store = ValueStore(recorder.storages, policy)
        self._hooks = SavedTensorHooks(self._store, policy)
        self._weights = GatheredWeights(recorder.storages, self._store)
        self._loss = LossInStrips(recorder, policy, self._hooks)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Stand between autograd and its saved tensors. Any that outlast this are made ordinary."""
        try:
            with intercepting(StepHandlers(self._hooks, self._store, self._loss, self._resizing)):
                yield
            # Not after an exception: its traceback holds the whole graph, which may not fit.
            self._store.materialize(self._recomputable(self._hooks.values()))
        finally:
            self._loss.is_running = False
            self._hooks.close()
            self._store.close()
            self._policy.close()

    def run(self, call: OperatorCall, perform: Callable[[OperatorCall], Any]) -> Any:
        """Make room for a call, make it, and note how to make it again."""
        rule = rules.rule_for(call.function)
        estimate = self._estimates.of(call, rule)
        self._hooks.release_inputs()
        self._policy.review_shared()
        recipe = None
        if rule.is_foreign or rules.is_in_custom_function():
            for tensor in call.tensors:
                self._store.keep(tensor)
        elif torch.is_grad_enabled() and rules.is_replayable(call, rule):
            recipe = self._recipe(call, rule, estimate)
        sees_write = alive(recipe.overwrites.saved) if recipe and recipe.overwrites else []
        self._before_writes(call, rule)
        self._policy.make_room(estimate.size + estimate.scratch)

        result = estimate.measure(perform, call)
        self._policy.work.total += estimate.seconds
        self._policy.note_load()
        if estimate.scratch:
            now = self._store.now
            self._policy.history.scratch.append(LiveRange(now - 1, now, estimate.scratch))
        values = self._add(recipe, results_in(result), rule) if recipe else []
        if values and sees_write:
            self._hooks.follow_write(sees_write, values[0])
        return result

    def _before_writes(self, call: OperatorCall, rule: ReplayRule) -> None:
        """Apply rule 2, and follow what a call does to PyTorch's count of writes."""
        if rule.is_unsafe_split or rule.is_reshape_in_place:
            tensor = call.tensors[0]
            value = self._store.value_of(tensor) if rules.is_plain(tensor) else None
            if value is not None and not value.is_root:
                is_counted = value.version is not None and not rule.is_unsafe_split
                value.version = tensor._version + 1 if is_counted else None
                return
        for tensor in rules.written_by(call, rule):
            if rule.is_gather:
                self._weights.before_gather(tensor, call.operator.module)
                continue
            for part in parts_of(tensor):
                self._store.before_write(storage_of(part))

    @contextmanager
    def _resizing(self, storage: torch.UntypedStorage, size: int) -> Iterator[None]:
        """Treat the resizing of a storage as a call."""
        self._storages.touch_storage(storage)
        self._hooks.release_inputs()
        self._weights.before_resize(storage, size)
        self._policy.review_shared()
        self._policy.make_room(self._storages.counted(size, storage.device))
        yield
        self._store.after_resize(storage)
        self._policy.note_load()

    @staticmethod
    def _recomputable(values: list[StorageValue]) -> list[StorageValue]:
        """Leave out the values that need a weight which FSDP2 has freed."""
        return values if can_recompute(values) else [v for v in values if can_recompute([v])]

    def _recipe(
        self, call: OperatorCall, rule: ReplayRule, estimate: CallEstimate
    ) -> Recipe | None:
        """Return how to replay a call that is about to be made, if that can pay."""
        arguments = list(call.arguments)
        size = estimate.size
        overwrites = None
        # A replay updates stand-ins. Without any, autocast's batch norm takes another precision.
        for position in rules.running_statistics(call, rule):
            arguments[position] = TensorArgument(None, TensorLayout.of(arguments[position]))
        if rule.written:
            target = arguments[0]
            size = target.untyped_storage().nbytes()
            if self._store.block_of(target).kind is not StorageKind.ACTIVATIONS:
                return None
            if rule.is_fill and rules.fills_storage(target):
                arguments[0] = TensorArgument(None, TensorLayout.of(target))
            else:
                overwrites = self._store.value_of(target)
                if overwrites is None or overwrites.is_root:
                    return None

        reads: dict[StorageValue, None] = {}

        def described(item: Any) -> Any:
            if not isinstance(item, torch.Tensor):
                return item
            value = self._store.value_of(item) or self._store.add_root(item)
            reads[value] = None
            return TensorArgument(value, TensorLayout.of(item))

        arguments = mapped(described, arguments)
        options = {name: mapped(described, item) for name, item in call.options.items()}
        if any(self._is_poor_root(value, size) for value in reads):
            return None
        device = rules.device_of(call)
        state = GlobalState.now()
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
            reads=deepest_first(reads),
            overwrites=overwrites,
        )

    def _is_poor_root(self, value: StorageValue, size: int) -> bool:
        """Whether a value is a root that results of so many bytes should not be recomputed from."""
        if not value.is_root or value.location is None:
            return False
        block = value.location.block
        if self._store.is_held_anyway(block):
            return False
        is_dearer_to_hold = bool(block.operator) and value.size >= size
        return is_dearer_to_hold or is_externally_writable(value.held)

    def _add(
        self, recipe: Recipe, results: list[torch.Tensor], rule: ReplayRule
    ) -> list[StorageValue]:
        """Return a value with this recipe for each result of the latest call, or for none."""
        if not results or not all(map(rules.is_plain, results)):
            return []
        is_in_place = bool(rule.written)
        if not (is_in_place or self._are_new_and_whole(results)):
            return []
        if any(value.is_root and value.held is None for value in recipe.reads):
            return []  # The call's own write has put an end to one of its inputs.

        now = self._store.now
        first_number = len(self._policy.history.sizes)
        entry = TapeEntry(
            name=recipe.operator.name,
            reads=tuple(value.number for value in recipe.reads if not value.is_root),
            sizes=tuple(self._store.block_of(tensor).size for tensor in results),
            reuses=recipe.overwrites.number if recipe.overwrites else None,
            scratch=recipe.estimate.scratch,
        )
        self._policy.note(entry, LiveRange(now - 1, now), recipe.estimate.seconds)
        recipe.size = sum(entry.sizes)
        recipe.blocks = [self._store.block_of(tensor) for tensor in results]
        for value in recipe.reads:
            value.readers.append(weakref.ref(recipe))
        is_counted = recipe.overwrites is None or recipe.overwrites.version is not None
        depth = 1 + max((value.depth for value in recipe.reads), default=0)
        values = [
            StorageValue(
                size=entry.sizes[position],
                # PyTorch counts a write once we return.
                version=tensor._version + is_in_place if is_counted else None,
                number=first_number + position,
                depth=depth,
                recipe=recipe,
            )
            for position, tensor in enumerate(results)
        ]
        if rule.workspace:
            values[rule.workspace.position].mark_as_workspace(results[0], self._policy.turn)
            recipe.estimate.size = recipe.size  # The formula gave only a bound.
        for value, tensor in zip(values, results, strict=True):
            recipe.writes.append(weakref.ref(value))
            self._store.place(value, tensor)
        return values

    def _are_new_and_whole(self, results: list[torch.Tensor]) -> bool:
        """Whether each result has a new storage to itself, with no gap for stray bytes."""
        blocks = {self._store.block_of(tensor) for tensor in results}
        are_new = all(each.operator and each.born == self._store.now - 1 for each in blocks)
        return are_new and len(blocks) == len(results) and all(map(rules.fills_storage, results))
