from dataclasses import replace

import numpy as np
import pytest

import onert_backend as ob
from onert_backend.ir.graph import Storage
from onert_backend_tflm.arena import prediction
from onert_backend_tflm.arena.offline_plan import OFFLINE_PLAN, read_offline_plan, with_offline_plan
from onert_backend_tflm.builds import BUILDS, find_build
from onert_backend_tflm.firmware.resolver import registrations
from onert_backend_tflm.kernels.needs import needs_of
from tests.plugins.tflm.custom_models import custom_model, detection, shipped_models
from tests.plugins.tflm.networks import RECIPES, Network, graph_of, one_operator, random_network
from tests.tflite_builder import dense_model

M4 = find_build("cortex-m4")


def predict(model, target=M4):
    return prediction.predict(graph_of(model), target)


def with_operation(graph, **changes):
    main, *others = graph.subgraphs
    operations = (*main.operations[:-1], replace(main.operations[-1], **changes))
    return replace(graph, subgraphs=(replace(main, operations=operations), *others))


def test_a_refusal_names_the_operator_and_the_reason():
    (refusal,) = predict(one_operator("CONV_2D", "uint8")).refusals
    assert str(refusal) == (
        'TFLite Micro cannot run CONV_2D (operator 0): "t0" is uint8, and must be float32, int8 '
        "or int16."
    )


def test_a_hybrid_operator_is_refused():
    net = Network()
    inputs = [net.fed((1, 8)), net.constant(np.ones((4, 8), np.int8), 0.5)]
    (refusal,) = predict(net.finish(*net.add("FULLY_CONNECTED", inputs, (1, 4)))).refusals
    assert "hybrid" in refusal.reason


@pytest.mark.parametrize("name", ["DENSIFY", "GELU"])
def test_a_builtin_operator_with_no_kernel_is_refused(name):
    graph = with_operation(graph_of(dense_model()), type=name)
    assert name in str(*prediction.predict(graph, M4).refusals)
    assert (name, None, False) in registrations(graph)


@pytest.mark.parametrize("storage", [Storage.APPENDED, Storage.EXTERNAL])
def test_weights_outside_the_flatbuffer_are_refused(storage):
    graph = graph_of(dense_model())
    values, weights, *others = graph.operands
    graph = replace(graph, operands=(values, replace(weights, storage=storage), *others))
    assert "outside the flatbuffer" in str(*prediction.predict(graph, M4).refusals)


@pytest.mark.parametrize("name", ["MyFilter", "RELU", "VAR_HANDLE"])
def test_an_unknown_custom_operator_is_named_and_not_refused(name):
    arena = predict(custom_model(name, [((4,),)], [((4,),)]))
    assert (arena.unknown, arena.refusals, arena.head) == ((name,), (), 32)


def test_detection_outputs_with_no_shape_get_their_room_and_a_warning():
    shapeless, shaped = predict(detection(shapes=[()] * 4)), predict(detection())
    assert shapeless.size == shaped.size
    assert "results would be wrong" in shapeless.refusals[0].reason
    assert shaped.refusals == ()


def test_a_malformed_operator_is_refused_or_sized_and_never_raises():
    models = [one_operator(name, "int8") for name in RECIPES] + shipped_models()
    for graph in map(graph_of, models):
        inputs = graph.subgraphs[0].operations[-1].inputs
        scalars = tuple(replace(operand, shape=()) for operand in graph.operands)
        damaged = [
            with_operation(graph, inputs=()),
            with_operation(graph, inputs=inputs[::-1]),
            with_operation(graph, outputs=()),
            with_operation(graph, options={}, custom_options=b"\xff"),
            replace(graph, operands=scalars),
        ]
        for each in damaged:
            assert all(prediction.predict(each, target).size > 0 for target in BUILDS[1:])


def test_a_subgraph_that_runs_itself_is_bad_input():
    with pytest.raises(ob.InvalidInputError, match="runs itself"):
        prediction.predict(with_operation(graph_of(dense_model()), bodies=(0,)), M4)


def test_nested_branches_are_not_unrolled():
    net, depth = Network(), 100
    for level in range(1, depth + 1):
        options = {"thenSubgraphIndex": level, "elseSubgraphIndex": level}
        net.op("IF", [net.constant(np.ones(1, bool)), net.fed((4,))], [], "IfOptions", **options)
        net.begin_subgraph()
    net.fed((4,))
    assert predict(net.finish()).head == 16 * (depth + 1)


