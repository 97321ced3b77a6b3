"""Each rewrite against the real interpreter, on a stage's whole output."""

import itertools

import numpy as np
import pytest

from onert_backend.ir.compaction import compacted
from onert_backend.program.pipeline import ModelOptions
from onert_backend_tflm.arena.offline_plan import with_offline_plan
from onert_backend_tflm.arena.prediction import predict
from onert_backend_tflm.builds import find_build
from onert_backend_tflm.planning.offsets import proven_plan, runtime_of
from onert_backend_tflm.planning.shrinking import shrunk
from onert_backend_tflm.request import MicroRequest
from onert_backend_tflm.tiling.channels import Groups
from onert_backend_tflm.tiling.folding import folded
from onert_backend_tflm.tiling.layers import layers_of, total_work
from onert_backend_tflm.tiling.stages import Stage, is_closed, readers_of, tiled
from onert_backend_tflm.tiling.striding import savings_of, with_strided_slices
from onert_backend_tflm.tiling.strips import KeptRows, Strips
from onert_backend_tflm.tiling.upright import stood_upright, turnable_windows
from tests.plugins.tflm.vision_networks import (
    VALID,
    Network,
    bottlenecks,
    branching_network,
    giving_out,
    outputs_of,
    random_network,
    random_stage,
    read,
    sequence_network,
    with_a_shifted_slice,
    written,
)

WHEEL = find_build("reference64")


def on_the_wheel(options):
    return MicroRequest(options=options, build=WHEEL, is_portable=False)


def types_of(graph):
    return [operation.type for operation in graph.subgraphs[0].operations]


def block(graph, cut, start=2, stop=6):
    return Stage(tuple(layers_of(graph)[start:stop]), cut)


@pytest.mark.parametrize(
    ("network", "seed"),
    [*((random_network, k) for k in range(48)), *((branching_network, k) for k in range(18))],
)
def test_a_random_stage_gives_the_same_bits_at_its_planned_addresses(network, seed):
    data = network(seed)
    stage = random_stage(read(data), seed)
    graph = giving_out(read(data), stage.layers[-1].output)
    options = ModelOptions(in_place=True, overlap=seed % 3 == 0, keep_inputs=seed % 5 == 0)
    small = shrunk(compacted(tiled(graph, [stage])), on_the_wheel(options))
    if seed % 4 < 2:
        small = with_strided_slices(small, savings_of(small, WHEEL, runtime_of(WHEEL)))
    arena = predict(small, WHEEL)
    proven_plan(small, arena, runtime_of(WHEEL), keep_inputs=options.keep_inputs)
    assert outputs_of(written(data, small), arena.size) == outputs_of(written(data, graph))
    assert not any(placed.offset % 16 for placed in arena.tensors.values())


@pytest.mark.parametrize("seed", range(3))
def test_int16_and_pads_and_joins_of_channels_are_layers(seed):
    assert all(layers_of(read(branching_network(seed))))


def test_a_join_of_rows_and_int16_with_a_zero_point_are_no_layers():
    net = Network(0, "int16")
    x = net.start((1, 8, 8, 2))
    shifted = net.quantize(net.window("MAX_POOL_2D", x, (2, 2)), [0.05], zero_point=3)
    assert layers_of(read(net.finish(shifted, net.join(x, x, 1), net.join(x, x, -3)))) == [None] * 3


@pytest.mark.parametrize("seed", range(24))
def test_a_sequence_that_is_stood_upright_and_cut_gives_the_same_bits(seed):
    data = sequence_network(seed)
    upright = compacted(stood_upright(read(data)))
    assert turnable_windows(read(data)) > turnable_windows(upright) == 0
    assert outputs_of(written(data, upright)) == outputs_of(data)
    cut_up = tiled(upright, [random_stage(upright, seed)])
    assert outputs_of(written(data, cut_up)) == outputs_of(data)


