"""Watching a step: every operator that it calls, where in the model, and on which storages.

1. Watching changes no result. `dispatching` sees to that.
2. Only the step's own thread is watched, and its backward pass.
3. An operator that only makes a view takes no time in the record.
"""

import bisect
import itertools
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple, Protocol

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils._pytree import tree_leaves

from onert_backend.hosts.torch.dispatching import (
    OperatorMode,
    has_other_derivative,
    hide_from_modes,
)
from onert_backend.hosts.torch.live_objects import LiveObjects
from onert_backend.hosts.torch.record import RecordedOperator, StepPhase, StepRecord, StorageKind
from onert_backend.hosts.torch.storages import StorageRef, StorageTracker, parts_of


class OperatorCall(NamedTuple):
    """An operator with its arguments, and the tensors among them, and their storages' bytes."""

    function: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    operator: RecordedOperator
    tensors: list[torch.Tensor]
    input_bytes: int


class CallHandler(Protocol):
    """Has a say in how a step's calls are made."""

    def run(self, call: OperatorCall, perform: Callable[[OperatorCall], Any]) -> Any:
        """Make a call, through `perform`, and return its result."""


def tensors_in(items: Iterable[Any]) -> list[torch.Tensor]:
    """Return the tensors among an operator's arguments."""
    found = []
    for item in items:
        if isinstance(item, torch.Tensor):
            found.append(item)
        elif isinstance(item, (list, tuple)):
            found += tensors_in(item)
    return found


def mapped(function: Callable[[Any], Any], item: Any) -> Any:
    """Apply a function to an argument or, if that is a list, to all that is in it."""
    if type(item) in (list, tuple):
        return [mapped(function, each) for each in item]
    return function(item)


def results_in(result: Any) -> list[torch.Tensor]:
    """Return the tensors that an operator returned."""
    return [result] if isinstance(result, torch.Tensor) else tensors_in((result,))


