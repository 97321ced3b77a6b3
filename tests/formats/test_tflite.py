import sys

import numpy as np
import pytest

import onert_backend as ob
from onert_backend.formats.tflite import schema_of
from tests.tflite_builder import ModelBuilder, dense_model, pack, unpack

STOCK_HEADS = {
    "audio_preprocessor_int8": 3040,
    "dtln": 1424,
    "keyword_svdf": 672,
    "mcunet_vww": 161_472,
    "micro_speech": 5968,
    "mlperf_ad_int8": 768,
    "mlperf_kws_int8": 16_000,
    "mlperf_resnet_f32": 196_608,
    "mlperf_resnet_int8": 49_152,
    "mlperf_sww_int8": 6656,
    "mlperf_vww_f32": 294_912,
    "mlperf_vww_int8": 73_728,
    "mnist_lstm_int8": 1536,
    "okay_nabu_v1": 21_216,
    "okay_nabu_v2": 4096,
    "person_detect": 55_296,
}


@pytest.mark.parametrize("name", STOCK_HEADS)
def test_plan_is_no_larger_than_the_stock_head(shared, name):
    plan = ob.plan_model(ob.load_model(shared / f"models/{name}.tflite"))
    assert plan.size <= STOCK_HEADS[name]
    assert bool(plan.state_size) == any(word in name for word in ("dtln", "svdf", "lstm", "nabu"))


def test_circle_operator_and_npu_scratch_are_read(shared):
    circle = ob.plan_model(ob.load_model(shared / "models/small_cnn.circle"))
    assert "RMS_NORM" in [step.label for step in circle.steps]
    assert ob.plan_model(ob.load_model(shared / "models/person_detect_vela.tflite")).size > 74_464


def test_missing_circle_extra_says_what_to_install(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "circle_schema", None)
    schema_of.cache_clear()
    with pytest.raises(ob.BackendUnavailableError, match=r"pip install '.\[circle\]'"):
        ob.load_model(write(b"\0\0\0\0CIR0", "m.circle"))


def test_stored_shape_stands_in_for_an_unknown_dimension_and_the_notes_say_so(write):
    plan = ob.plan_model(ob.load_model(write(dense_model(shapeSignature=[-1, 8]), "m.tflite")))
    assert (plan.size, plan.constant_size) == (48, 128)
    assert '"t0" has an unknown dimension' in plan.notes[0]


def test_weights_after_the_flatbuffer_are_constants(write):
    model = unpack(dense_model())
    model.buffers[1].data, model.buffers[1].offset, model.buffers[1].size = None, 4096, 128
    plan = ob.plan_model(ob.load_model(write(pack(model).ljust(4096 + 128, b"\0"), "m.tflite")))
    assert (plan.size, plan.constant_size) == (48, 128)
    with pytest.raises(ob.InvalidInputError, match="truncated"):
        ob.load_model(write(pack(model).ljust(4096 + 127, b"\0"), "m.tflite"))


@pytest.mark.parametrize(
    ("data_type", "size"),
    [
        ("int2", 2),
        ("int4", 3),
        ("uint4", 3),
        ("float8_e4m3fn", 5),
        ("float8_e5m2", 5),
        ("uint16", 10),
        ("complex64", 40),
    ],
)
def test_size_follows_the_data_type(write, data_type, size):
    builder = ModelBuilder()
    data = builder.finish(builder.input((5,), data_type))
    assert ob.load_model(write(data, "m.tflite")).operands[0].size == size


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.onnx", dense_model(), "Rename it to end in .tflite"),
        ("m.circle", dense_model(), "Rename it to end in .tflite"),
        ("m.csv", dense_model(), "whose name ends in .tflite"),
        ("m.tflite", b"id,lower,upper,size\n", "not a tflite model"),
        ("m.tflite", b"", "empty"),
        ("m.tflite", dense_model()[:200], "truncated"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_wrong_file_exits_with_2_and_its_cause(cli, write, name, content, cause):
    status, _, err = cli("plan", write(content, name))
    assert (status, cause in err) == (2, True)


def test_mutated_file_is_planned_or_refused_clearly(write):
    rng, refused, sound = np.random.default_rng(0), 0, dense_model()
    for _ in range(1500):
        data = np.frombuffer(sound, np.uint8)[: rng.integers(8, 8 * len(sound))].copy()
        for at in rng.integers(0, len(data), rng.integers(1, 4)):
            data[at] = rng.choice([0, 1, 127, 255, rng.integers(256)])
        try:
            graph = ob.load_model(write(data.tobytes(), "m.tflite"))
            ob.plan_model(graph, in_place=True, reorder=True)
            ob.plan_model(graph, optimizer=ob.Adam(), batch=2)
        except ob.InvalidInputError:
            refused += 1
    assert 300 < refused < 1400
