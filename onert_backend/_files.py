"""Reading files with clear errors, and writing them whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from onert_backend._values import format_bytes
from onert_backend.errors import InvalidInputError

StrPath: TypeAlias = str | os.PathLike[str]

MAX_FILE_BYTES = 2**31
_CHUNK_BYTES = 2**24


def read_bytes(path: StrPath) -> bytes:
    """Read a file or a pipe of at most MAX_FILE_BYTES."""
    chunks = []
    try:
        with Path(path).open("rb") as file:
            stated, seen = os.fstat(file.fileno()).st_size, 0
            while max(stated, seen) <= MAX_FILE_BYTES:
                chunks.append(file.read(max(stated - seen, _CHUNK_BYTES)))
                if not chunks[-1]:
                    return b"".join(chunks[:-1])
                seen += len(chunks[-1])
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from error
    raise InvalidInputError(f"{path} is larger than the limit of {format_bytes(MAX_FILE_BYTES)}.")


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if the block succeeds."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            yield Path(path)  # A device or a pipe has no contents to protect.
            return
        target = Path(path).resolve()
        draft = target.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            draft.touch(exist_ok=False)
            # Noted first, since a writer may put a private file of its own in the draft's place.
            mode = (target if target.exists() else draft).stat().st_mode
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.chmod(mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from error
