"""Calling a function in a child process, so that Numba's memory never counts against ours."""

import importlib
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from onert_backend.errors import OnertBackendError, PlanError


def call_in_child(target: str, *arguments: Any) -> Any:
    """Call the function named "module:name". An error of ours in it is raised here.

    Raises:
        PlanError: If the child stops for any other cause.
    """
    with tempfile.TemporaryDirectory() as folder:
        message = Path(folder, "call.pickle")
        message.write_bytes(pickle.dumps((target, arguments)))
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, message],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            raise PlanError(
                f"The planner stopped with status {done.returncode}. {done.stderr[-500:]}"
            )
        answer = pickle.loads(message.read_bytes())
    if isinstance(answer, OnertBackendError):
        raise answer
    return answer


def _answer(message: Path) -> None:
    target, arguments = pickle.loads(message.read_bytes())
    module, name = target.split(":")
    try:
        answer = getattr(importlib.import_module(module), name)(*arguments)
    except OnertBackendError as error:
        answer = error
    message.write_bytes(pickle.dumps(answer))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
