"""`train` beside eager PyTorch: the time of a step, and the whole process's peak memory."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import onert_backend as ob
from tests.operators import networks
from tests.support import ROOT

ALL = len(os.sched_getaffinity(0))
BATCHES = {"mlperf_resnet_f32": 32, "mlperf_vww_f32": 256} | dict.fromkeys(networks.STYLED, 16)
STEPS = 5
ROUNDS = 2
MIB = 1 << 20


def run(contestant, cores=ALL, **options):
    command = [sys.executable, "-m", "bench.training_runs", contestant, str(cores)]
    done = subprocess.run(
        [*command, json.dumps(options, default=str)],
        cwd=ROOT,
        env=os.environ | {"OMP_NUM_THREADS": str(cores)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(**json.loads(done.stdout))


@pytest.fixture
def model(name, tmp_path, request):
    if name not in networks.STYLED:
        return request.getfixturevalue("shared") / "models" / f"{name}.tflite"
    network, path = networks.built(name, 224), tmp_path / "model.onnx"
    torch.save(network.state_dict(), f"{path}.pt")
    return networks.export(network, torch.randn(1, 3, 224, 224), path)


@pytest.fixture
def data(model, tmp_path):
    """Write so many samples. They are bytes, so that they add little to PyTorch's memory."""
    graph = ob.load_model(model, batch=1)
    shape = graph.operands[graph.subgraphs[0].inputs[0]].shape[1:]

    def write(count):
        inputs = np.random.default_rng(0).integers(2, size=(count, *shape), dtype=np.uint8)
        np.savez(tmp_path / f"{count}.npz", inputs=inputs, labels=np.arange(count) % 2)
        return tmp_path / f"{count}.npz"

    run("ours", model=model, data=write(2))  # This compiles the kernels.
    return write


@pytest.mark.parametrize("name", BATCHES)
def test_step_takes_at_most_one_and_a_half_times_pytorchs(name, model, data, record):
    batch = BATCHES[name]
    job = {"model": model, "data": data(STEPS * batch), "batch": batch}
    row, ratios = {"model": name, "batch": batch}, []
    for cores in (1, ALL):
        rounds = [
            (run("ours", cores, **job), run("pytorch", cores, name=name, **job))
            for _ in range(ROUNDS)
        ]
        ours, theirs = (min(each.step for each in runs) for runs in zip(*rounds, strict=True))
        row[f"ms on {cores}"] = f"{1e3 * ours:,.0f} / {1e3 * theirs:,.0f}"
        ratios.append(ours / theirs)
    ours, theirs = rounds[0]
    lean = run("ours", capacity=ours.size // 2, **job)
    row["size, MB"] = ours.size // 10**6
    row["peak MB"] = f"{ours.peak // 10**6:,} / {theirs.peak // 10**6:,}"
    row["in half the size: ms, peak MB"] = f"{1e3 * lean.step:,.0f}, {lean.peak // 10**6:,}"
    record("Training a model file: ours / PyTorch's", row)
    assert max(ratios) <= 1.5


@pytest.mark.parametrize("name", ["mlperf_vww_f32", "mobilenet_v2"])
def test_process_grows_only_as_the_plan_does(name, model, data, record):
    batch = 2 * BATCHES[name]
    smallest = run("ours", model=model, data=data(batch), batch=1)
    largest = run("ours", model=model, data=data(batch), batch=batch)
    tenfold = run("ours", model=model, data=data(10 * batch), batch=batch)
    unplanned = (largest.peak - smallest.peak) - (largest.size - smallest.size)
    row = {"model": name, "batch": batch, "growth of the plan": largest.size - smallest.size}
    row |= {
        "of the process, beyond that": unplanned,
        "with 10 times the data": tenfold.peak - largest.peak,
    }
    record("Growth in bytes from a batch of 1", row)
    assert unplanned <= 16 * MIB
    assert tenfold.peak - largest.peak <= 2 * MIB
