"""Fetching a weight's bytes when they are asked for, long after the model was read."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from onert_backend.errors import InvalidInputError


class StoredFile:
    """A file that must stay as it is now, since we remember positions in it."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._stamp = _stamp(path.stat())

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open it, unless it has changed."""
        try:
            with self.path.open("rb") as file:
                if _stamp(os.fstat(file.fileno())) != self._stamp:
                    raise InvalidInputError(
                        f"{self.path} has changed since it was loaded. Load it again."
                    )
                yield file
        except OSError as error:
            raise InvalidInputError(f"Cannot read {self.path}: {error.strerror}.") from error

    def read(self, start: int, size: int) -> bytes:
        """Return exactly these bytes."""
        with self.open() as file:
            if start + size > os.fstat(file.fileno()).st_size:
                raise InvalidInputError(f"{self.path} is truncated: its weights end past its end.")
            file.seek(start)
            return file.read(size)


def read_beside(model: StoredFile | None, name: str, start: int, size: int) -> bytes:
    """Return bytes of a file that a model names, which must be in or below the model's folder."""
    if model is None:
        raise InvalidInputError(f'The weights are in "{name}". Load the model from its file.')
    if "\0" in name or Path(name).anchor or ".." in Path(name).parts:
        raise InvalidInputError(
            f"{model.path} keeps weights in {name!r}, which is outside its folder and is not read."
        )
    path = model.path.parent / name
    if not path.is_file():
        raise InvalidInputError(f"{model.path} keeps weights in {path}, which is missing.")
    return StoredFile(path).read(start, size)


def check_apart(target: Path, sources: Iterable[Path]) -> None:
    """Refuse to write to a path that is one of a model's own files, under any name."""
    for source in sources:
        with suppress(OSError):  # A file that is not there cannot be harmed.
            if source.exists() and target.samefile(source):
                raise InvalidInputError(
                    f"{target} is a file of the model that was loaded. Save to another path."
                )


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
