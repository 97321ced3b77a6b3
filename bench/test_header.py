"""The memory to write and to check the header of a large model, beside that for a tiny one."""

import numpy as np

import onert_backend as ob
from bench.support import child, resident
from tests.tflite_builder import ModelBuilder

LAYERS = 10
TARGET = "cortex-m4"


def dense_layers(width):
    builder = ModelBuilder()
    rng = np.random.default_rng(0)
    x = builder.input((1, width), "int8", 0.1)
    for _ in range(LAYERS):
        weights = builder.constant(rng.integers(-127, 128, (width, width), np.int8), 0.01)
        output = builder.tensor((1, width), "int8", 0.1)
        x = builder.op("FULLY_CONNECTED", [x, weights, -1], output, "FullyConnectedOptions")
    return builder.finish(x)


def peak_to_write(model):
    # Keeping the inputs gives the model a plan, so that it is rewritten.
    fit = ob.optimize(model, model.with_suffix(".h"), target=TARGET, keep_inputs=True)
    assert fit.change.changed
    return resident()


def peak_to_check(model):
    assert ob.fit(model.with_suffix(".h"), target=TARGET).ok
    return resident()


def test_header_takes_at_most_four_times_its_model(record, tmp_path):
    tiny = tmp_path / "tiny.tflite"
    large = tmp_path / "large.tflite"
    tiny.write_bytes(dense_layers(8))
    size = large.write_bytes(dense_layers(3162))

    def peak(job, model):
        with child() as process:
            return process.submit(job, model).result()

    ratios = {
        name: (peak(job, large) - peak(job, tiny)) / size
        for name, job in (("to write", peak_to_write), ("to check", peak_to_check))
    }
    row = {f"{name}, times that": f"{ratio:.1f}" for name, ratio in ratios.items()}
    record("A header's memory", {"model": size, **row})
    assert max(ratios.values()) <= 4
