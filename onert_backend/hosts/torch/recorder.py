"""Watching a step: every operator that it calls, where in the model, and on which storages."""

import bisect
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

from onert_backend.hosts.torch.census import Census
from onert_backend.hosts.torch.dispatching import (
    OperatorMode,
    has_other_derivative,
    hide_from_modes,
)
from onert_backend.hosts.torch.ledger import Entry, Ledger, parts_of
from onert_backend.hosts.torch.record import Kind, Operator, Phase, StepRecord


class Call(NamedTuple):
    """An operator with its arguments, and the tensors among them, and their storages' entries."""

    function: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    operator: Operator
    tensors: list[torch.Tensor]
    entries: list[Entry | None]


class Guide(Protocol):
    """Has a say in how a step's calls are made."""

    def run(self, call: Call, perform: Callable[[Call], Any]) -> Any:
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
        self.census, self.ledger = Census(), Ledger()
        self.record: StepRecord | None = None
        self.unseen = self.census.storages
        self._names = weakref.WeakKeyDictionary[torch.nn.Module, str]()
        self._counted = weakref.WeakSet[torch.optim.Optimizer]()
        self._stepped = weakref.WeakSet[torch.optim.Optimizer]()  # inside a step
        self._guide: Guide | None = None
        self._shy_result: torch.Tensor | None = None  # whose node does not exist yet
        self._reset()
        # PyTorch would warn of our hooks, which the user can do nothing about.
        warnings.filterwarnings("ignore", "Using `torch.compile.module.` when there are global")

    @contextmanager
    def step(self, inputs: Any, guide: Guide | None = None) -> Iterator[None]:
        """Record what this thread does."""
        self._reset()
        self._guide, self.ledger.on_found = guide, self._on_found
        self.ledger.begin()
        self._count_outside_state()
        for entry in self.ledger.entries():
            self.unseen.pop(entry.key, None)
        given = [leaf for leaf in tree_leaves(inputs) if isinstance(leaf, torch.Tensor)]
        arguments = {entry.key for entry in map(self.ledger.touch, given) if entry}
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
            self._guide = self.ledger.on_found = self._shy_result = None
            record = self.ledger.end()
            self.unseen.clear()
            for entry in self.ledger.entries():  # such as a moving average of the weights
                if entry.block.kind is Kind.INPUTS and entry.key not in arguments:
                    self.unseen[entry.key] = entry.block.size
        self.record = record

    @property
    def optimizer_names(self) -> str | None:
        """The classes of the optimizers that have been counted, if there are any."""
        return " and ".join(sorted({type(each).__name__ for each in self._counted})) or None

    def count_new_state(self) -> None:
        """Add to the last record the state that its optimizers have made since."""
        self._count_outside_state()
        self.ledger.end()

    def _count_outside_state(self) -> None:
        """An optimizer that runs between steps, as the `Trainer`'s does, makes its state unseen."""
        for optimizer in self._counted - self._stepped:
            self._count(optimizer)

    def _perform(self, call: Call) -> Any:
        """Run an operator, and count its results."""
        result = call.function(*call.arguments, **call.options)
        self._count_results(call.operator, results_in(result))
        return result

    def _count_results(self, operator: Operator, results: list[torch.Tensor]) -> None:
        self.ledger.record.operators.append(operator)
        for tensor in results:
            for part in parts_of(tensor):
                self.ledger.made(part, operator)

    def _reset(self) -> None:
        self._thread = threading.get_ident()
        self._optimizers = 0  # that are in their step
        self._modules = [""]  # that are being called, the innermost last
        # From each of these numbers on, autograd's nodes belong to the module beside it.
        self._first_nodes, self._node_modules = [0], [""]

    def _dispatch(self, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        # A collective's worker threads inherit the mode. What they touch is counted here.
        if threading.get_ident() != self._thread and torch._C._current_graph_task_id() < 0:
            return function(*arguments, **options)
        if self._shy_result is not None:
            self._look_away_from(self._shy_result.grad_fn)
            self._shy_result = None
        if isinstance(function, torch._ops.HigherOrderOperator):  # such as `cond`, which is opaque
            return self._run_opaque(function, arguments, options)
        name, is_view, is_shy = _describe(function)
        if is_view:
            if isinstance(arguments[0], torch.nn.Parameter):  # Its views do not say so.
                self.ledger.touch(arguments[0])
            return function(*arguments, **options)
        tensors = tensors_in((*arguments, *options.values()) if options else arguments)
        entries = [self.ledger.touch(part) for tensor in tensors for part in parts_of(tensor)]
        call = Call(function, arguments, options, self._operator(name), tensors, entries)
        result = self._guide.run(call, self._perform) if self._guide else self._perform(call)
        if is_shy:
            self._shy_result = results_in(result)[0]
        return result

    def _run_opaque(
        self, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        result = function(*arguments, **options)
        self._count_results(self._operator(function.name()), results_in(result))
        return result

    def _look_away_from(self, node: Any) -> None:
        """Let an autograd node run unwatched, and count only what it returns."""
        if node is None:
            return
        name = node.name()
        record = weakref.ref(self.ledger.record)

        def count(gradients: Any) -> None:
            if record() is self.ledger.record and self.ledger.on_found:
                self._count_results(self._operator(name), tensors_in(gradients))

        hide_from_modes(node, count)

    def _operator(self, name: str) -> Operator:
        if self._optimizers:
            return Operator(name, "", Phase.OPTIMIZER)
        node = torch._C._current_autograd_node()
        if node is None:
            return Operator(name, self._modules[-1], Phase.FORWARD)
        if len(self._modules) > 1 or torch.is_grad_enabled():  # as under a model's checkpointing
            return Operator(name, self._modules[-1], Phase.FORWARD)
        position = bisect.bisect_right(self._first_nodes, node._sequence_nr()) - 1
        return Operator(name, self._node_modules[position], Phase.BACKWARD)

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
        for name, module in root.named_modules():
            self._names[module] = name or type(module).__name__
        for name, tensor in (*root.named_parameters(), *root.named_buffers()):
            if not torch.nn.parameter.is_lazy(tensor):
                self.ledger.label(tensor, Kind.WEIGHTS, name)

    def _enter_optimizer(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if self._is_watching():
            self._optimizers += 1

    def _leave_optimizer(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if not self._is_watching():
            return
        self._optimizers -= 1
        self._stepped.add(optimizer)
        self._count(optimizer)
        for weight, name in self._weights_of(optimizer):
            if weight.grad is not None:
                self.ledger.label(weight.grad, Kind.GRADIENTS, name)

    def _on_found(self, entry: Entry) -> None:
        """A weight's optimizer takes room all along, though the step comes to it last."""
        self.unseen.pop(entry.key, None)
        optimizer = self.census.optimizers.get(entry.key)
        if optimizer is not None and optimizer not in self._counted:
            self._count(optimizer)

    def _count(self, optimizer: torch.optim.Optimizer) -> None:
        self._counted.add(optimizer)
        for weight, name in self._weights_of(optimizer):
            self.ledger.label(weight, Kind.WEIGHTS)
            for state in tensors_in(optimizer.state.get(weight, {}).values()):
                self.ledger.label(state, Kind.STATE, name)

    def _weights_of(self, optimizer: torch.optim.Optimizer) -> Iterator[tuple[torch.Tensor, str]]:
        for group in optimizer.param_groups:
            for weight in group["params"]:
                if not torch.nn.parameter.is_lazy(weight):
                    entry = self.ledger.touch(weight)
                    yield weight, entry.block.module if entry else ""


@cache
def _describe(function: Any) -> tuple[str, bool, bool]:
    """Return an operator's name, whether it touches no bytes, and `has_other_derivative`."""
    name = function.overloadpacket.__name__
    is_view = function.is_view or name == "_unsafe_view" or function.namespace == "profiler"
    return name, is_view, has_other_derivative(function)
