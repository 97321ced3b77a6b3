"""Everything here is judged by the real TFLite Micro interpreter."""

import json
import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from tflite_micro.python.tflite_micro import runtime

import onert_backend as ob
from onert_backend_tflm import probe
from onert_backend_tflm.planning import offsets, shrinking
from onert_backend_tflm.planning.offsets import runtime_of
from tests.formats.test_tflite import STOCK_HEADS
from tests.plugins.tflm import vision_networks
from tests.plugins.tflm.random_models import RandomModel
from tests.plugins.tflm.wheel import run_all
from tests.tflite_builder import ModelBuilder, dense_model, make, pack, unpack

# The most that the head may take with the safe levers, and with overlap. The default is stock.
TARGETS = {
    "mlperf_vww_int8": (55_296, 36_896),
    "mlperf_kws_int8": (16_000, 10_048),
    "mlperf_resnet_int8": (49_152, 33_312),
    "mlperf_sww_int8": (6656, 4016),
    "person_detect": (55_296, 36_896),
    "micro_speech": (5968, 4176),
    "mcunet_vww": (161_472, 96_000),
    "okay_nabu_v1": (14_208, 14_208),
    "okay_nabu_v2": (2944, 2944),
}


class Result(NamedTuple):
    changed: bool
    head_before: int
    head_after: int
    notes: tuple


@pytest.fixture
def run(capfd):
    """Return the head that the interpreter reports, and all its outputs on seeded inputs."""

    def invoke(data, invocations=3):
        main, rng, outputs = unpack(data).subgraphs[0], np.random.default_rng(1), []
        interpreter = runtime.Interpreter.from_bytes(data, arena_size=8 << 20)
        for _ in range(invocations):
            for k in range(len(main.inputs)):
                details = interpreter.get_input_details(k)
                spread = 1 if details["dtype"] is np.float32 else 200
                values = rng.normal(size=details["shape"]) * spread * rng.random()
                interpreter.set_input(
                    values.astype(int if spread > 1 else float).astype(details["dtype"]), k
                )
            interpreter.invoke()
            outputs += [interpreter.get_output(k).tobytes() for k in range(len(main.outputs))]
        capfd.readouterr()
        interpreter.print_allocations()
        return int(re.search(r"head (\d+) bytes", capfd.readouterr().err)[1]), outputs

    return invoke


@pytest.fixture
def optimized(write, monkeypatch):
    """Optimize bytes as a user without tflite-micro would, so that nothing checks the result."""
    monkeypatch.setattr(probe, "is_available", lambda: False)

    def optimize(data, **options):
        source = write(data, "model.tflite")
        small = write(data, "small.tflite")
        target = "reference64" if options.get("overlap") else None
        fit = ob.optimize(source, small, target=target, **options)
        result = Result(fit.change.changed, fit.change.before.head, fit.firmware.head, fit.notes)
        return result, small.read_bytes()

    return optimize


@pytest.mark.parametrize("name", STOCK_HEADS)
def test_real_model_gives_the_same_bits_in_a_head_that_meets_its_target(
    shared, run, optimized, name
):
    data = (shared / f"models/{name}.tflite").read_bytes()
    stock, expected = run(data, 20)
    for overlap, target in enumerate(TARGETS.get(name, (stock, stock))):
        result, small = optimized(data, overlap=bool(overlap))
        assert run(small, 20) == (result.head_after, expected)
        assert (result.head_before, result.changed) == (stock, small != data)
        assert result.head_after <= target
        assert optimized(small, overlap=bool(overlap))[1] == small
        assert result.changed or "The model is unchanged" in result.notes[0]


@pytest.mark.parametrize("overlap", [False, True])
def test_random_graph_gives_the_same_bits_and_never_grows(run, optimized, overlap):
    changed = 0
    for seed in range(150):
        data = RandomModel(seed).data
        (stock, expected), (result, small) = run(data), optimized(data, overlap=overlap)
        after, outputs = run(small)
        assert outputs == expected, seed
        assert after <= result.head_after <= result.head_before == stock, seed
        assert optimized(small, overlap=overlap)[1] == small, seed
        changed += result.changed
    assert changed > (120 if overlap else 40)


