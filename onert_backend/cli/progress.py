"""Showing a search on a terminal, and letting Ctrl-C end it with the best plan so far."""

import os
import signal
import sys
import time
from contextlib import ExitStack
from typing import Any, Self

from onert_backend._values import format_bytes
from onert_backend.cli.output import complain
from onert_backend.planning.budget import Progress

_SHOW_AFTER_SECONDS = 0.3


class SearchWatcher:
    """A `progress` callback. While it is entered, the first Ctrl-C only stops the search."""

    def __init__(self) -> None:
        self._interrupted = False
        self._first_call: float | None = None
        self._bar: Any = None
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        self._exits.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, self._stop))
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()
        if self._interrupted and exception[0] is None:
            complain("Interrupted: this is the best plan found so far.")

    def __call__(self, progress: Progress) -> bool:
        now = time.monotonic()
        self._first_call = self._first_call or now
        if sys.stderr.isatty() and now - self._first_call > _SHOW_AFTER_SECONDS:
            self._show(progress)
        return self._interrupted

    def _stop(self, *_: object) -> None:
        self._interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._first_call is None:
            # The handler may have interrupted a write to sys.stderr, which cannot be entered twice.
            os.write(2, b"Stopping as soon as there is a plan. Ctrl-C again aborts.\n")

    def _show(self, progress: Progress) -> None:
        if self._bar is None:
            from rich import console
            from rich import progress as bars

            columns = bars.BarColumn(bar_width=16), bars.TextColumn("{task.description}")
            bar = bars.Progress(*columns, console=console.Console(stderr=True), transient=True)
            self._bar = self._exits.enter_context(bar)
            bar.add_task("", total=1)
        excess = f", {progress.size / progress.floor - 1:.2%} over" if progress.floor else ""
        text = f"{format_bytes(progress.size)}{excess}. Ctrl-C keeps it."
        self._bar.update(self._bar.task_ids[0], completed=progress.used, description=text)
