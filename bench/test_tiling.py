"""Tiling the reference models: the arena in the real interpreter, and the time of the search."""

import time

import pytest

import onert_backend as ob
from onert_backend.targets.tflm import probe
from tests.targets.wheel import run_all

# Head plus tail that a prototype reached on reference64, with slices as copies and as views.
PROTOTYPE = {
    "mobilenet_v2_224": (577_344, 520_960),
    "ssd_slim": (147_936, 138_416),
    "mcunet_vww": (160_320, 144_832),
    "mlperf_vww_int8": (76_688, 69_664),
    "person_detect": (68_480, 66_160),
    "mlperf_resnet_int8": (43_632, 42_128),
    "mlperf_vww_f32": (214_864, 172_832),
    "mlperf_kws_int8": (24_272, 24_272),
}
MAX_SECONDS = 20


def measured(path):
    return run_all([(path.read_bytes(), 1 << 22)])[0]


@pytest.mark.parametrize("name", PROTOTYPE)
def test_head_and_tail_in_the_real_interpreter(record, shared, tmp_path, name):
    source, output = shared / "models" / f"{name}.tflite", tmp_path / "tiled.tflite"
    change = ob.optimize(source, output, tile=True).change
    before, after, (copies, views) = change.before, measured(output), PROTOTYPE[name]
    row = {
        "model": name,
        "stock": before.head + before.tail,
        "copies": copies,
        "views": views,
        "ours": after.head + after.tail,
        "extra work": f"{change.tiling.extra_work if change.tiling else 0:.1%}",
        "more flash": change.flash_after - change.flash_before,
    }
    record("Tiling on reference64, in bytes", row)
    assert change.compared or not change.tiling
    assert after.head + after.tail <= 1.03 * min(copies, views)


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