class Recorder:
    """Records steps, one at a time. Make it just before the first.

    Attributes:
        record: That of the last step that ended without an exception.
        unseen: The bytes, by key, of the storages that a step may touch, and so far has not.
    """

    def __init__(self) -> None:
        self._existing = LiveObjects()
        self.storages = StorageTracker()
        self.record: StepRecord | None = None
        self.unseen = self._existing.storages
        self._names = weakref.WeakKeyDictionary[torch.nn.Module, str]()
        self._counted = weakref.WeakSet[torch.optim.Optimizer]()
        self._stepped = weakref.WeakSet[torch.optim.Optimizer]()  # inside a step
        self._handler: CallHandler | None = None
        self._result_to_hide: torch.Tensor | None = None  # whose node does not exist yet
        self._reset()
        # PyTorch would warn of our hooks, which the user can do nothing about.
        warnings.filterwarnings("ignore", "Using `torch.compile.module.` when there are global")

    @contextmanager
    def step(self, inputs: Any, handler: CallHandler | None = None) -> Iterator[None]:
        """Record what this thread does."""
        self._reset()
        self._handler = handler
        self.storages.on_found = self._on_found
        self.storages.begin()
        self._count_outside_state()
        for ref in self.storages.refs():
            self.unseen.pop(ref.key, None)
        given = [leaf for leaf in tree_leaves(inputs) if isinstance(leaf, torch.Tensor)]
        arguments = {ref.key for ref in map(self.storages.touch, given) if ref}
        try:
            with ExitStack() as stack:
                stack.enter_context(register_module_forward_pre_hook(self._enter_module))
                stack.enter_context(
                    register_module_forward_hook(self._leave_module, always_call=True)
                )
                stack.enter_context(register_optimizer_step_pre_hook(self._enter_optimizer))
                stack.enter_context(register_optimizer_step_post_hook(self._leave_optimizer))
                stack.enter_context(OperatorMode(self._dispatch))
                yield
        finally:
            self._handler = None
            self._result_to_hide = None
            self.storages.on_found = None
            record = self.storages.end()
            self.unseen.clear()
            for ref in self.storages.refs():  # such as a moving average of the weights
                if ref.block.kind is StorageKind.INPUTS and ref.key not in arguments:
                    self.unseen[ref.key] = ref.block.size
        self.record = record

    @property
    def optimizer_names(self) -> str | None:
        """The classes of the optimizers that have been counted, if there are any."""
        return " and ".join(sorted({type(each).__name__ for each in self._counted})) or None

    def count(self, name: str, results: list[torch.Tensor]) -> None:
        """Record some work that ran unwatched as one operator."""
        self.storages.add_operator(self._operator(name), results)

    def count_new_state(self) -> None:
        """Add to the last record the state that its optimizers have made since."""
        self._count_outside_state()
        self.storages.end()

    def _count_outside_state(self) -> None:
        """An optimizer that runs between steps, as the `Trainer`'s does, makes its state unseen."""
        for optimizer in self._counted - self._stepped:
            self._count(optimizer)

    def _perform(self, call: OperatorCall) -> Any:
        """Run an operator, and count its results."""
        result = call.function(*call.arguments, **call.options)
        self.storages.add_operator(call.operator, results_in(result))
        return result

    def _reset(self) -> None:
        self._thread = threading.get_ident()
        self._optimizers = 0  # that are in their step
        self._modules = [""]  # that are being called, the innermost last
        # From each of these numbers on, autograd's nodes belong to the module beside it.
        self._first_nodes = [0]
        self._node_modules = [""]

    def _dispatch(self, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        # A collective's worker threads inherit the mode. What they touch is counted here.
        if threading.get_ident() != self._thread and torch._C._current_graph_task_id() < 0:
            return function(*arguments, **options)
        if self._result_to_hide is not None:
            self._hide(self._result_to_hide.grad_fn)
            self._result_to_hide = None
        if isinstance(function, torch._ops.HigherOrderOperator):  # such as `cond`, which is opaque
            operator = self._operator(function.name())
            return self._perform(OperatorCall(function, arguments, options, operator, [], 0))
        if _touches_no_bytes(function):
            if isinstance(arguments[0], torch.nn.Parameter):  # Its views do not say so.
                self.storages.touch(arguments[0])
            return function(*arguments, **options)
        tensors = tensors_in((*arguments, *options.values()) if options else arguments)
        refs = [self.storages.touch(part) for tensor in tensors for part in parts_of(tensor)]
        input_bytes = sum(ref.block.size for ref in refs if ref)
        operator = self._operator(function.overloadpacket.__name__)
        call = OperatorCall(function, arguments, options, operator, tensors, input_bytes)
        result = self._handler.run(call, self._perform) if self._handler else self._perform(call)
        if has_other_derivative(function):
            self._result_to_hide = results_in(result)[0]
        return result

    def _hide(self, node: Any) -> None:
        """Let an autograd node run unwatched, and count only what it returns."""
        if node is None:
            return
        name = node.name()
        record = weakref.ref(self.storages.record)

        def count(gradients: Any) -> None:
            if record() is self.storages.record and self.storages.on_found:
                self.count(name, tensors_in(gradients))

        hide_from_modes(node, count)

    def _operator(self, name: str) -> RecordedOperator:
        if self._optimizers:
            return RecordedOperator(name, "", StepPhase.OPTIMIZER)
        node = torch._C._current_autograd_node()
        if node is None:
            return RecordedOperator(name, self._modules[-1], StepPhase.FORWARD)
        if len(self._modules) > 1 or torch.is_grad_enabled():  # as under a model's checkpointing
            return RecordedOperator(name, self._modules[-1], StepPhase.FORWARD)
        position = bisect.bisect_right(self._first_nodes, node._sequence_nr()) - 1
        return RecordedOperator(name, self._node_modules[position], StepPhase.BACKWARD)

    def _is_watching(self) -> bool:
        """Whether a hook is ours to act on: not in another thread, nor traced by a compiler."""
        return not torch.compiler.is_compiling() and threading.get_ident() == self._thread

    def _enter_module(self, module: torch.nn.Module, _: Any) -> None:
        if not self._is_watching():
            return
        if module not in self._names:
            self._name_all(module)
        self._modules.append(self._names[module])
        self._mark_nodes()

    def _leave_module(self, *_: Any) -> None:
        if self._is_watching() and len(self._modules) > 1:
            self._modules.pop()
            self._mark_nodes()

    def _mark_nodes(self) -> None:
        self._first_nodes.append(torch.autograd._get_sequence_nr())
        self._node_modules.append(self._modules[-1])

    def _name_all(self, root: torch.nn.Module) -> None:
        """Name a model's modules and weights, apart from those of any other model in the step."""
        modules = dict(root.named_modules())
        inside = set(modules.values())
        taken = {name for module, name in self._names.items() if module not in inside}
        title = type(root).__name__
        numbered = (f"{title}#{number}" for number in itertools.count(2))
        title = next(name for name in itertools.chain([title], numbered) if name not in taken)
        prefix = "" if taken.isdisjoint(modules) else f"{title}."
        for name, module in modules.items():
            self._names[module] = prefix + name if name else title
        for name, tensor in (*root.named_parameters(), *root.named_buffers()):
            if not torch.nn.parameter.is_lazy(tensor):
                owner = name.rpartition(".")[0]
                module_name = prefix + owner if owner else title
                self.storages.label(tensor, StorageKind.WEIGHTS, prefix + name, module_name)

    def _enter_optimizer(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if self._is_watching():
            self._optimizers += 1

    def _leave_optimizer(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if not self._is_watching():
            return
        self._optimizers -= 1
        self._stepped.add(optimizer)
        self._count(optimizer)
        for weight, name, module in self._weights_of(optimizer):
            if weight.grad is not None:
                self.storages.label(weight.grad, StorageKind.GRADIENTS, name, module)

    def _on_found(self, ref: StorageRef) -> None:
        """A weight's optimizer takes room all along, though the step comes to it last."""
        self.unseen.pop(ref.key, None)
        optimizer = self._existing.optimizers.get(ref.key)
        if optimizer is not None and optimizer not in self._counted:
            self._count(optimizer)

    def _count(self, optimizer: torch.optim.Optimizer) -> None:
        self._counted.add(optimizer)
        for weight, name, module in self._weights_of(optimizer):
            self.storages.label(weight, StorageKind.WEIGHTS)
            for state in tensors_in(optimizer.state.get(weight, {}).values()):
                self.storages.label(state, StorageKind.STATE, name, module)

    def _weights_of(
        self, optimizer: torch.optim.Optimizer
    ) -> Iterator[tuple[torch.Tensor, str, str]]:
        """Yield each weight with its name and its module's, where those are known."""
        for group in optimizer.param_groups:
            for weight in group["params"]:
                if not torch.nn.parameter.is_lazy(weight):
                    ref = next(map(self.storages.touch, parts_of(weight)), None)
                    yield (weight, ref.block.weight, ref.block.module) if ref else (weight, "", "")


@cache
def _touches_no_bytes(function: Any) -> bool:
    is_view = function.is_view or function is torch.ops.aten._unsafe_view.default
    return is_view or function.namespace == "profiler"
