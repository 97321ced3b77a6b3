"""`reference64` against the real interpreter."""

from functools import cache

import numpy as np
import pytest

from onert_backend_tflm.arena import prediction
from onert_backend_tflm.arena.offline_plan import OFFLINE_PLAN, with_offline_plan
from onert_backend_tflm.builds import find_build
from onert_backend_tflm.kernels import custom, reference
from tests.plugins.tflm import wheel
from tests.plugins.tflm.custom_models import shipped_models
from tests.plugins.tflm.networks import RECIPES, graph_of, one_operator, random_network
from tests.tflite_builder import make, pack, unpack

WHEEL = find_build("reference64")
ROOMY = 2**20
TOLERANCE = 256


def predict(model):
    return prediction.predict(graph_of(model), WHEEL)


@cache
def runnable(data_type):
    return [name for name in RECIPES if not predict(one_operator(name, data_type)).refusals]


def assert_predicted(models):
    """Each runs in the predicted arena, with that head and tail, and not in much less."""
    arenas = [predict(model) for model in models]
    assert [arena.refusals + arena.unknown for arena in arenas] == [()] * len(models)
    jobs = [(model, arena.size) for model, arena in zip(models, arenas, strict=True)]
    runs = wheel.run_all(jobs + [(model, size - TOLERANCE - 16) for model, size in jobs])
    assert runs[: len(jobs)] == [(arena.head, arena.tail) for arena in arenas]
    assert runs[len(jobs) :] == [None] * len(jobs)


def with_plan(model, offsets):
    entry = with_offline_plan(graph_of(model), offsets).metadata[OFFLINE_PLAN]
    unpacked = unpack(model)
    unpacked.metadata = [make("Metadata", name=OFFLINE_PLAN, buffer=len(unpacked.buffers))]
    unpacked.buffers.append(make("Buffer", data=list(entry)))
    return pack(unpacked)


def test_every_kernel_has_a_model_here():
    assert set(RECIPES) == set(reference.KERNELS)
    shipped = {graph_of(model).subgraphs[0].operations[0].type for model in shipped_models()}
    assert shipped == set(custom.KERNELS)


@pytest.mark.parametrize(
    "data_type", ["float32", "int8", "int16", "int32", "int64", "uint8", "bool"]
)
def test_each_operator_is_refused_or_has_the_real_head_and_tail(data_type):
    # These two read any tensor as booleans, and report no error.
    names = [n for n in RECIPES if data_type == "bool" or n not in ("LOGICAL_AND", "LOGICAL_OR")]
    models = [one_operator(name, data_type, seed) for seed, name in enumerate(names)]
    predicted = [None if a.refusals else (a.head, a.tail) for a in map(predict, models)]
    real = wheel.run_all([(model, ROOMY) for model in models])
    assert dict(zip(names, predicted, strict=True)) == dict(zip(names, real, strict=True))


@pytest.mark.parametrize("data_type", ["float32", "int8", "int16"])
def test_random_networks_need_the_predicted_arena(data_type):
    assert_predicted([random_network(seed, data_type, runnable(data_type)) for seed in range(30)])


def test_wide_layers_need_room_for_their_zero_points_while_they_are_prepared():
    layers = ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"]
    assert_predicted([one_operator(name, "int8", seed) for name in layers for seed in range(12)])


def test_shipped_custom_operators_need_the_predicted_arena():
    assert_predicted(shipped_models())


def test_the_runtime_fills_the_gaps_of_a_partial_plan_as_predicted():
    models = []
    for seed in range(30):
        model, rng = random_network(seed, "int8", runnable("int8")), np.random.default_rng(seed)
        graph, top = graph_of(model), 0
        offsets = [None] * len(graph.operands)
        for index, placement in predict(model).tensors.items():
            if rng.random() < 0.3:
                offsets[index] = top + 16 * int(rng.integers(0, 20))
                top = offsets[index] + placement.size
        models.append(with_plan(model, offsets))
    assert_predicted(models)


def test_a_plan_moves_a_variable_tensor_into_the_head():
    model = one_operator("SVDF", "float32")
    offsets = [4096 if operand.is_variable else None for operand in graph_of(model).operands]
    planned = with_plan(model, offsets)
    assert predict(model).state > predict(planned).state == 0
    assert_predicted([planned])