def test_distance_that_is_too_short_is_caught_by_the_same_test(run, optimized, monkeypatch):
    distance = offsets.lead_of
    monkeypatch.setattr(offsets, "lead_of", lambda *call: (d := distance(*call)) and d // 2)
    models = [RandomModel(seed).data for seed in range(20)]
    assert sum(run(data)[1] != run(optimized(data, overlap=True)[1])[1] for data in models) >= 10


def test_wrong_plan_is_not_written_where_the_interpreter_is_installed(write, monkeypatch):
    def with_overlap(plan, graph, options, deadline):
        return plan(graph, replace(options, overlap=True), deadline)

    monkeypatch.setattr(shrinking, "runtime_of", lambda target, **_: runtime_of(target))
    monkeypatch.setattr(
        shrinking, "with_best_offsets", partial(with_overlap, shrinking.with_best_offsets)
    )
    monkeypatch.setattr(offsets, "lead_of", lambda _, op, __: 0 if "CONV" in op.type else None)
    source, older = write(RandomModel(0).data, "model.tflite"), write("older", "small.tflite")
    with pytest.raises(ob.PlanError, match="not written"):
        ob.optimize(source, older)
    assert older.read_text() == "older"


def test_plan_with_overlap_is_replaced_when_overlap_is_not_asked_for(run, optimized):
    data = RandomModel(0).data
    result, safe = optimized(optimized(data, overlap=True)[1])
    assert run(safe)[0] == optimized(data)[0].head_after
    assert "replaced" in result.notes[0]
    assert [entry.name for entry in unpack(safe).metadata] == [b"OfflineMemoryAllocation"]


def test_kept_input_survives_tensors_and_scratch(optimized):
    for seed in range(1, 40, 2):
        model = RandomModel(seed)
        small = optimized(model.data, keep_inputs=True, overlap=True)[1]
        interpreter = runtime.Interpreter.from_bytes(small, arena_size=8 << 20)
        interpreter.set_input(model.rng.integers(-128, 128, model.shape(0), np.int8), 0)
        outputs = []
        for _ in range(2):  # The second invocation finds the input only if it was kept.
            interpreter.invoke()
            outputs.append(
                [interpreter.get_output(k).tobytes() for k in range(len(model.graph.outputs))]
            )
        assert outputs[0] == outputs[1], seed


def scratch_model(kind):
    builder = ModelBuilder()
    source = builder.input((1, 6, 5, 4), "int8", 0.1)
    output, axes = builder.tensor((1, 1, 1, 4), "int8", 0.1), builder.constant(np.int32([1, 2]))
    arguments = [source, axes], output, "ReducerOptions"
    if kind == "ADD_N":
        builder.graph.tensors[output].shape = [1, 6, 5, 4]
        arguments = [source] * 5, output, "AddNOptions"
    elif kind == "MIRROR_PAD":
        builder.graph.tensors[output].shape = [1, 8, 5, 4]
        pads = builder.constant(np.int32([[0, 0], [1, 1], [0, 0], [0, 0]]))
        arguments = [source, pads], output, "MirrorPadOptions"
    elif kind == "TRANSPOSE_CONV":
        builder.graph.tensors[output].shape = [1, 6, 5, 3]
        shape, weights = np.int32([1, 6, 5, 3]), np.ones((3, 1, 1, 4), np.int8)
        inputs = [builder.constant(shape), builder.constant(weights, 0.1), source]
        return builder.finish(
            builder.op(kind, inputs, output, "TransposeConvOptions", strideH=1, strideW=1)
        )
    builder.tensor((9,))  # Unused, and given room all the same.
    return builder.finish(builder.op(kind, *arguments))


@pytest.mark.parametrize(
    "kind", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "ADD_N", "MIRROR_PAD", "TRANSPOSE_CONV"]
)
def test_scratch_is_what_the_kernel_asks_for(run, optimized, kind):
    assert optimized(scratch_model(kind))[0].head_before == run(scratch_model(kind))[0]


