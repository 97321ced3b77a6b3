"""Running both models in the real interpreter always ends, and leaves no process behind."""

import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import onert_backend as ob
from tests.plugins.tflm.test_firmware import chain
from tests.tflite_builder import ModelBuilder


def counting_to(limit):
    """A loop, and after it a chain that our plan runs in place."""
    builder = ModelBuilder()
    counted = builder.tensor((1,))
    subgraphs = {"condSubgraphIndex": 1, "bodySubgraphIndex": 2}
    builder.op("WHILE", [builder.input((1,))], counted, "WhileOptions", **subgraphs)
    builder.finish(counted, chain(builder, builder.input((4096,)), "NEG", "ABS"))
    builder.begin_subgraph()
    compared = [builder.input((1,)), builder.constant(np.float32([limit]))]
    builder.finish(builder.op("LESS", compared, builder.tensor((1,), "bool")))
    builder.begin_subgraph()
    terms = [builder.input((1,)), builder.constant(np.float32([1]))]
    return builder.finish(builder.op("ADD", terms, builder.tensor((1,)), "AddOptions"))


@pytest.fixture
def endless(write):
    return write(counting_to(np.inf), "endless.tflite")


def is_interpreter(process):
    try:
        return "probe.py" in " ".join(process.cmdline())
    except psutil.NoSuchProcess:  # A zombie counts as that.
        return False


def test_loop_that_ends_is_compared(write, tmp_path):
    assert ob.optimize(write(counting_to(9), "m.tflite"), tmp_path / "s.tflite").change.compared


def test_loop_that_never_ends_is_given_up_on(endless, tmp_path):
    fit = ob.optimize(endless, tmp_path / "s.tflite", time_limit=0)
    assert (fit.ok, fit.change.compared) == (True, False)
    assert "its loop did not end" in " ".join(fit.notes)
    assert not [child for child in psutil.Process().children() if is_interpreter(child)]


def test_interpreter_ends_when_the_command_is_killed(endless, tmp_path):
    command = [sys.executable, "-m", "onert_backend", "optimize", endless, "-o", tmp_path / "s.tfl"]
    with subprocess.Popen(command) as parent:
        while not (children := list(filter(is_interpreter, psutil.Process(parent.pid).children()))):
            assert parent.poll() is None
            time.sleep(0.05)
        while sum(children[0].cpu_times()[:2]) < 1:  # By then it is in the loop.
            time.sleep(0.05)
        parent.send_signal(signal.SIGKILL)
    for _ in range(600):
        if not is_interpreter(children[0]):
            return
        time.sleep(0.05)
    children[0].kill()
    pytest.fail("The interpreter is still running.")
