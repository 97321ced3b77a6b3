"""The JIT options of every CPU kernel, ours or a plugin's. Importing this module loads Numba.

Kernels allocate nothing: their callers pass in all the arrays. That lets them do without Numba's
reference counting, which would otherwise cost more than the work in a short step.

Compiled code is reused until a file changes in the kernel's folder, or in a package's folder above
it. So keep there all the steps, records and constants that a kernel uses.
"""

import hashlib
import inspect
import logging
import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event, serialize

from onert_backend._files import replacing
from onert_backend.errors import InvalidInputError

__all__ = ["kernel", "step"]

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_logger = logging.getLogger(__name__)
_notices: dict[object, str] = {}


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, on first use, and cache it on disk if possible."""
    compiled = numba.njit(function, **_OPTIONS)
    try:
        compiled._cache = caching.FunctionCache(function)
        compiled._cache._cache_file = _SealedFiles(compiled._cache, function)
        notice = "Compiling kernels. This takes a few seconds, and later runs reuse them."
    except RuntimeError:  # Neither the install nor the home folder is writable.
        notice = "Compiling kernels. To keep them, set NUMBA_CACHE_DIR to a writable folder."
    _notices[compiled] = notice
    return cast(_Function, compiled)


def step(function: _Function) -> _Function:
    """Compile a function that only kernels call. It is inlined into them."""
    compiled = numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
    return cast(_Function, compiled)


class _SealedFiles:
    """Keeps the code for each signature of a kernel in one file, which vouches for itself.

    Numba's own store is an index beside numbered files. If a write to it fails, or two processes
    race, the index names the code of another signature. Here a file opens with a digest of its code
    and of all that the code was compiled from. One that does not match is compiled again.
    """

    def __init__(self, owner: Any, function: Callable[..., Any]) -> None:
        self._stem = Path(owner.cache_path, owner._impl.filename_base)
        self._sources = _digest_of_sources(Path(inspect.getfile(function)).parent)

    def load(self, key: object) -> Any:
        try:
            seal, _, code = self._path(key).read_bytes().partition(b"\n")
        except OSError:
            return None
        return pickle.loads(code) if seal == self._seal(key, code) else None

    def save(self, key: object, compiled: object) -> None:
        code = serialize.dumps(compiled)
        try:
            with replacing(self._path(key)) as draft:
                draft.write_bytes(self._seal(key, code) + b"\n" + code)
        except InvalidInputError as error:
            _logger.warning("%s That kernel will be compiled again next time.", error)

    def flush(self) -> None:
        """Forget all signatures, as Numba's `recompile` asks."""
        for path in self._stem.parent.glob(f"{self._stem.name}.*.code"):
            path.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        return Path(f"{self._stem}.{_digest(repr(key).encode())[:16]}.code")

    def _seal(self, key: object, code: bytes) -> bytes:
        origin = repr((numba.__version__, _OPTIONS, self._sources, key))
        return _digest(origin.encode() + code).encode()


@cache
def _digest_of_sources(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    if folder.name and folder.with_name("__init__.py").exists():
        sources += _digest_of_sources(folder.parent).encode()
    return _digest(sources)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class _CompileLogger(event.Listener):  # type: ignore[misc]
    """Logs each cache miss, so that an application can explain the wait."""

    def on_start(self, compile_event: Any) -> None:
        if notice := _notices.get(compile_event.data["dispatcher"]):
            _logger.info(notice)

    def on_end(self, compile_event: Any) -> None:
        """Numba requires this method; the end of a compile needs no notice."""


event.register("numba:compile", _CompileLogger())