def test_all_else_in_the_file_survives(optimized):
    model = unpack(RandomModel(0).data)
    model.description = "mine"
    model.buffers += [make("Buffer", data=[1, 2, 3]), make("Buffer", offset=1 << 16, size=4)]
    model.metadata = [make("Metadata", name="other", buffer=len(model.buffers) - 2)]
    model.signatureDefs = [
        make("SignatureDef", signatureKey="serve", inputs=[make("TensorMap", name="x")], outputs=[])
    ]
    data = pack(model).ljust(1 << 16, b"\0") + b"tail!"
    small = optimized(data, overlap=True, reorder=False)[1]

    after = unpack(small)
    del after.buffers[-2:], after.metadata[-2:]  # the plan, and its record
    assert small.endswith(b"!")
    model.buffers[-1] = make("Buffer", data=list(b"tail"))
    assert pack(after) == pack(model)


def test_mutated_file_is_optimized_or_refused_clearly(optimized):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(200):
        data = np.frombuffer(RandomModel(6).data, np.uint8).copy()
        data[rng.integers(0, len(data), 3)] = rng.choice([0, 1, 255], 3)
        try:
            optimized(data.tobytes(), overlap=True)
        except ob.InvalidInputError:
            refused += 1
    assert 0 < refused < 200


@pytest.mark.parametrize(
    ("last", "options", "words"),
    [
        ("RELU", [], "any kernels\n"),
        ("LOGISTIC", [], "any kernels but Cadence's"),
        ("RELU", ["--overlap"], "the reference kernels only"),
        ("RELU", ["--keep-inputs"], "the reference kernels only"),
    ],
)
def test_only_a_plan_that_needs_its_kernels_says_so(cli, write, tmp_path, last, options, words):
    net = vision_networks.Network(0, "float32")
    x = net.window("CONV_2D", net.start((1, 16, 16, 4)), (3, 3), depth=8)
    path = write(net.finish(net.op(last, [x], net.image(net.shape(x)))), "model.tflite")
    told = cli("optimize", path, "-o", tmp_path / "o.tflite", "--target", "reference32", *options)
    assert f"Safe with    {words}" in told.out


def test_plain_plan_keeps_the_plan_by_vela(shared):
    fit = ob.fit(shared / "models/person_detect_vela.tflite", in_place=True, capacity="80KB")
    assert (fit.size, fit.fits) == (74_464, True)


def test_vela_model_is_refused_and_the_older_output_stays(shared, cli, write):
    older = write("older", "small.tflite")
    status, _, err = cli("optimize", shared / "models/person_detect_vela.tflite", "-o", older)
    assert (status, "Vela" in err, older.read_text()) == (2, True, "older")


def test_with_no_target_the_arena_is_the_python_packages_and_the_output_says_so(
    cli, write, tmp_path
):
    small = tmp_path / "s.tflite"
    command = "optimize", write(RandomModel(6).data, "m.tflite"), "-o", small
    whole = json.loads(cli(*command, "--json").out)["arena"]
    status, out, _ = cli(*command, "--capacity", whole, "--html", tmp_path / "r.html")
    assert status == 0
    assert all(fact in out for fact in ("for reference64", "A device needs other", "same bits"))
    assert cli(*command, "--capacity", whole - 1).status == 1
    fitting, too_small = run_all([(small.read_bytes(), size) for size in (whole, whole - 32)])
    assert (fitting is None, too_small is None) == (False, True)


@pytest.mark.parametrize("option", ["--overlap", "--keep-inputs"])
def test_options_that_depend_on_the_kernels_need_a_target(cli, write, tmp_path, option):
    small = tmp_path / "s.tflite"
    status, _, err = cli("optimize", write(dense_model(), "m.tflite"), "-o", small, option)
    assert (status, "Give --target" in err, small.exists()) == (2, True, False)


def test_arena_that_is_said_to_fit_is_one_that_the_interpreter_can_set_up(shared, tmp_path):
    needs = ob.optimize(shared / "models/okay_nabu_v2.tflite", tmp_path / "s.tflite").firmware
    assert needs.arena > needs.head + needs.tail
    runtime.Interpreter.from_file(tmp_path / "s.tflite", arena_size=needs.arena).invoke()
