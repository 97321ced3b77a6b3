"""What a step does that no dispatch mode sees, and that saved-tensor hooks would change.

PyTorch has no hook for these, so its functions are wrapped while a step runs under a capacity:

1. `UntypedStorage.resize_`, with which FSDP frees a weight, and gathers it again.
2. A custom autograd function. Its kernels may write by address, and its backward pass may rely on
   getting the very tensors that it saved, which hooks would replace. Ours are off inside it.
3. The ban on saved-tensor hooks that `torch.func.grad` sets. Ours are off while it lasts.
4. Cross-entropy. A mode sees only its parts, each of which makes a whole tensor.

On any thread but a step's, the wrappers only pass the call on. While they are in place,
`torch.compile` is off too, since its fused kernels go around the dispatcher.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch._C import _autograd
from torch.autograd.function import _SingleLevelFunction
from torch.utils._pytree import tree_leaves

from onert_backend.hosts.torch.recomputing.loss import LossInStrips, StripsNode
from onert_backend.hosts.torch.recomputing.saved_tensors import SavedTensorHooks
from onert_backend.hosts.torch.recomputing.store import ValueStore


class StepHandlers(NamedTuple):
    """The parts of one step that the wrappers call on."""

    hooks: SavedTensorHooks
    store: ValueStore
    loss: LossInStrips
    resizing: Callable[[torch.UntypedStorage, int], AbstractContextManager[None]]


class _ThreadState(threading.local):
    step: StepHandlers | None = None  # if one is running on this thread
    is_banned = False  # Our hooks are off, until the ban on hooks is lifted.


_thread = _ThreadState()


@contextmanager
def intercepting(step: StepHandlers) -> Iterator[None]:
    """Put a step's hooks in force on this thread, and tell its store what the thread does."""
    with ExitStack() as stack:
        stack.enter_context(_wrappers.installed())
        # Autograd uses only the innermost hooks, and a caller's own may change what is saved.
        if _autograd._saved_tensors_hooks_is_enabled() and not _innermost_pack_hook():
            hooks = step.hooks
            stack.enter_context(torch.autograd.graph.saved_tensors_hooks(hooks.pack, hooks.unpack))
            stack.callback(setattr, _thread, "step", _thread.step)
            _thread.step = step
        yield


def _innermost_pack_hook() -> Any:
    hooks = _autograd._top_saved_tensors_default_hooks(True)
    return hooks[0] if hooks else None


def _are_hooks_ours() -> bool:
    return _thread.step is not None and _innermost_pack_hook() == _thread.step.hooks.pack


def _pause_hooks() -> bool:
    """Take our hooks off if they are in force, and return whether they were."""
    are_ours = _are_hooks_ours()
    if are_ours:
        _autograd._pop_saved_tensors_default_hooks()
    return are_ours


def _resume_hooks() -> None:
    assert _thread.step is not None
    hooks = _thread.step.hooks
    _autograd._push_saved_tensors_default_hooks(hooks.pack, hooks.unpack)


_plain_resize = torch.UntypedStorage.resize_
_plain_ban = _autograd._saved_tensors_hooks_disable
_plain_lift_ban = _autograd._saved_tensors_hooks_enable
_plain_cross_entropy = torch._C._nn.cross_entropy_loss


def _resize(storage: torch.UntypedStorage, size: int) -> Any:
    with _thread.step.resizing(storage, size) if _thread.step else nullcontext():
        return _plain_resize(storage, size)


def _apply(function: Any, /, *arguments: Any, **options: Any) -> Any:
    if _thread.step is not None and function is not StripsNode:
        for argument in tree_leaves((arguments, options)):
            if isinstance(argument, torch.Tensor):
                _thread.step.store.keep(argument)
    is_paused = _pause_hooks()
    try:
        return super(_SingleLevelFunction, function).apply(*arguments, **options)
    finally:
        if is_paused:
            _resume_hooks()


def _ban(*arguments: Any, **options: Any) -> None:
    _thread.is_banned |= _pause_hooks()
    _plain_ban(*arguments, **options)


def _lift_ban() -> None:
    _plain_lift_ban()
    if _thread.is_banned:
        _thread.is_banned = False
        _resume_hooks()


def _cross_entropy(*arguments: Any, **options: Any) -> Any:
    # Under other hooks, as in checkpointing, the same tensors must be saved each time that it runs.
    if _thread.step is not None and _are_hooks_ours() and not options:
        loss = _thread.step.loss.cross_entropy(*arguments)
        if loss is not None:
            return loss
    return _plain_cross_entropy(*arguments, **options)


class _Wrappers:
    """They are in place from the start of a step until no thread is in one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._steps = 0
        self._undo = ExitStack()

    @contextmanager
    def installed(self) -> Iterator[None]:
        with self._lock:
            if not self._steps:
                self._undo.enter_context(torch.compiler.set_stance("force_eager"))
                self._replace(torch.UntypedStorage, "resize_", _resize)
                # `Function.apply` calls this class's, even if it was bound to a name long ago.
                self._replace(_SingleLevelFunction, "apply", classmethod(_apply))
                self._replace(_autograd, "_saved_tensors_hooks_disable", _ban)
                self._replace(_autograd, "_saved_tensors_hooks_enable", _lift_ban)
                self._replace(torch._C._nn, "cross_entropy_loss", _cross_entropy)
            self._steps += 1
        try:
            yield
        finally:
            with self._lock:
                self._steps -= 1
                if not self._steps:
                    self._undo.close()

    def _replace(self, owner: Any, name: str, wrapper: Any) -> None:
        if name in vars(owner):
            self._undo.callback(setattr, owner, name, vars(owner)[name])
        else:
            self._undo.callback(delattr, owner, name)
        setattr(owner, name, wrapper)


_wrappers = _Wrappers()
