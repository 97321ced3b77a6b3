"""Running a model in the real interpreter, in a child process, to measure it.

The interpreter prints its figures to standard error, and can crash on a model that it does not
support. So this file is also the child's script, and imports nothing of ours.

The child invokes the model a few times. Once we close the pipe that it watches, it stops after the
invocation that it is in. It never skips the first, so no hurry lets a model go unchecked.
"""

import hashlib
import importlib.util
import os
import re
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

_INVOCATIONS = 4
_FEWER_INVOCATIONS = 2
_GRAIN = 16
_NO_MEASURING = 0  # in place of the first size to try
_TIMEOUT_SECONDS = 300
_POLL_SECONDS = 0.1


class Outputs(NamedTuple):
    """What a model gave on seeded random inputs."""

    digests: tuple[str, ...]  # one for each invocation, and at least one

    def agree_with(self, other: "Outputs") -> bool:
        """Return whether the invocations that both models had time for gave the same bits."""
        return all(
            ours == theirs for ours, theirs in zip(self.digests, other.digests, strict=False)
        )


class Measurement(NamedTuple):
    """What one model did."""

    head: int
    tail: int
    arena: int  # the smallest that works: setting up can take more than the head and the tail
    outputs: Outputs


def is_available() -> bool:
    """Return whether the `tflite-micro` package is installed."""
    return importlib.util.find_spec("tflite_micro") is not None


def measure(
    data: bytes,
    arena_size: int,
    inputs: int,
    outputs: int,
    must_hurry: Callable[[], bool] = lambda: False,
    likely_arena: int | None = None,
) -> Measurement | None:
    """Run a model with so many inputs and outputs. Return None if the interpreter cannot.

    Args:
        likely_arena: Where to look first for the smallest arena. It only saves time.
    """
    first_try = likely_arena or arena_size // 2
    printed, logged = _in_a_child(data, (arena_size, inputs, outputs, first_try), must_hurry)
    sizes = re.findall(rb"Arena allocation (?:head|tail) (\d+) bytes", logged)
    if len(sizes) != 2:
        return None
    head, tail = map(int, sizes)
    arena = int(printed.split()[-1])
    return Measurement(head, tail, max(arena, head + tail), _outputs_in(printed))


def outputs_of(
    data: bytes, arena_size: int, inputs: int, outputs: int, must_hurry: Callable[[], bool]
) -> Outputs | None:
    """Return only a model's outputs, from fewer invocations."""
    printed, _ = _in_a_child(data, (arena_size, inputs, outputs, _NO_MEASURING), must_hurry)
    return _outputs_in(printed) if printed else None


def _outputs_in(printed: bytes) -> Outputs:
    return Outputs(tuple(re.findall(r"^digest (\w+)$", printed.decode(), re.MULTILINE)))


def _in_a_child(
    data: bytes, arguments: tuple[int, int, int, int], must_hurry: Callable[[], bool]
) -> tuple[bytes, bytes]:
    """Return the child's standard output and standard error. Both are empty if it failed."""
    watched, held = os.pipe()
    with os.fdopen(watched), os.fdopen(held, "w") as leave, tempfile.TemporaryFile() as model:
        model.write(data)
        model.seek(0)
        with subprocess.Popen(
            [sys.executable, "-P", __file__, *(f"{number:d}" for number in (*arguments, watched))],
            stdin=model,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[watched],
            start_new_session=True,  # A Ctrl-C that ends our search must not look like a crash.
        ) as child:
            try:
                give_up = time.monotonic() + _TIMEOUT_SECONDS
                while time.monotonic() < give_up:
                    if must_hurry():
                        leave.close()
                    with suppress(subprocess.TimeoutExpired):
                        streams = child.communicate(timeout=_POLL_SECONDS)
                        return streams if child.returncode == 0 else (b"", b"")
                return b"", b""
            finally:
                child.kill()


def _smallest_arena(data: bytes, enough: int, first_try: int) -> int:
    """Bisect, after trying a size and its two neighbours."""
    too_small, first_try = 0, first_try - first_try % _GRAIN
    guesses = [first_try, first_try - _GRAIN, first_try + _GRAIN]
    while enough - too_small > _GRAIN:
        middle = -(-(too_small + enough) // (2 * _GRAIN)) * _GRAIN
        size = next((guess for guess in guesses if too_small < guess < enough), middle)
        too_small, enough = (too_small, size) if _sets_up(data, size) else (size, enough)
    return enough


def _sets_up(data: bytes, arena_size: int) -> bool:
    """Try an arena in a process of its own, since too little room can crash the interpreter."""
    from tflite_micro.python.tflite_micro import runtime

    if (child := os.fork()) == 0:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
            runtime.Interpreter.from_bytes(data, arena_size=arena_size)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def _run(arena_size: int, inputs: int, outputs: int, first_try: int, watched: int) -> None:
    import resource

    from tflite_micro.python.tflite_micro import runtime

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    data, measures = sys.stdin.buffer.read(), first_try != _NO_MEASURING
    interpreter = runtime.Interpreter.from_bytes(data, arena_size=arena_size)
    rng = np.random.default_rng(0)
    for _ in range(_INVOCATIONS if measures else _FEWER_INVOCATIONS):
        for index in range(inputs):
            details = interpreter.get_input_details(index)
            dtype, shape = np.dtype(details["dtype"]), details["shape"]
            # Wide integers are often indices, and small values keep them in range.
            bound = 2 ** (8 * dtype.itemsize) if dtype.kind in "iu" and dtype.itemsize <= 2 else 2
            values = rng.normal(size=shape) if dtype.kind == "f" else rng.integers(0, bound, shape)
            interpreter.set_input(np.asarray(values).astype(dtype), index)
        interpreter.invoke()
        results = b"".join(interpreter.get_output(index).tobytes() for index in range(outputs))
        print("digest", hashlib.sha256(results).hexdigest())
        is_closed, _, _ = select.select([watched], [], [], 0)
        if is_closed:
            break
    if measures:
        interpreter.print_allocations()
        print(_smallest_arena(data, arena_size - arena_size % _GRAIN, first_try))


if __name__ == "__main__":
    _run(*map(int, sys.argv[1:]))
