"""Seeing each operator through a dispatch mode, without changing what it computes.

A mode is not neutral. PyTorch differs under one in two ways, and each is undone here:

1. It switches off lazy conjugation, lazy negation and autocast for the mode's handler, and so for
   all that a kernel calls in turn. `OperatorMode` switches them on again.
2. It differentiates a few operators by other formulas, which round differently or check less.
   `hide_from_modes` keeps the usual ones.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, reduce
from typing import Any, NamedTuple, Self

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._python_dispatch import TorchDispatchMode

_LAZY_KEYS = (DispatchKey.Conjugate, DispatchKey.Negative, DispatchKey.ZeroTensor)
_AUTOCAST_KEYS = tuple(
    key for name, key in DispatchKey.__members__.items() if name.startswith("Autocast")
)
# Autocast has no kernel for these, but switches itself off for `cdist` and `pinverse`, which call
# them. A handler cannot see that, and so a direct `linalg.pinv` keeps its precision too.
_CALLED_WITHOUT_AUTOCAST = {"_cdist_forward", "_euclidean_dist", "linalg_pinv"}

_OTHER_DERIVATIVE_UNDER_A_MODE = {
    *("prod", "cumprod", "masked_fill.Tensor", "linalg_eig", "_linalg_eigh", "ormqr"),
    *("max.default", "min.default", "median.default", "nanmedian.default"),
}


class DispatchKeys(NamedTuple):
    """The dispatcher's state on one thread."""

    included: DispatchKeySet
    excluded: DispatchKeySet

    @classmethod
    def now(cls) -> Self:
        return cls(
            torch._C._dispatch_tls_local_include_set(), torch._C._dispatch_tls_local_exclude_set()
        )

    def applied(self) -> AbstractContextManager[None]:
        return torch._C._ForceDispatchKeyGuard(self.included, self.excluded)


def is_wrapper(kind: type[torch.Tensor]) -> bool:
    """Whether a class of tensors carries out operators itself, on the tensors that it holds."""
    return kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


class OperatorMode(TorchDispatchMode):  # type: ignore[misc]
    """Gives each operator on plain tensors, with its arguments, to a handler that runs it."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Otherwise `torch.compile` would skip what it meets, for good.

    def __init__(self, handler: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]) -> None:
        super().__init__()
        self._handler = handler

    def __torch_dispatch__(
        self, function: Any, types: Any, arguments: tuple[Any, ...] = (), options: Any = None
    ) -> Any:
        if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None:
            return function(*arguments, **options or {})  # `DTensor` is only working out shapes.
        if types and any(map(is_wrapper, types)):
            return NotImplemented  # The subclass goes first, and we see what it calls.
        with _keys_without_a_mode(function):
            return self._handler(function, arguments, options or {})


def _keys_without_a_mode(function: Any) -> AbstractContextManager[None]:
    """Give an operator's kernel the keys that it would have had with no mode."""
    if not isinstance(function, torch._ops.OpOverload) or function.is_view:
        return nullcontext()
    included, excluded = DispatchKeys.now()
    is_dispatched_in_python = not excluded.has(DispatchKey.Conjugate)
    if is_dispatched_in_python:
        return nullcontext()
    with torch._C._RestorePythonTLSSnapshot():
        excluded_by_caller = torch._C._dispatch_tls_local_exclude_set()
    needed = _keys_inside(function) - excluded_by_caller
    return torch._C._ForceDispatchKeyGuard(included, excluded - needed)


@cache
def _keys_inside(function: Any) -> DispatchKeySet:
    """Return the keys that stay on inside an operator. An autocast kernel switches its own off."""
    keys = list(_LAZY_KEYS)
    if function.overloadpacket.__name__ not in _CALLED_WITHOUT_AUTOCAST:
        keys += [key for key in _AUTOCAST_KEYS if not function.has_kernel_for_dispatch_key(key)]
    return reduce(DispatchKeySet.__or__, map(DispatchKeySet, keys))


@contextmanager
def unwatched() -> Iterator[None]:
    """Keep our own calls, on plain tensors, from every mode, subclass and `torch.func`."""
    with (
        torch._C._DisableTorchDispatch(),
        torch._C.DisableTorchFunction(),
        torch._C._DisableFuncTorch(),
    ):
        yield


@cache
def has_other_derivative(function: Any) -> bool:
    """Whether an operator's autograd node needs `hide_from_modes`."""
    names = function.overloadpacket.__name__, function.__name__
    return not _OTHER_DERIVATIVE_UNDER_A_MODE.isdisjoint(names)


def hide_from_modes(node: Any, on_gradients: Callable[[Any], None]) -> None:
    """Let an autograd node run as if there were no mode, and then pass on what it returns."""
    guards = []

    def enter(_: Any) -> None:
        guards.append(torch._C._ExcludeDispatchKeyGuard(DispatchKeySet(DispatchKey.Python)))
        guards[-1].__enter__()

    def leave(gradients: Any, _: Any) -> None:
        guards.pop().__exit__(None, None, None)
        on_gradients(gradients)

    node.register_prehook(enter)
    node.register_hook(leave)
