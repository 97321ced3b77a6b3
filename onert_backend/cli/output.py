"""Printing. Results go to standard output, and all else to standard error."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from onert_backend.errors import InvalidInputError
from onert_backend.fitting.verdict import Fact


def printable(text: str) -> str:
    """Escape control characters, so that a name from a file cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str = "") -> None:
    """Print one line of a result."""
    try:
        print(printable(text), flush=True)
    except OSError as error:
        sys.stdout = None  # Or Python would try to write the rest as it exits, and fail again.
        if isinstance(error, BrokenPipeError):
            return  # The reader has all that it wants, as `head` has. The verdict stands.
        raise InvalidInputError(f"Cannot write the standard output: {error.strerror}.") from None


def say_facts(facts: Iterable[Fact]) -> None:
    """Print labelled lines of a result."""
    for fact in facts:
        say(f"  {fact.label:<13}{fact.text}")


def complain(text: str) -> None:
    """Print an error or a notice."""
    print(printable(text), file=sys.stderr, flush=True)


class _Notices(logging.Handler):
    """Shows each distinct message once."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._shown:
            self._shown.add(message)
            complain(f"Warning: {message}" if record.levelno >= logging.WARNING else message)


@contextmanager
def showing_notices() -> Iterator[None]:
    """Show the library's warnings, and its notice that it is compiling."""
    logger = logging.getLogger("onert_backend")
    handler = _Notices()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
