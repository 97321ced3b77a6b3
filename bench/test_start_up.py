"""The command's start-up, beside a script that calls one cached Numba kernel."""

import os
import subprocess
import sys
import time

import pytest

import onert_backend as ob
from examples.make_trace import training_step

ONE_KERNEL = """
import numba, numpy
@numba.njit(cache=True)
def total(values):
    return values.sum()
total(numpy.arange(10))
"""


@pytest.mark.parametrize("trace", ["example", "G_1", "efficientnet_train"])
def test_start_up(record, request, tmp_path, trace):
    def seconds(*arguments):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, *arguments], env=environment, check=True, capture_output=True
        )
        return time.perf_counter() - started

    path = tmp_path / "trace.csv"
    if trace == "example":
        ob.write_trace(training_step(), path)
    else:
        path = next(request.getfixturevalue("shared").glob(f"traces/*/{trace}.csv"))
    (tmp_path / "one_kernel.py").write_text(ONE_KERNEL)
    command = ("-m", "onert_backend", "plan", path)

    first = seconds(*command)
    pairs = [(seconds(tmp_path / "one_kernel.py"), seconds(*command)) for _ in range(6)]
    script, warm = map(min, zip(*pairs, strict=True))
    row = {
        "trace": trace,
        "script, s": f"{script:.2f}",
        "warm, times that": f"{warm / script:.2f}",
        "first run, times that": f"{first / script:.1f}",
    }
    record("Start-up", row)
    assert warm <= 2 * script
    assert first <= 25 * script
