"""What a step does that no dispatch mode sees, and that saved-tensor hooks would change.

PyTorch has no hook for these, so its functions are wrapped while a step runs under a capacity:

1. `UntypedStorage.resize_`, with which FSDP frees a weight. It counts as a write.
2. A custom autograd function. Its kernels may write by address, and its backward pass may rely on
   getting the very tensors that it saved, which hooks would replace. Ours are off inside it.
3. The ban on saved-tensor hooks that `torch.func.grad` sets. Ours are off while it lasts.

On any thread but a step's, the wrappers only pass the call on. While they are in place,
`torch.compile` is off too, since its fused kernels go around the dispatcher.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch._C import _autograd
from torch.autograd.function import _SingleLevelFunction
from torch.utils._pytree import tree_leaves

from onert_backend.hosts.torch.recomputing.saved_tensors import SavedTensorHooks
from onert_backend.hosts.torch.recomputing.store import ValueStore


class _ThreadState(threading.local):
    """That of the step on this thread, if one is running."""

    hooks: SavedTensorHooks | None = None
    store: ValueStore | None = None
    is_banned = False  # Our hooks are off, until the ban on hooks is lifted.


_thread = _ThreadState()


@contextmanager
def intercepting(hooks: SavedTensorHooks, store: ValueStore) -> Iterator[None]:
    """Put a step's hooks in force on this thread, and tell its store what the thread does."""
    with ExitStack() as stack:
        stack.enter_context(_wrappers.installed())
        # Autograd uses only the innermost hooks, and a caller's own may change what is saved.
        if _autograd._saved_tensors_hooks_is_enabled() and not _innermost_pack_hook():
            stack.enter_context(torch.autograd.graph.saved_tensors_hooks(hooks.pack, hooks.unpack))
            stack.callback(_follow, _thread.hooks, _thread.store)
            _follow(hooks, store)
        yield


def _follow(hooks: SavedTensorHooks | None, store: ValueStore | None) -> None:
    _thread.hooks = hooks
    _thread.store = store


def _innermost_pack_hook() -> Any:
    hooks = _autograd._top_saved_tensors_default_hooks(True)
    return hooks[0] if hooks else None


def _pause_hooks() -> bool:
    """Take our hooks off if they are in force, and return whether they were."""
    are_ours = _thread.hooks is not None and _innermost_pack_hook() == _thread.hooks.pack
    if are_ours:
        _autograd._pop_saved_tensors_default_hooks()
    return are_ours


def _resume_hooks() -> None:
    assert _thread.hooks is not None
    _autograd._push_saved_tensors_default_hooks(_thread.hooks.pack, _thread.hooks.unpack)


_plain_resize = torch.UntypedStorage.resize_
_plain_ban = _autograd._saved_tensors_hooks_disable
_plain_lift_ban = _autograd._saved_tensors_hooks_enable


def _resize(storage: torch.UntypedStorage, size: int) -> Any:
    if _thread.store is not None:
        _thread.store.before_write(storage)
    return _plain_resize(storage, size)


def _apply(function: Any, /, *arguments: Any, **options: Any) -> Any:
    if _thread.store is not None:
        for argument in tree_leaves((arguments, options)):
            if isinstance(argument, torch.Tensor):
                _thread.store.keep(argument)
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
