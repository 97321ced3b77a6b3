"""Running a model in the real interpreter, on seeded random inputs.

The interpreter can crash on a model that it does not support, and a loop may never end. So it runs
in a child process. This file is also the child's script, and imports nothing of ours.
"""

import hashlib
import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

import numpy as np

_INVOCATIONS = 2  # The second finds the state that the first has left.
_POLL_SECONDS = 0.1


def is_available() -> bool:
    """Return whether the `tflite-micro` package is installed. It exists only for Linux."""
    return importlib.util.find_spec("tflite_micro") is not None


def digest_of_outputs(
    model: bytes, arena_size: int, inputs: int, outputs: int, gives_up: Callable[[], bool]
) -> bytes | None:
    """Run a model with so many inputs and outputs. Return None if it failed or was given up on."""
    watched, held = os.pipe()
    arguments = (f"{number:d}" for number in (arena_size, inputs, outputs, watched))
    with (
        os.fdopen(watched),
        os.fdopen(held, "w"),
        subprocess.Popen(
            [sys.executable, "-P", __file__, *arguments],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[watched],
            start_new_session=True,  # A Ctrl-C that ends our search must not look like a crash.
        ) as child,
    ):
        assert child.stdin is not None
        assert child.stdout is not None
        try:
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(model)
            while child.poll() is None and not gives_up():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_POLL_SECONDS)
        finally:
            child.kill()
        return child.stdout.read() if child.wait() == 0 else None


def _die_with_the_parent(watched: int) -> None:
    """Have the system end this process once the pipe's other end closes, even in a busy loop."""
    import fcntl
    import select

    fcntl.fcntl(watched, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(watched, fcntl.F_SETFL, os.O_ASYNC)
    is_closed_already, _, _ = select.select([watched], [], [], 0)
    if is_closed_already:
        sys.exit(1)


def _run(arena_size: int, inputs: int, outputs: int, watched: int) -> None:
    import resource

    from tflite_micro.python.tflite_micro import runtime

    _die_with_the_parent(watched)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    interpreter = runtime.Interpreter.from_bytes(sys.stdin.buffer.read(), arena_size=arena_size)
    rng = np.random.default_rng(0)
    digest = hashlib.sha256()
    for _ in range(_INVOCATIONS):
        for index in range(inputs):
            details = interpreter.get_input_details(index)
            dtype = np.dtype(details["dtype"])
            shape = details["shape"]
            # Wide integers are often indices, and small values keep them in range.
            bound = 2 ** (8 * dtype.itemsize) if dtype.kind in "iu" and dtype.itemsize <= 2 else 2
            values = rng.normal(size=shape) if dtype.kind == "f" else rng.integers(0, bound, shape)
            interpreter.set_input(np.asarray(values).astype(dtype), index)
        interpreter.invoke()
        for index in range(outputs):
            digest.update(interpreter.get_output(index).tobytes())
    print(digest.hexdigest())


if __name__ == "__main__":
    _run(*map(int, sys.argv[1:]))
