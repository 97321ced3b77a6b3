"""Verdicts on a target, and the models that `optimize` writes for one."""

import json

import numpy as np
import pytest
from tflite_micro.python.tflite_micro import runtime

import onert_backend as ob
from onert_backend_tflm.arena.offline_plan import read_offline_plan
from onert_backend_tflm.arena.prediction import predict
from onert_backend_tflm.builds import find_build
from tests.plugins.tflm.custom_models import detection
from tests.plugins.tflm.random_models import RandomModel
from tests.tflite_builder import ModelBuilder, dense_model, make, pack, unpack


def outputs(path, *inputs):
    interpreter = runtime.Interpreter.from_bytes(path.read_bytes(), arena_size=1 << 20)
    for number, values in enumerate(inputs):
        interpreter.set_input(values, number)
    interpreter.invoke()
    return interpreter.get_output(0).tobytes()


def with_offsets(data, *offsets):
    """Add another tool's offline plan."""
    model = unpack(data)
    words = np.int32([1, 1, len(offsets), *offsets])
    model.buffers.append(make("Buffer", data=words.view(np.uint8)))
    model.metadata = [
        make("Metadata", name="OfflineMemoryAllocation", buffer=len(model.buffers) - 1)
    ]
    return pack(model)


def pointwise_model():
    builder, options = ModelBuilder(), {"strideH": 1, "strideW": 1}
    source = builder.input((1, 8, 8, 16), "int8", 0.1)
    weights = builder.constant(np.ones((16, 1, 1, 16), np.int8), 0.1)
    bias, output = (
        builder.constant(np.ones(16, np.int32), 0.01),
        builder.tensor((1, 8, 8, 16), "int8", 0.1),
    )
    return builder.finish(
        builder.op("CONV_2D", [source, weights, bias], output, "Conv2DOptions", **options)
    )


def chain(builder, source, *kinds):
    for kind in kinds:
        source = builder.op(kind, [source], builder.tensor(builder.shape(source)))
    return source


def test_verdict_counts_the_whole_arena_that_was_recorded(shared, cli):
    recorded = json.loads((shared / "arenas/recordings.json").read_text())["models/dtln.tflite"]
    for core, name in (("Cortex-M7", "cortex-m4"), ("cortex-m85", "cortex-m55")):
        command = "plan", shared / "models/dtln.tflite", "--target", core, "--json", "--capacity"
        status, out, _ = cli(*command, recorded[name]["arena"])
        assert (status, recorded[name].items() <= json.loads(out).items()) == (0, True)
        assert cli(*command, recorded[name]["arena"] - 1).status == 1


def test_unknown_target_lists_the_known_ones(cli, write):
    status, _, err = cli("plan", write(dense_model(), "m.tflite"), "--target", "z80")
    assert (status, "cortex-m55" in err, "reference64" in err) == (2, True, True)


@pytest.mark.parametrize("capacity", [(), ("--capacity", "1GiB")])
def test_model_that_cannot_run_never_fits(cli, write, tmp_path, capacity):
    builder = ModelBuilder()
    source = builder.input((4,), "uint8", 0.1)
    model = write(
        builder.finish(builder.op("TANH", [source], builder.tensor((4,), "uint8", 0.1))), "m.tflite"
    )
    assert ob.fit(model, target="cortex-m4").fits is False
    for command in (("plan", model), ("optimize", model, "-o", tmp_path / "s.tflite")):
        status, out, _ = cli(*command, "--target", "cortex-m4", *capacity)
        assert (status, "cannot run TANH" in out, "uint8" in out) == (1, True, True)
    assert not (tmp_path / "s.tflite").exists()


def test_unknown_custom_operator_leaves_the_verdict_open_unless_a_reserve_covers_it(cli, write):
    builder = ModelBuilder()
    output = builder.op("CUSTOM", [builder.input((4,))], builder.tensor((4,)))
    builder.model.operatorCodes[0].customCode = "Mine"
    model = write(builder.finish(output), "m.tflite")
    command = "plan", model, "--target", "cortex-m4"
    assert ob.fit(model, target="cortex-m4", capacity="1MiB").fits is None
    assert ob.fit(model, target="cortex-m4", capacity="1MiB", reserve=64).fits is True
    assert [cli(*command, *more).status for more in ((), ("--capacity", "1M"))] == [1, 1]
    assert cli(*command, "--reserve", 64).status == 0


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55", "reference32"])
def test_result_is_never_larger_and_is_what_its_file_needs(write, tmp_path, target):
    small, again = tmp_path / "s.tflite", tmp_path / "t.tflite"
    for seed in range(1, 30, 2):
        model, options = write(RandomModel(seed).data, "m.tflite"), {"overlap": seed % 4 == 1}
        fit = ob.optimize(model, small, target=target, **options)
        assert ob.fit(small, target=target).size == fit.size <= ob.fit(model, target=target).size
        assert ob.optimize(small, again, target=target).size == fit.size
        assert again.read_bytes() == small.read_bytes()


