"""Compiling the allocator shim on first use, and caching it."""

import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from onert_backend._files import replacing
from onert_backend.errors import BackendUnavailableError, InvalidInputError

_SOURCE = Path(__file__).with_name("shim.cpp")


def load_shim() -> ctypes.CDLL:
    """Return the shim, built for the installed torch."""
    try:
        import torch
    except ImportError:
        raise BackendUnavailableError(
            "This needs PyTorch. Install onert-backend with the torch extra: pip install '.[torch]'"
        ) from None
    if sys.platform != "linux":
        raise BackendUnavailableError("Planning PyTorch's memory works on Linux only.")
    root = Path(torch.__file__).parent
    flags = [
        *("-std=c++20", "-O2", "-shared", "-fPIC", "-pthread"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-I{root / 'include'}", f"-L{root / 'lib'}", f"-Wl,-rpath,{root / 'lib'}", "-lc10"),
    ]
    sources = [path.read_bytes() for path in sorted(_SOURCE.parent.glob("*.[ch]pp"))]
    key = hashlib.sha256(repr((torch.__version__, flags, sources)).encode())
    name = f"shim-{key.hexdigest()[:16]}.so"
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - it never raises.
    cached = Path(home, "onert-backend", name)
    try:
        if not cached.exists():
            cached.parent.mkdir(parents=True, exist_ok=True)
            _compile(cached, flags, torch.__version__)
    except (OSError, InvalidInputError):  # There is nowhere to keep it.
        with tempfile.TemporaryDirectory() as folder:
            _compile(Path(folder, name), flags, torch.__version__)
            return _load(Path(folder, name))
    return _load(cached)


def _compile(target: Path, flags: list[str], torch_version: str) -> None:
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if not shutil.which(compiler[0]):
        raise BackendUnavailableError(
            f'The allocator needs a C++ compiler, and there is no "{compiler[0]}". Install one, as '
            "with `apt-get install g++`, or set CXX."
        )
    with replacing(target) as draft:  # Several ranks may build at once.
        command = [*compiler, str(_SOURCE), "-o", str(draft), *flags]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise BackendUnavailableError(
                f"The allocator does not compile against torch {torch_version}. It is known to "
                "work with torch 2.9 and 2.13, and g++ 12. The compiler said:\n"
                f"{done.stderr[-2000:]}"
            )


def _load(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise BackendUnavailableError(
            f"The allocator does not load: {error}. Delete {path}, and it will be built again."
        ) from None
