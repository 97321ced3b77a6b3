"""Tiling the reference models: the arena in the real interpreter, and the time of the search."""

import time

import pytest

import onert_backend as ob
from onert_backend_tflm import probe
from tests.plugins.tflm.wheel import run_all

# The most that head plus tail may take on reference64.
TARGETS = {
    "mobilenet_v2_224": 518_896,
    "ssd_slim": 137_264,
    "mcunet_vww": 144_784,
    "mlperf_vww_int8": 69_280,
    "person_detect": 63_472,
    "mlperf_resnet_int8": 42_992,
    "mlperf_vww_f32": 172_880,
    "mlperf_kws_int8": 24_272,
}
MAX_SECONDS = 20


def measured(path):
    return run_all([(path.read_bytes(), 1 << 22)])[0]


@pytest.mark.parametrize("name", TARGETS)
def test_head_and_tail_in_the_real_interpreter(record, shared, tmp_path, name):
    source, output = shared / "models" / f"{name}.tflite", tmp_path / "tiled.tflite"
    change = ob.optimize(source, output, tile=True).change
    before = change.before
    after = measured(output)
    row = {
        "model": name,
        "stock": before.head + before.tail,
        "ours": after.head + after.tail,
        "extra work": f"{change.tiling.extra_work if change.tiling else 0:.1%}",
        "more flash": change.flash_after - change.flash_before,
    }
    record("Tiling on reference64, in bytes", row)
    assert change.compared or not change.tiling
    assert after.head + after.tail <= TARGETS[name]


@pytest.mark.parametrize(("name", "limit"), [("mobilenet_v2_224", 565_000), ("ssd_slim", 143_000)])
def test_the_search_for_a_cortex_m4(record, shared, tmp_path, monkeypatch, name, limit):
    monkeypatch.setattr(probe, "is_available", lambda: False)  # Running the models is not search.
    models, output = shared / "models", tmp_path / "tiled.tflite"
    ob.optimize(models / "mlperf_resnet_int8.tflite", output, tile=True)  # This loads the kernels.
    started = time.process_time()
    fit = ob.optimize(models / f"{name}.tflite", output, target="cortex-m4", tile=True)
    seconds = time.process_time() - started
    record("Tiling for cortex-m4", {"model": name, "arena": fit.size, "CPU s": f"{seconds:.1f}"})
    assert fit.size <= limit
    assert seconds <= MAX_SECONDS
