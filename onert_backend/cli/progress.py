"""Showing long work on a terminal, and letting Ctrl-C end it with nothing lost."""

import os
import signal
import sys
import time
from contextlib import ExitStack
from typing import Any, Self

from onert_backend._values import format_bytes
from onert_backend.cli.output import complain
from onert_backend.finetuning.epochs import TrainingProgress
from onert_backend.planning.budget import Progress

_SHOW_AFTER_SECONDS = 0.3


class _Watcher:
    """A `progress` callback. Once it catches Ctrl-C, the first one only asks the work to stop."""

    def __init__(self) -> None:
        self._interrupted = False
        self._first_call: float | None = None
        self._bar: Any = None
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def _catch_ctrl_c(self) -> None:
        self._exits.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, self._stop))

    def _stop(self, *_: object) -> None:
        self._interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def _show(self, share: float, text: str) -> None:
        now = time.monotonic()
        self._first_call = self._first_call or now
        if not sys.stderr.isatty() or now - self._first_call <= _SHOW_AFTER_SECONDS:
            return
        if self._bar is None:
            from rich import console
            from rich import progress as bars

            columns = bars.BarColumn(bar_width=16), bars.TextColumn("{task.description}")
            bar = bars.Progress(*columns, console=console.Console(stderr=True), transient=True)
            self._bar = self._exits.enter_context(bar)
            bar.add_task("", total=1)
        self._bar.update(self._bar.task_ids[0], completed=share, description=text)


class SearchWatcher(_Watcher):
    """Shows a search. While it is entered, Ctrl-C keeps the best plan so far."""

    def __enter__(self) -> Self:
        self._catch_ctrl_c()
        return self

    def __exit__(self, *exception: object) -> None:
        super().__exit__()
        if self._interrupted and exception[0] is None:
            complain("Interrupted: this is the best plan found so far.")

    def __call__(self, progress: Progress) -> bool:
        excess = f", {progress.size / progress.floor - 1:.2%} over" if progress.floor else ""
        self._show(progress.used, f"{format_bytes(progress.size)}{excess}. Ctrl-C keeps it.")
        return self._interrupted

    def _stop(self, *_: object) -> None:
        super()._stop()
        if self._first_call is None:
            # The handler may have interrupted a write to sys.stderr, which cannot be entered twice.
            os.write(2, b"Stopping as soon as there is a plan. Ctrl-C again aborts.\n")


class TrainingWatcher(_Watcher):
    """Shows training, and prints a line for each epoch. Ctrl-C stops it between two updates."""

    def __init__(self, epochs: int) -> None:
        super().__init__()
        self._epochs = epochs
        self._has_begun = False

    def __call__(self, progress: TrainingProgress) -> bool:
        if progress.loss is None:
            self._show(progress.done / progress.total, f"Reading {progress.total:,} images")
            return False
        if not self._has_begun:  # Until now there was nothing to lose.
            self._has_begun = True
            self._catch_ctrl_c()
        text = f"Epoch {progress.epoch} of {self._epochs}: loss {progress.loss:.4g}"
        self._show(progress.done / progress.total, text)
        if progress.done == progress.total:
            complain(
                text if progress.accuracy is None else f"{text}, {progress.accuracy:.1%} right"
            )
        return self._interrupted
