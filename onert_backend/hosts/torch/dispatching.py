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

_FAKE_TENSORS = torch._C._TorchDispatchModeKey.FAKE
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
        if torch._C._len_torch_dispatch_stack() and torch._C._get_dispatch_mode(_FAKE_TENSORS):
            return function(*arguments, **options or {})  # `DTensor` is only working out shapes.
        if types and any(map(is_wrapper, types)):
            return NotImplemented  # The subclass goes first, and we see what it calls.
        needed = _keys_inside(function)
        if needed is None:
            return self._handler(function, arguments, options or {})
        with _switched_on_again(needed):
            return self._handler(function, arguments, options or {})


@cache
def _keys_inside(function: Any) -> DispatchKeySet | None:
    """Return the keys that stay on inside an operator, or None if its kernel has no use for any."""
    is_kernel = isinstance(function, torch._ops.OpOverload)
    if not is_kernel or function.is_view:
        return None
    if function.namespace == "aten" and torch.Tag.pointwise in function.tags:
        return None
    keys = list(_LAZY_KEYS)
    if function.overloadpacket.__name__ not in _CALLED_WITHOUT_AUTOCAST:
        # Where autocast has a kernel, that switches it off.
        keys += [key for key in _AUTOCAST_KEYS if not function.has_kernel_for_dispatch_key(key)]
    return reduce(DispatchKeySet.__or__, map(DispatchKeySet, keys))


def _switched_on_again(keys: DispatchKeySet) -> AbstractContextManager[None]:
    """Switch on those of some keys that the mode switched off, and the operator's caller had on."""
    included, excluded = DispatchKeys.now()
    is_dispatched_in_python = not excluded.has(DispatchKey.Conjugate)
    if is_dispatched_in_python:
        return nullcontext()
    with torch._C._RestorePythonTLSSnapshot():
        needed = keys - torch._C._dispatch_tls_local_exclude_set()
    return torch._C._ForceDispatchKeyGuard(included, excluded - needed)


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