def with_another_zero_point(net, x):
    return net.quantize(net.reshape(x, (1, 12, 4)), [0.05], zero_point=100)


def times_a_factor_for_each_step(net, x):
    factors = net.constant(np.arange(10, 22, dtype=np.int8).reshape(1, 12, 1), 0.05)
    return net.op("MUL", [x, factors], net.image(net.shape(x)), "MulOptions")


@pytest.mark.parametrize(
    "between",
    [
        with_another_zero_point,
        times_a_factor_for_each_step,
        lambda net, x: net.pad_axes(x, [(1, 0), (0, 0), (0, 0)]),
        lambda net, x: net.reshape(x, (1, 6, 8)),
    ],
)
def test_what_would_change_if_it_stood_upright_keeps_its_shape(between):
    net = Network(0, "int8")
    x = net.window("CONV_2D", net.start((1, 1, 12, 4)), (1, 3))
    x = between(net, net.reshape(x, (1, 12, 4)))
    batch, steps, depth = net.shape(x)
    data = net.finish(net.window("CONV_2D", net.reshape(x, (batch, 1, steps, depth)), (1, 3)))
    assert outputs_of(written(data, stood_upright(read(data)))) == outputs_of(data)


def test_reshapes_stay_only_at_the_ends_of_an_upright_sequence():
    graph = read(sequence_network(1))
    ends = 2 + len(graph.subgraphs[0].outputs)  # The input's own reshape stays too.
    assert (
        types_of(stood_upright(graph)).count("RESHAPE") <= ends < types_of(graph).count("RESHAPE")
    )


def test_a_slice_that_slides_over_its_source_is_not_strided():
    net = Network(0, "int8")
    graph = read(net.finish(net.window("MAX_POOL_2D", net.start((1, 8, 16, 16)), (1, 1))))
    cut_up = compacted(tiled(graph, [block(graph, Strips(2, KeptRows.NONE, crops=True), 0, 1)]))
    (main,) = cut_up.subgraphs
    source, second_half = main.inputs[0], main.operations[2].outputs[0]

    def is_strided(offset):
        offsets = [{source: 0, second_half: offset}.get(k) for k in range(len(cut_up.operands))]
        return 2 in savings_of(with_offline_plan(cut_up, offsets), WHEEL, runtime_of(WHEEL))

    assert [is_strided(offset) for offset in (0, 512, 1024, 2048)] == [False, False, True, True]


@pytest.mark.parametrize("keeps", KeptRows)
def test_a_slice_that_is_shifted_by_one_row_changes_the_stage(keeps):
    data = bottlenecks()
    stage = block(read(data), Strips(3, keeps, crops=True))
    graph = giving_out(read(data), stage.layers[-1].output)
    right, expected = tiled(graph, [stage]), outputs_of(written(data, graph))
    assert outputs_of(written(data, right)) == expected
    assert outputs_of(written(data, with_a_shifted_slice(right))) != expected


@pytest.mark.parametrize("cut", [Strips(16, KeptRows.ALL, crops=False), Groups(5)])
def test_kept_rows_and_groups_of_channels_add_no_work(cut):
    data = bottlenecks()
    graph = read(data)
    stage = block(graph, cut, stop=4)
    cut_up = tiled(giving_out(graph, stage.layers[-1].output), [stage])
    assert total_work(cut_up) == total_work(graph)
    assert max(len(operation.inputs) for operation in cut_up.subgraphs[0].operations) <= 10
    assert outputs_of(written(data, cut_up))[0] == outputs_of(data)[0]


def test_recomputed_rows_cost_their_arithmetic():
    graph = read(bottlenecks())
    cut_up = tiled(graph, [block(graph, Strips(2, KeptRows.NONE, crops=False))])
    # Each strip expands one more row of 16 pixels, from 8 channels to 48.
    assert total_work(cut_up) - total_work(graph) == 2 * 16 * 8 * 48


