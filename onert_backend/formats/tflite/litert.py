"""Asking LiteRT for a model's shapes. One child process answers questions that come in a row."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from onert_backend.ir.operand import Shape


class Edits(NamedTuple):
    """Changes to the main subgraph. With any, LiteRT also needs no external weights.

    Attributes:
        shapes: By tensor.
        left_out: The positions of operators whose outputs become inputs.
    """

    shapes: Mapping[int, Shape]
    left_out: Collection[int]


class Inference(NamedTuple):
    """What LiteRT made of a model.

    Attributes:
        shapes: By tensor, for each subgraph. There are none if it did not load the model.
        error: What stopped it. The shapes that it had not reached are then the file's.
    """

    shapes: list[dict[int, list[int]]]
    error: str | None


def infer_shapes(model: Path | bytes, edits: Edits | None) -> Inference:
    """Have LiteRT set a model up."""
    question = os.fspath(model) if isinstance(model, Path) else model, edits and edits._asdict()
    child = _children.setdefault(os.getpid(), _Child())
    with child.lock:
        # One that has served before may have left, or have been harmed by another model.
        answer = child.ask(question) if child.process else None
        return answer or child.ask(question) or Inference([], "it crashed")


class _Child:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def ask(self, question: object) -> Inference | None:
        self.process = self.process or subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("litert_child.py")],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # A Ctrl-C that ends our search must not look like a crash.
        )
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        answer = None
        try:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                self.process.stdin.write(b"?")
                pickle.dump(question, self.process.stdin)
                self.process.stdin.flush()
                answer = Inference(*pickle.load(self.process.stdout))
        finally:
            if answer is None:
                self.stop()
        return answer

    def stop(self) -> None:
        if self.process is not None:
            with suppress(OSError), self.process:
                self.process.kill()
        self.process = None


_children: dict[int, _Child] = {}  # by the id of the parent, which a fork changes


@atexit.register
def _stop_child() -> None:
    if child := _children.get(os.getpid()):
        child.stop()