@pytest.mark.parametrize("target", BUILDS, ids=lambda target: target.name)
def test_buffers_that_are_live_together_share_no_byte(target):
    for seed in range(10):
        arena = predict(random_network(seed, "int8", ["CONV_2D", "MEAN", "IF", "WHILE"]), target)
        placed = [*arena.tensors.values(), *arena.scratch.values()]
        for k, a in enumerate(placed):
            for b in placed[:k]:
                is_together = a.live.first <= b.live.last and b.live.first <= a.live.last
                is_apart = a.offset + a.size <= b.offset or b.offset + b.size <= a.offset
                assert is_apart or not is_together


def test_an_operations_share_of_the_tail_is_what_one_more_adds():
    def chain(length):
        net = Network(0, "int8")
        x, weights, bias = net.fed((1, 4, 4, 8)), net.weights((8, 3, 3, 8), 0), net.bias(8)
        for _ in range(length):
            (x,) = net.add(
                "CONV_2D", [x, weights, bias], (1, 4, 4, 8), "Conv2DOptions", strideH=1, strideW=1
            )
        return graph_of(net.finish(x))

    short, long = chain(1), chain(5)
    share = needs_of(short, short.subgraphs[0].operations[0], M4).tail + M4.records.tensor
    assert prediction.predict(long, M4).tail - prediction.predict(short, M4).tail == 4 * share


def test_a_plan_is_written_as_the_runtime_reads_it():
    graph = with_offline_plan(graph_of(dense_model()), [64, None, 0, -1])
    words = np.frombuffer(graph.metadata["OfflineMemoryAllocation"], "<i4")
    assert words.tolist() == [1, 1, 4, 64, -1, 0, -1]
    assert read_offline_plan(graph) == (64, -1, 0, -1)
    assert prediction.predict(graph, M4).head == 64 + 32
    assert read_offline_plan(with_offline_plan(graph, None)) is None


@pytest.mark.parametrize(
    "words", [[], [1, 1, 4, 0], [1, 1, 3, 0, 0, 0, 0], [1, 1, 4, 0, 0, -16, 0]]
)
def test_a_damaged_plan_is_bad_input(words):
    metadata = {OFFLINE_PLAN: np.array(words, "<i4").tobytes()}
    with pytest.raises(ob.InvalidInputError, match="offline plan"):
        prediction.predict(replace(graph_of(dense_model()), metadata=metadata), M4)


def test_state_in_a_later_subgraph_is_lost_if_the_plan_places_its_namesake_in_the_first():
    net = Network()
    net.graph.outputs = [net.fed((4,))]
    net.begin_subgraph()
    net.values((4,), isVariable=True)
    graph = graph_of(net.finish())
    assert prediction.predict(graph, M4, [None, None]).refusals == ()
    assert "no memory" in str(*prediction.predict(graph, M4, [0, None]).refusals)


def test_the_resolver_is_told_each_operator_of_each_subgraph_once():
    methods = [each.method for each in registrations(graph_of(one_operator("IF", "int8")))]
    assert methods == ["AddAddN", "AddIf", "AddReshape"]


@pytest.mark.parametrize(
    ("name", "custom", "method"),
    [
        ("CONV_2D", False, "AddConv2D"),
        ("BATCH_MATMUL", False, "AddBatchMatMul"),
        ("GATHER_ND", False, "AddGatherNd"),
        ("TFLite_Detection_PostProcess", True, "AddDetectionPostprocess"),
        ("SignalPCAN", True, "AddPCAN"),
        ("ethos-u", True, "AddEthosU"),
        ("MyFilter", True, None),
    ],
)
def test_each_operator_has_the_resolvers_method(name, custom, method):
    graph = with_operation(graph_of(dense_model()), type=name, custom=custom)
    assert (name, method, custom) in registrations(graph)


def test_scratch_in_a_subgraph_that_nothing_calls_is_refused():
    net = Network()
    net.graph.outputs = [net.fed((4,))]
    net.begin_subgraph()
    model = net.finish(*net.add("ADD_N", [net.fed((4,))] * 2, (4,)))
    assert "ADD_N (operator 0 of subgraph 1)" in str(*predict(model).refusals)