def test_views_free_a_source_strip_by_strip():
    net = Network(0, "int8")
    data = net.finish(net.window("MAX_POOL_2D", net.start((1, 64, 16, 16)), (2, 2), (2, 2)))
    graph = read(data)
    cut_up = compacted(tiled(graph, [block(graph, Strips(8, KeptRows.NONE, crops=True), 0, 1)]))
    small = shrunk(cut_up, on_the_wheel(ModelOptions(in_place=True)))
    assert predict(small, WHEEL).head == 64 * 16 * 16 + 4 * 8 * 16  # the source, and one strip
    assert outputs_of(written(data, small)) == outputs_of(data)


@pytest.mark.parametrize(("side", "stride"), list(itertools.product((8, 9), (1, 2))))
def test_a_pad_is_folded_exactly_where_same_gives_the_same_bits(side, stride):
    for margins in [(0, 1), (1, 0), (1, 1), (1, 2), (2, 2)]:
        padded, bare = Network(0, "int8"), Network(0, "int8")
        x = padded.pad(padded.start((1, side, side, 2)), margins, margins)
        data = padded.finish(padded.window("CONV_2D", x, (3, 3), (stride,) * 2, padding=VALID))
        x = bare.start((1, side, side, 2))
        same = bare.finish(bare.window("CONV_2D", x, (3, 3), (stride,) * 2))
        graph = folded(read(data))
        assert ("PAD" not in types_of(graph)) == (outputs_of(same) == outputs_of(data))
        assert outputs_of(written(data, graph)) == outputs_of(data)


def test_a_pad_of_channels_is_not_folded():
    net = Network(0, "int8")
    x = net.pad(net.start((1, 8, 8, 2)), (1, 1), (1, 1), (0, 2))
    graph = read(net.finish(net.window("CONV_2D", x, (3, 3), padding=VALID)))
    assert types_of(folded(graph)) == ["PAD", "CONV_2D"]


def test_a_pad_stays_before_a_pool_or_with_another_zero_point():
    net = Network(0, "int8")
    x = net.pad(net.start((1, 8, 8, 2)), (1, 1), (1, 1))
    x = net.pad(net.window("MAX_POOL_2D", x, (3, 3), padding=VALID), (1, 1), (1, 1))
    net.quantize(x, [0.05], zero_point=100)
    graph = read(net.finish(net.window("CONV_2D", x, (3, 3), padding=VALID)))
    assert types_of(folded(graph)) == types_of(graph)


def test_infinite_weights_never_meet_a_pad():
    net = Network(0, "float32")
    x = net.window("CONV_2D", net.start((1, 8, 8, 1)), (3, 3))
    net.model.buffers[1].data = np.full(9, np.inf, np.float32).view(np.uint8)
    graph = read(net.finish(x))
    cut_up = tiled(graph, [block(graph, Strips(2, KeptRows.ALL, crops=False), 0, 1)])
    assert "PAD" not in types_of(cut_up)


def test_uint8_is_left_alone():
    net = Network(0, "uint8")
    data = net.finish(net.window("MAX_POOL_2D", net.start((1, 8, 8, 2)), (2, 2)))
    assert layers_of(read(data)) == [None]


def test_a_run_cannot_end_inside_a_residual_that_it_began():
    graph = read(bottlenecks())
    layers, readers = layers_of(graph), readers_of(graph)
    closed = [is_closed(graph, layers[1:stop], readers) for stop in range(2, 8)]
    assert closed == [True, False, False, False, True, True]


def test_no_strip_of_one_row_meets_the_flawed_kernel_of_helium():
    net = Network(0, "int8")
    graph = read(net.finish(net.window("CONV_2D", net.start((1, 4, 9, 4)), (1, 4), (1, 3))))
    assert Strips(2, KeptRows.NONE, crops=True).sketch(graph, layers_of(graph))
    assert Strips(4, KeptRows.NONE, crops=True).sketch(graph, layers_of(graph)) is None
