"""Tiling the reference models: the arena in the real interpreter, and the time of the search."""

import time

import pytest

import onert_backend as ob
from onert_backend_tflm import probe
from tests.plugins.tflm.vision_networks import Network
from tests.plugins.tflm.wheel import run_all

# The most that head plus tail may take on reference64.
TARGETS = {
    "mobilenet_v2_224": 500_240,
    "ssd_slim": 137_264,
    "mcunet_vww": 144_784,
    "mlperf_vww_int8": 69_280,
    "person_detect": 63_472,
    "mlperf_resnet_int8": 42_992,
    "mlperf_vww_f32": 172_880,
    "mlperf_kws_int8": 24_272,
}
WITH_TABLES_IN_FLASH = {
    "mobilenet_v2_224": 290_000,
    "mcunet_vww": 95_000,
    "mlperf_vww_int8": 48_000,
    "person_detect": 39_000,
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


@pytest.fixture
def search(record, tmp_path, monkeypatch, shared):
    """Tile a model for a Cortex-M4, and return the verdict and the CPU time."""
    monkeypatch.setattr(probe, "is_available", lambda: False)  # Running the models is not search.
    output = tmp_path / "tiled.h"
    ob.optimize(shared / "models/mlperf_resnet_int8.tflite", output, tile=True)  # It loads kernels.

    def run(source, **options):
        started = time.process_time()
        fit = ob.optimize(source, output, target="cortex-m4", tile=True, **options)
        seconds = time.process_time() - started
        row = {"model": source.stem, "options": ", ".join(options), "arena": fit.size}
        record("Tiling for cortex-m4", row | {"CPU s": f"{seconds:.1f}"})
        return fit, seconds

    return run


@pytest.mark.parametrize(("name", "limit"), [("mobilenet_v2_224", 500_000), ("ssd_slim", 143_000)])
def test_the_search_for_a_cortex_m4(search, shared, name, limit):
    fit, seconds = search(shared / "models" / f"{name}.tflite")
    assert fit.size <= limit
    assert seconds <= MAX_SECONDS


@pytest.mark.parametrize("name", WITH_TABLES_IN_FLASH)
def test_the_search_with_tables_in_flash(search, shared, name):
    fit, _ = search(shared / "models" / f"{name}.tflite", tables_in_flash=True)
    assert fit.size <= WITH_TABLES_IN_FLASH[name]
    assert fit.change.tiling.extra_time <= 0.15


def test_the_search_on_500_operators_that_are_all_large(search, tmp_path):
    net = Network(0, "int8")
    x = net.start((1, 32, 32, 16))
    for _ in range(125):
        wide = net.window("CONV_2D", x, (1, 1), depth=int(net.rng.integers(40, 64)))
        wide = net.window("DEPTHWISE_CONV_2D", wide, (3, 3))
        x = net.add(x, net.window("CONV_2D", wide, (1, 1), depth=16))
    (tmp_path / "deep.tflite").write_bytes(net.finish(x))
    _, seconds = search(tmp_path / "deep.tflite")
    assert seconds <= MAX_SECONDS
