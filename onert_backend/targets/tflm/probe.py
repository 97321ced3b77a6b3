"""Running a model in the real interpreter, in a child process, to measure it.

The interpreter prints its figures to standard error, and can crash on a model that it does not
support. So this file is also the child's script, and imports nothing of ours.
"""

import hashlib
import importlib.util
import os
import re
import subprocess
import sys
from typing import NamedTuple

import numpy as np

_INVOCATIONS = 4
_FEWER_INVOCATIONS = 2
_GRAIN = 16
_TIMEOUT_SECONDS = 300


class Measurement(NamedTuple):
    """What one model did."""

    head: int
    tail: int
    arena: int  # the smallest that works: setting up can take more than the head and the tail
    digest: str  # of its outputs, on seeded random inputs


def is_available() -> bool:
    """Return whether the `tflite-micro` package is installed."""
    return importlib.util.find_spec("tflite_micro") is not None


def measure(data: bytes, arena_size: int, inputs: int, outputs: int) -> Measurement | None:
    """Run a model with so many inputs and outputs. Return None if the interpreter cannot."""
    done = _in_a_child(data, arena_size, inputs, outputs, measures=True)
    sizes = re.findall(rb"Arena allocation (?:head|tail) (\d+) bytes", done.stderr if done else b"")
    if done is None or len(sizes) != 2:
        return None
    *_, arena, digest = done.stdout.decode().split()
    head, tail = map(int, sizes)
    return Measurement(head, tail, max(int(arena), head + tail), digest)


def digest_of(data: bytes, arena_size: int, inputs: int, outputs: int) -> str | None:
    """Return only the digest of a model's outputs, from fewer invocations."""
    done = _in_a_child(data, arena_size, inputs, outputs, measures=False)
    return done.stdout.decode().split()[-1] if done else None


def _in_a_child(
    data: bytes, arena_size: int, inputs: int, outputs: int, *, measures: bool
) -> subprocess.CompletedProcess[bytes] | None:
    arguments = map(str, (arena_size, inputs, outputs, int(measures)))
    try:
        return subprocess.run(
            [sys.executable, "-P", __file__, *arguments],
            input=data,
            capture_output=True,
            check=True,
            timeout=_TIMEOUT_SECONDS,
            start_new_session=True,  # A Ctrl-C that ends our search must not look like a crash.
        )
    except subprocess.SubprocessError:
        return None


def _smallest_arena(data: bytes, enough: int) -> int:
    """Bisect. Each try is in a process of its own, since too little room can crash it."""
    from tflite_micro.python.tflite_micro import runtime

    too_small = 0
    while enough - too_small > _GRAIN:
        size = -(-(too_small + enough) // (2 * _GRAIN)) * _GRAIN
        if (child := os.fork()) == 0:
            try:
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
                runtime.Interpreter.from_bytes(data, arena_size=size)
                os._exit(0)
            finally:
                os._exit(1)
        too_small, enough = (size, enough) if os.waitpid(child, 0)[1] else (too_small, size)
    return enough


def _run(arena_size: int, inputs: int, outputs: int, measures: int) -> None:
    import resource

    from tflite_micro.python.tflite_micro import runtime

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    data = sys.stdin.buffer.read()
    interpreter = runtime.Interpreter.from_bytes(data, arena_size=arena_size)
    rng, digest = np.random.default_rng(0), hashlib.sha256()
    for _ in range(_INVOCATIONS if measures else _FEWER_INVOCATIONS):
        for index in range(inputs):
            details = interpreter.get_input_details(index)
            dtype, shape = np.dtype(details["dtype"]), details["shape"]
            # Wide integers are often indices, and small values keep them in range.
            bound = 2 ** (8 * dtype.itemsize) if dtype.kind in "iu" and dtype.itemsize <= 2 else 2
            values = rng.normal(size=shape) if dtype.kind == "f" else rng.integers(0, bound, shape)
            interpreter.set_input(np.asarray(values).astype(dtype), index)
        interpreter.invoke()
        for index in range(outputs):
            digest.update(interpreter.get_output(index).tobytes())
    if measures:
        interpreter.print_allocations()
        print(_smallest_arena(data, arena_size - arena_size % _GRAIN))
    print(digest.hexdigest())


if __name__ == "__main__":
    _run(*map(int, sys.argv[1:]))
