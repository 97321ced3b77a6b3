"""Reading files with clear errors, and writing them whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from onert_backend._values import format_bytes
from onert_backend.errors import InvalidInputError

StrPath: TypeAlias = str | os.PathLike[str]

MAX_FILE_BYTES = 2**31
_CHUNK_BYTES = 2**18

LFS_POINTER = b"version https://git-lfs"
LFS_ADVICE = 'is a Git LFS pointer, and not the file itself. Fetch that with "git lfs pull".'


def read_bytes(path: StrPath) -> bytes:
    """Read a file or a pipe of at most MAX_FILE_BYTES."""
    return b"".join(read_chunks(path, at_once=True))


def read_chunks(path: StrPath, *, at_once: bool = False) -> Iterator[bytes]:
    """Yield a file or a pipe of at most MAX_FILE_BYTES, in chunks or, for a file, all at once."""
    try:
        with Path(path).open("rb") as file:
            stated = os.fstat(file.fileno()).st_size
            seen = 0
            while max(stated, seen) <= MAX_FILE_BYTES:
                chunk = file.read(max(stated - seen if at_once else 0, _CHUNK_BYTES))
                if not chunk:
                    return
                if not seen and chunk.startswith(LFS_POINTER):
                    raise InvalidInputError(f"{path} {LFS_ADVICE}")
                seen += len(chunk)
                yield chunk
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from error
    raise InvalidInputError(f"{path} is larger than the limit of {format_bytes(MAX_FILE_BYTES)}.")


def check_writable(path: StrPath, source: StrPath | None = None) -> None:
    """Refuse an output that could not be written, or that is the input, before any work."""
    with _writing(path):
        status = _status(path)
        folder = Path(path).parent
        if not folder.is_dir():
            raise InvalidInputError(f"Cannot write {path}: there is no folder {folder}.")
        if status is None:
            return
        # The mode is checked too, since the system lets root write anything.
        if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
            raise InvalidInputError(f"Cannot write {path}: it is read-only.")
    with suppress(OSError):  # An input that cannot be read gets its own message.
        if source is not None and Path(path).samefile(source):
            raise InvalidInputError(f"Writing {path} would destroy the input. Choose another name.")


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if the block succeeds."""
    check_writable(path)
    with _writing(path):
        status = _status(path)
        if status is not None and not stat.S_ISREG(status.st_mode):
            yield Path(path)  # A device or a pipe has no contents to protect.
            return
        target = Path(path).resolve()
        draft = target.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            draft.touch(exist_ok=False)
            # Noted first, since a writer may put a private file of its own in the draft's place.
            mode = (status or draft.stat()).st_mode
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.chmod(mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _status(path: StrPath) -> os.stat_result | None:
    try:
        return Path(path).stat()
    except FileNotFoundError:
        return None


@contextmanager
def _writing(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from error