def test_kept_input_shares_no_byte_with_the_targets_scratch(write, tmp_path):
    scratch_seen = 0
    for seed in range(1, 30, 2):
        model = write(RandomModel(seed).data, "m.tflite")
        fit = ob.optimize(model, tmp_path / "s.tflite", target="cortex-m55", keep_inputs=True)
        arena = predict(ob.load_model(tmp_path / "s.tflite"), find_build("cortex-m55"))
        kept = arena.tensors[0]
        for scratch in arena.scratch.values():
            assert not kept.offset - scratch.size < scratch.offset < kept.offset + kept.size
        free = ob.optimize(model, tmp_path / "s.tflite", target="cortex-m55")
        assert fit.change.inputs_cost == fit.size - free.size
        scratch_seen += len(arena.scratch)
    assert scratch_seen > 10


def test_overlap_for_the_reference_kernels_is_unsafe_on_a_core_and_warned_of(cli, write, tmp_path):
    model, small = write(pointwise_model(), "m.tflite"), tmp_path / "s.tflite"
    ob.optimize(model, small, target="reference32", overlap=True)
    assert cli("check", small).status == 0
    assert cli("check", small, "--target", "cortex-m4").status == 1
    assert ob.fit(small, target="cortex-m4", capacity="1MiB").fits is False

    replanned = ob.optimize(small, tmp_path / "t.tflite", target="cortex-m4")
    assert "planned for the reference kernels" in " ".join(replanned.notes)
    assert "cortex-m4" in cli("check", tmp_path / "t.tflite").out


@pytest.mark.parametrize(
    ("offsets", "status"),
    [
        ((0, -1, 32, 32), 0),  # the relu in place
        ((0, -1, 32, 0), 0),
        ((4, -1, 36, -1), 0),
        ((0, -1, 16, 48), 1),  # the dense layer over its input
        ((0, -1, 32, 36), 1),  # the relu ahead of what it reads
        ((0, -1, 32), 2),
    ],
)
def test_check_judges_another_tools_plan(cli, write, offsets, status):
    assert cli("check", write(with_offsets(dense_model(), *offsets), "m.tflite")).status == status


def test_unsafe_or_damaged_plan_is_replaced(cli, write, tmp_path):
    for offsets in ((0, -1, 0, 0), (0,)):
        model = write(with_offsets(dense_model(), *offsets), "m.tflite")
        assert "replaced" in ob.optimize(model, tmp_path / "s.tflite", target="cortex-m4").notes[0]
        assert cli("check", tmp_path / "s.tflite").status == 0


def test_portable_plan_keeps_a_sigmoid_off_its_input(write, tmp_path):
    builder = ModelBuilder()
    model = write(builder.finish(chain(builder, builder.input((64,)), "LOGISTIC")), "m.tflite")
    heads = [
        ob.optimize(model, tmp_path / "s.tflite", target=t).firmware.head
        for t in (None, "reference32")
    ]
    assert heads == [512, 256]


def branching_model():
    builder = ModelBuilder()
    inputs = [builder.input((1,), "bool"), chain(builder, builder.input((64,)), "NEG")]
    builder.graph.inputs.sort()
    chosen = builder.op(
        "IF", inputs, builder.tensor((64,)), "IfOptions", thenSubgraphIndex=1, elseSubgraphIndex=2
    )
    builder.finish(builder.op("ADD", [chosen, inputs[1]], builder.tensor((64,)), "AddOptions"))
    for kinds in (("SIN", "ABS"), ("COS", "NEG", "EXP")):
        builder.begin_subgraph()
        data = builder.finish(chain(builder, builder.input((64,)), *kinds))
    return data


