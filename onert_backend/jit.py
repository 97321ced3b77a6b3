"""The JIT options of every CPU kernel, ours or a plugin's. Importing this module loads Numba.

Kernels allocate nothing: their callers pass in all the arrays. That lets them do without Numba's
reference counting, which would otherwise cost more than the work in a short step.

Numba's cache notices a change only in the kernel's own file, so keep a kernel and its steps in
one file.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event

from onert_backend.errors import BackendUnavailableError

__all__ = ["kernel", "step"]

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_logger = logging.getLogger(__name__)
_notices: dict[object, str] = {}


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, on first use, and cache it on disk if possible."""
    compiled = numba.njit(function, **_OPTIONS)
    try:
        compiled._cache = _Cache(function)
        notice = "Compiling kernels. This takes a few seconds, and later runs reuse them."
    except RuntimeError:  # Neither the install nor the home folder is writable.
        notice = "Compiling kernels. To keep them, set NUMBA_CACHE_DIR to a writable folder."
    _notices[compiled] = notice
    return cast(_Function, compiled)


def step(function: _Function) -> _Function:
    """Compile a function that only kernels call. It is inlined into them."""
    compiled = numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
    return cast(_Function, compiled)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """The cache that `cache=True` gives, but it says so when one of its files is damaged."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception as error:  # Unpickling damaged bytes can raise anything.
            raise BackendUnavailableError(
                f"The cache of compiled kernels cannot be read ({error!r}). Delete the .nbi and "
                f".nbc files in {self.cache_path}, and they will be made again."
            ) from error


class _CompileLogger(event.Listener):  # type: ignore[misc]
    """Logs each cache miss, so that an application can explain the wait."""

    def on_start(self, compile_event: Any) -> None:
        if notice := _notices.get(compile_event.data["dispatcher"]):
            _logger.info(notice)

    def on_end(self, compile_event: Any) -> None:
        """Numba requires this method; the end of a compile needs no notice."""


event.register("numba:compile", _CompileLogger())
