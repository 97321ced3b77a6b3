"""Watching a step: every operator that it calls, where in the model, and on which storages."""

import bisect
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from onert_backend.hosts.torch.ledger import Entry, Ledger
from onert_backend.hosts.torch.record import Kind, Operator, Phase, StepRecord


class Call(NamedTuple):
    """An operator with its arguments, and the tensors among them, each with its entry."""

    function: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    operator: Operator
    tensors: list[torch.Tensor]
    entries: list[Entry | None]


def tensors_in(items: Iterable[Any]) -> list[torch.Tensor]:
    """Return the tensors among an operator's arguments or results, whose lists do not nest."""
    found = []
    for item in items:
        if isinstance(item, torch.Tensor):
            found.append(item)
        elif isinstance(item, (list, tuple)):
            found += [each for each in item if isinstance(each, torch.Tensor)]
    return found


class Recorder:
    """Records steps, one at a time.

    Attributes:
        record: That of the last step that ended without an exception.
        met_compiled: Whether a module from `torch.compile` was called. It runs eagerly here.
    """

    def __init__(self) -> None:
        self.ledger = Ledger()
        self.record: StepRecord | None = None
        self.met_compiled = False
        self._names = weakref.WeakKeyDictionary[torch.nn.Module, str]()
        self._run: Callable[[Call], Any] = self.perform
        self._is_paused = False
        self._reset()

    @contextmanager
    def step(self, inputs: Any, run: Callable[[Call], Any] | None = None) -> Iterator[None]:
        """Record this thread. If there is a `run`, it gets each call, and must `perform` it."""
        self._reset()
        self.ledger.begin()
        for leaf in tree_leaves(inputs):
            if isinstance(leaf, torch.Tensor):
                self.ledger.touch(leaf)
        self._run = run or self.perform
        try:
            with ExitStack() as stack:
                stack.enter_context(register_module_forward_pre_hook(self._enter_module))
                stack.enter_context(
                    register_module_forward_hook(self._leave_module, always_call=True)
                )
                stack.enter_context(register_optimizer_step_pre_hook(self._enter_optimizer))
                stack.enter_context(register_optimizer_step_post_hook(self._leave_optimizer))
                stack.enter_context(_Mode(self._dispatch))
                yield
        finally:
            self._run, record = self.perform, self.ledger.end()
        self.record = record

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Let calls through unseen."""
        was_paused, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was_paused

    def perform(self, call: Call) -> Any:
        """Run an operator, and count its results."""
        result = call.function(*call.arguments, **call.options)
        self.ledger.record.operators.append(call.operator)
        for tensor in tensors_in(result if isinstance(result, tuple) else (result,)):
            self.ledger.made(tensor, call.operator)
        return result

    def _reset(self) -> None:
        self._thread = threading.get_ident()
        self._optimizers = 0  # that are in their step
        self._modules = [""]  # that are being called, the innermost last
        # From each of these numbers on, autograd's nodes belong to the module beside it.
        self._first_nodes, self._node_modules = [0], [""]

    def _dispatch(self, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if self._is_paused:
            return function(*arguments, **options)
        name, is_view = _describe(function)
        if is_view:
            if isinstance(arguments[0], torch.nn.Parameter):  # Its views do not say so.
                self.ledger.touch(arguments[0])
            return function(*arguments, **options)
        tensors = tensors_in((*arguments, *options.values()) if options else arguments)
        entries = [self.ledger.touch(tensor) for tensor in tensors]
        return self._run(Call(function, arguments, options, self._operator(name), tensors, entries))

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

    def _enter_module(self, module: torch.nn.Module, _: Any) -> None:
        if threading.get_ident() != self._thread:
            return
        if module not in self._names:
            self._name_all(module)
        self._modules.append(self._names[module])
        self._mark_nodes()

    def _leave_module(self, *_: Any) -> None:
        if threading.get_ident() == self._thread and len(self._modules) > 1:
            self._modules.pop()
            self._mark_nodes()

    def _mark_nodes(self) -> None:
        self._first_nodes.append(torch.autograd._get_sequence_nr())
        self._node_modules.append(self._modules[-1])

    def _name_all(self, root: torch.nn.Module) -> None:
        for name, module in root.named_modules():
            self._names[module] = name or type(module).__name__
            is_wrapper = hasattr(module, "_orig_mod")
            self.met_compiled |= is_wrapper or module._compiled_call_impl is not None
        for name, tensor in (*root.named_parameters(), *root.named_buffers()):
            if not torch.nn.parameter.is_lazy(tensor):
                self.ledger.label(tensor, Kind.WEIGHTS, name)

    def _enter_optimizer(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if threading.get_ident() == self._thread:
            self._optimizers += 1

    def _leave_optimizer(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if threading.get_ident() != self._thread:
            return
        self._optimizers -= 1
        for group in optimizer.param_groups:
            for weight in group["params"]:
                entry = self.ledger.touch(weight)
                name = entry.block.module if entry else ""
                if weight.grad is not None:
                    self.ledger.label(weight.grad, Kind.GRADIENTS, name)
                for state in tensors_in(optimizer.state.get(weight, {}).values()):
                    self.ledger.label(state, Kind.STATE, name)


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, dispatch: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]) -> None:
        super().__init__()
        self._dispatch = dispatch

    def __torch_dispatch__(
        self, function: Any, types: Any, arguments: tuple[Any, ...] = (), options: Any = None
    ) -> Any:
        if any(kind is not torch.Tensor for kind in types):
            return NotImplemented  # The subclass goes first, and we see what it calls.
        return self._dispatch(function, arguments, options or {})


@cache
def _describe(function: Any) -> tuple[str, bool]:
    """Return an operator's name, and whether it touches no bytes."""
    name = function.overloadpacket.__name__
    return name, function.is_view or name == "_unsafe_view" or function.namespace == "profiler"