def looping_model():
    builder = ModelBuilder()
    carried = [builder.input((1,)), chain(builder, builder.input((64,)), "NEG")]
    results = [builder.tensor((1,)), builder.tensor((64,))]
    builder.op("WHILE", carried, results, "WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    builder.finish(builder.op("ADD", [results[1], carried[1]], builder.tensor((64,)), "AddOptions"))
    builder.begin_subgraph()
    count, _ = builder.input((1,)), builder.input((64,))
    limit = builder.constant(np.float32([3]))
    builder.finish(builder.op("LESS", [count, limit], builder.tensor((1,), "bool")))
    builder.begin_subgraph()
    count, values = builder.input((1,)), builder.input((64,))
    count = builder.op(
        "ADD", [count, builder.constant(np.float32([1]))], builder.tensor((1,)), "AddOptions"
    )
    return builder.finish(count, chain(builder, values, "SIN", "EXP", "COS"))


@pytest.mark.parametrize(
    ("build", "firsts"),
    [(branching_model, np.array([[True], [False]])), (looping_model, np.float32([[0], [5]]))],
)
def test_model_with_control_flow_is_planned_to_the_same_bits(cli, write, tmp_path, build, firsts):
    model, small = write(build(), "m.tflite"), tmp_path / "s.tflite"
    fit = ob.optimize(model, small, target="reference64", keep_inputs=True)
    assert fit.change.changed
    assert read_offline_plan(ob.load_model(small))[-1] >= 0
    assert [cli("check", path).status for path in (model, small)] == [0, 0]
    for first in firsts:
        inputs = first, np.linspace(-1, 1, 64, dtype=np.float32)
        assert outputs(small, *inputs) == outputs(model, *inputs)


def test_user_is_told_when_the_head_shrinks_and_the_arena_does_not(cli, write, tmp_path):
    builder = ModelBuilder()
    model = write(builder.finish(chain(builder, builder.input((64,)), *["RELU"] * 30)), "m.tflite")
    command = "optimize", model, "-o", tmp_path / "s.tflite", "--target", "reference64"
    facts = json.loads(cli(*command, "--json").out)
    assert (facts["head_before"], facts["head_after"], facts["operators"]) == (512, 256, ["RELU"])
    assert facts["arena"] == facts["arena_before"]
    assert f"{facts['arena']:,} bytes" in cli(*command).out.partition("before and after")[0]


def test_dequantized_weights_take_room_in_the_head_and_a_generic_plan_says_so(write):
    builder = ModelBuilder()
    stored = builder.constant(np.ones((100, 8), np.int8), 0.1)
    weights = builder.op("DEQUANTIZE", [stored], builder.tensor((100, 8)))
    inputs = [builder.input((1, 8)), weights, -1]
    dense = builder.op("FULLY_CONNECTED", inputs, builder.tensor((1, 100)), "FullyConnectedOptions")
    model = write(builder.finish(dense), "m.tflite")
    assert ob.fit(model, target="reference64").firmware.head == 3200 + 32 + 400
    assert (ob.fit(model).size, "3,200 bytes" in ob.fit(model).notes[0]) == (32 + 400, True)


def test_miss_on_a_target_is_advised_of_optimize(write):
    model = write(pointwise_model(), "m.tflite")
    size = ob.fit(model, target="cortex-m55").size
    advice = ob.fit(model, target="cortex-m55", capacity=size - 1).advice
    assert ("optimize --overlap", True) in [(each.option, each.fits) for each in advice]


def test_operator_with_only_the_newer_code_field_is_optimized_to_the_same_bits(write, tmp_path):
    builder = ModelBuilder()
    weights = builder.constant(np.arange(64, dtype=np.float32).reshape(8, 8))
    inputs = [chain(builder, builder.input((1, 8)), "NEG"), weights, -1]
    dense = builder.op("FULLY_CONNECTED", inputs, builder.tensor((1, 8)), "FullyConnectedOptions")
    builder.model.operatorCodes[-1].deprecatedBuiltinCode = 0  # which is ADD's
    model, small = write(builder.finish(dense), "m.tflite"), tmp_path / "s.tflite"
    ob.optimize(model, small, target="reference64", keep_inputs=True)
    values = np.float32([range(8)])
    assert outputs(small, values) == outputs(model, values)


def test_shape_that_the_runtime_recomputes_is_optimized_to_the_same_bits(write, tmp_path):
    builder = ModelBuilder()
    inputs = [builder.input((4, 16)), builder.constant(np.int32([3, 2, 1, 0, 1, 2]))]
    gathered = builder.op("GATHER", inputs, builder.tensor((1, 16)), "GatherOptions")
    model = write(
        builder.finish(builder.op("NEG", [gathered], builder.tensor((6, 16)))), "m.tflite"
    )
    ob.optimize(model, tmp_path / "s.tflite", target="reference64")
    values = np.arange(64, dtype=np.float32).reshape(4, 16)
    assert outputs(tmp_path / "s.tflite", values) == (-values[[3, 2, 1, 0, 1, 2]]).tobytes()


def test_detection_outputs_with_no_shape_are_written_with_the_right_ones(write, tmp_path):
    model, small = write(detection(kept=5, shapes=[()] * 4), "m.tflite"), tmp_path / "s.tflite"
    assert "true shapes" in ob.fit(model, target="cortex-m4").obstacle
    assert ob.optimize(model, small).change.compared
    main = unpack(small.read_bytes()).subgraphs[0]
    assert list(main.tensors[main.outputs[0]].shape) == [1, 5, 4]


@pytest.mark.parametrize(
    ("build", "first"), [(branching_model, np.array([True])), (looping_model, np.float32([0]))]
)
def test_control_flow_in_the_older_code_field_is_reported_and_mended(write, tmp_path, build, first):
    model, out = unpack(build()), tmp_path / "out.tflite"
    for code in model.operatorCodes:
        code.builtinCode = 0
    old, sound = write(pack(model), "old.tflite"), write(build(), "sound.tflite")
    inputs = first, np.linspace(-1, 1, 64, dtype=np.float32)

    assert "only in the older field" in ob.fit(old, target="reference64").obstacle
    fit = ob.optimize(old, out, target="reference64")
    assert (fit.change.changed, fit.obstacle) == (True, None)
    newer = {code.builtinCode for code in unpack(out.read_bytes()).operatorCodes}
    assert newer & {118, 119}  # IF and WHILE
    assert outputs(out, *inputs) == outputs(sound, *inputs)
