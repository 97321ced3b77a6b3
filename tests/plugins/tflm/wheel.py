"""Running many models in the real interpreter. Each run is forked, since a failure can crash it."""

import contextlib
import os
import pickle
import re
import resource
import signal
import subprocess
import sys
import tempfile
from typing import NamedTuple

import numpy as np


class Run(NamedTuple):
    head: int
    tail: int


def run_all(jobs):
    """Set up and invoke each (model, arena size). Return a Run for each, or None if it failed."""
    command = [sys.executable, "-P", __file__]
    done = subprocess.run(command, input=pickle.dumps(jobs), capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode()
    return [Run(*sizes) if sizes else None for sizes in pickle.loads(done.stdout)]


def _invoke(runtime, model, arena_size):
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena_size)
    with contextlib.suppress(ValueError, IndexError):  # The bindings know fewer types.
        for index in range(runtime.convert_bytearray_to_object(model).subgraphs[0].inputs.size):
            details = interpreter.get_input_details(index)
            interpreter.set_input(np.ones(details["shape"], details["dtype"]), index)
    interpreter.invoke()
    interpreter.print_allocations()


def _forked(runtime, model, arena_size):
    with tempfile.TemporaryFile() as log:
        if (child := os.fork()) == 0:
            try:
                signal.alarm(60)
                os.dup2(log.fileno(), sys.stdout.fileno())
                os.dup2(log.fileno(), sys.stderr.fileno())
                _invoke(runtime, model, arena_size)
                os._exit(0)
            finally:
                os._exit(1)
        if os.waitpid(child, 0)[1]:
            return None
        log.seek(0)
        return tuple(map(int, re.findall(rb"Arena allocation (?:head|tail) (\d+)", log.read())))


if __name__ == "__main__":
    from tflite_micro.python.tflite_micro import runtime

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    runs = [_forked(runtime, *job) for job in pickle.load(sys.stdin.buffer)]
    sys.stdout.buffer.write(pickle.dumps(runs))
