"""The shipped benchmarks: that every contestant does the same work, and that a plugin joins."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder

import onert_backend as ob
from onert_backend.testing.peers import OnNumPy, OnTorch
from onert_backend.testing.workloads import OPERATIONS, OnBackend, forward_pass, step_all
from tests.support import ROOT

WORKLOADS = {
    **{name: lambda on, make=make: make(on, 8 << 10) for name, make in OPERATIONS.items()},
    "apply_all": lambda on: step_all(on, [(3, 5), (70, 70)]),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_all_contestants_get_the_same_result(cpu, name):
    results = []
    for contestant in (OnTorch("cpu"), OnNumPy(), OnBackend(cpu)):
        job = WORKLOADS[name](contestant)
        before = job.result().astype(float)
        for _ in range(3):
            job.run()
        results.append(job.result().astype(float))
        assert (results[-1] != before).all()
    for result in results[1:]:
        np.testing.assert_allclose(result, results[0], rtol=1e-6)


def test_model_is_planned_allocated_and_freed(cpu, monkeypatch):
    arenas = []
    allocate = cpu.allocate
    monkeypatch.setattr(cpu, "allocate", lambda size: arenas.append(allocate(size)) or arenas[-1])
    model = list(forward_pass(40))
    OnBackend(cpu).allocate(model).run()
    weights = sum(ob.OperandInfo(t.shape, "float32").total_size for t in model if t.is_weight)
    assert 3 * weights in [arena.size for arena in arenas]
    assert [arena.closed for arena in arenas] == [True, True]


def test_one_command_times_a_plugin_beside_the_wheels_backends(tmp_path):
    site = tmp_path / "site"
    wheel = next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path)))
    install = ["pip", "install", "--no-deps", "--no-build-isolation", "--target", site]
    selection = "(fill and 4KiB or allocate and 100-) and not PyTorch and not gpu_cl"
    options = ["-k", selection, "--benchmark-max-time=0.01", "--benchmark-json=times.json"]
    for command in (
        [*install, wheel, ROOT / "examples/file_backend"],
        ["pytest", "--pyargs", "onert_backend.testing.benchmarks", *options],
    ):
        done = subprocess.run(
            [sys.executable, "-m", *command],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(site)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    rows = json.loads((tmp_path / "times.json").read_text())["benchmarks"]
    timed = {(row["group"], row["params"]["contestant"]) for row in rows}
    for group in ("fill 4KiB", "plan_and_allocate 100 tensors"):
        assert f"benchmark '{group}'" in done.stdout
        assert {(group, name) for name in ("NumPy", "cpu-numba", "file")} <= timed
    assert "test_tensor[fill-4KiB-file]" in done.stdout
