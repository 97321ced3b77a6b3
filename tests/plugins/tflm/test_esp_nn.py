"""Espressif's kernels, against recordings of esp-nn's functions and of esp-tflite-micro.

`esp_nn.csv` has 500 random convolutions. For each chip it gives the scratch that the size function
asked for, how far into it the kernel wrote, whether the output differed from that of esp-nn's plain
kernel, and for small ones the least multiple of 16 from which on every overlap was safe.
docs/maintainers/arena-model.md says how they ran.
"""

import csv
from pathlib import Path

import pytest

import onert_backend as ob
from onert_backend.formats.models import load_model
from onert_backend_tflm.arena.offline_plan import with_offline_plan
from onert_backend_tflm.arena.prediction import predict
from onert_backend_tflm.builds import aligned, find_build
from onert_backend_tflm.kernels.needs import needs_of
from onert_backend_tflm.kernels.sharing import lead_of
from tests.plugins.tflm.convolutions import Convolution
from tests.plugins.tflm.networks import Network, graph_of, one_operator

CHIPS = "esp32", "esp32-s3", "esp32-p4"

on_each_chip = pytest.mark.parametrize("chip", CHIPS)


@pytest.fixture(scope="module")
def recorded():
    """Return a graph of all the convolutions, and each operation with its row."""
    with (Path(__file__).parent / "samples/esp_nn.csv").open() as file:
        rows = [{k: int(v) for k, v in row.items() if v} for row in csv.DictReader(file)]
    assert len(rows) == 500
    net = Network(0, "int8")
    layers = [Convolution(*(row[name] for name in Convolution._fields)) for row in rows]
    graph = graph_of(net.finish(*(layer.added_to(net) for layer in layers)))
    return graph, list(zip(graph.subgraphs[0].operations, rows, strict=True))


def reasons(model, target):
    return [each.reason for each in predict(graph_of(model), find_build(target)).refusals]


def softmax(*shape):
    net = Network(0, "int8")
    output = net.values(shape, scale=2**-8, zero_point=-128)
    return net.finish(net.op("SOFTMAX", [net.fed(shape)], output, "SoftmaxOptions", beta=1.0))


@pytest.mark.parametrize(
    ("name", "arenas"),
    [
        ("micro_speech", [6_816, 12_048, 6_816]),
        ("mlperf_kws_int8", [22_784, 35_504, 27_952]),
        ("mlperf_resnet_int8", [54_368, 110_144, 54_640]),
        ("mlperf_vww_int8", [100_672, 122_512, 101_264]),
        ("okay_nabu_v2", [18_800, 33_936, 25_920]),
        ("person_detect", [82_304, 122_576, 101_328]),
        ("ssd_slim", [354_880, 355_040, 453_888]),
    ],
)
def test_real_models_run_in_the_smallest_arenas_that_set_up(shared, name, arenas):
    graph = load_model(shared / f"models/{name}.tflite")
    predictions = [predict(graph, find_build(chip)) for chip in CHIPS]
    assert [each.size for each in predictions] == arenas
    assert not any(each.refusals for each in predictions)


@on_each_chip
def test_scratch_is_what_the_size_functions_ask_for(recorded, chip):
    graph, operations = recorded
    for operation, row in operations:
        needs = needs_of(graph, operation, find_build(chip))
        assert sum(needs.asked_scratch) == row[f"{chip} asked"], row


@on_each_chip
def test_a_convolution_is_refused_just_if_it_was_wrong_or_overran(recorded, chip):
    graph, operations = recorded
    for operation, row in operations:
        needs = needs_of(graph, operation, find_build(chip))
        asked, written, is_wrong = (row[f"{chip} {part}"] for part in ("asked", "written", "wrong"))
        overran = written > aligned(asked)
        assert bool(needs.refusal) == bool(is_wrong or overran), row
        assert needs.overrun == (written - asked if overran and not is_wrong else 0), row


@on_each_chip
def test_no_overlap_is_closer_than_was_safe(recorded, chip):
    graph, operations = recorded
    allowed = [
        (aligned(lead), row[f"{chip} distance"])
        for operation, row in operations
        if f"{chip} distance" in row
        and (lead := lead_of(graph, operation, find_build(chip).kernels)) is not None
    ]
    assert len(allowed) > 100
    assert all(lead >= least for lead, least in allowed)


@pytest.mark.parametrize(
    ("model", "chips"),
    [
        (one_operator("MAX_POOL_2D", "int8"), CHIPS[1:]),
        (one_operator("AVERAGE_POOL_2D", "int16"), ()),
        (Convolution(depthwise=1, depth=16, out_depth=16, same=0).model(), ("esp32-s3",)),
    ],
    ids=["int8 pool", "int16 pool", "unpadded depthwise"],
)
def test_assembly_that_reads_the_input_itself_gets_no_overlap(model, chips):
    graph = graph_of(model)
    (operation,) = graph.subgraphs[0].operations
    for chip in CHIPS:
        assert (lead_of(graph, operation, find_build(chip).kernels) is None) == (chip in chips)


@pytest.mark.parametrize(
    ("layer", "is_wrong"),
    [
        (Convolution(height=2, depth=3, stride_h=2, stride_w=2), True),
        (Convolution(height=3, depth=3, stride_h=2, stride_w=2), False),
        (Convolution(height=2, depth=3), False),
        (Convolution(depth=8, filter_width=5, stride_h=4, stride_w=2), False),
        (Convolution(height=7, depth=8, filter_width=5, stride_h=4, stride_w=2), True),
        (Convolution(depth=8, filter_width=2), True),
    ],
)
def test_the_s3s_rarer_cases_of_padding_are_as_they_ran(layer, is_wrong):
    assert bool(reasons(layer.model(), "esp32-s3")) is is_wrong


@on_each_chip
def test_groups_are_refused_unless_the_reference_kernel_runs_them(chip):
    assert "no groups" in reasons(Convolution().model(groups=2), chip)[0]
    assert not reasons(Convolution(dilation=2).model(groups=2), chip)


@on_each_chip
@pytest.mark.parametrize("depthwise", [0, 1])
def test_a_convolution_with_no_bias_is_refused(chip, depthwise):
    model = Convolution(depthwise=depthwise).model(has_bias=False)
    assert "halts" in reasons(model, chip)[0]
    assert not reasons(model, "reference32")


@pytest.mark.parametrize(
    ("channel_axis", "bias_type", "is_wrong"),
    [(None, "int64", False), (0, "int64", True), (None, "int32", True)],
)
def test_int16_fully_connected_takes_one_scale_and_a_wide_bias(channel_axis, bias_type, is_wrong):
    net = Network(0, "int16")
    bias = net.ones(4, bias_type)
    inputs = [net.fed((1, 8)), net.weights((4, 8), channel_axis), bias]
    model = net.finish(*net.add("FULLY_CONNECTED", inputs, (1, 4), "FullyConnectedOptions"))
    assert bool(reasons(model, "esp32")) is is_wrong
    assert not reasons(model, "reference32")


@on_each_chip
def test_softmax_of_one_dimension_is_refused(chip):
    assert "2 dimensions" in reasons(softmax(10), chip)[0]


@pytest.mark.parametrize(
    ("shape", "is_wrong"), [((2, 40), True), ((1, 40), False), ((2, 48), False), ((2, 31), False)]
)
def test_the_s3s_softmax_needs_long_rows_aligned(shape, is_wrong):
    assert bool(reasons(softmax(*shape), "esp32-s3")) is is_wrong
    assert not reasons(softmax(*shape), "esp32-p4")


@on_each_chip
def test_an_overrun_into_free_bytes_is_counted_and_not_refused(chip):
    arena = predict(graph_of(softmax(1, 1, 1, 160)), find_build(chip))
    assert not arena.refusals
    assert arena.head == 160 + 160 + 4 * 160


def test_the_s3s_large_depthwise_pads_all_its_input_into_scratch_for_three_rows():
    layer = Convolution(1, height=40, width=40, depth=32, out_depth=32, stride_h=2, stride_w=2)
    graph = graph_of(layer.model())
    needs = needs_of(graph, *graph.subgraphs[0].operations, find_build("esp32-s3"))
    assert (needs.asked_scratch, needs.scratch) == ((4_336,), (56_752,))


@pytest.mark.parametrize(("length", "overrun"), [(4, 0), (5, 8)])
def test_writing_into_a_buffers_own_padding_is_no_overrun(length, overrun):
    graph = graph_of(softmax(1, 3, length))
    needs = needs_of(graph, *graph.subgraphs[0].operations, find_build("esp32"))
    assert needs.overrun == overrun


def test_an_overrun_onto_a_tensor_is_refused():
    graph = graph_of(softmax(1, 1, 1, 160))
    with_a_gap = with_offline_plan(graph, [16, 176])  # The runtime puts the scratch at 0.
    (refusal,) = predict(with_a_gap, find_build("esp32")).refusals
    assert "636 bytes past the 4 of scratch" in refusal.reason
    assert refusal.depends_on_plan


def test_a_model_that_overruns_onto_its_input_gets_a_verdict(tmp_path):
    path = tmp_path / "digits.tflite"
    path.write_bytes(Convolution(height=28, width=28, depth=1, out_depth=8).model())
    assert ob.fit(path, target="esp32-s3").ok
    assert "bytes past" in ob.fit(path, target="esp32-p4").obstacle
    assert ob.optimize(path, tmp_path / "with_room.tflite", target="esp32-p4").ok
    assert ob.fit(tmp_path / "with_room.tflite", target="esp32-p4").ok


def test_a_kept_input_is_out_of_an_overruns_reach(tmp_path):
    source = tmp_path / "scores.tflite"
    source.write_bytes(softmax(1, 1, 1, 160))
    output = tmp_path / "small.tflite"
    assert ob.optimize(source, output, target="esp32", keep_inputs=True).ok
    arena = predict(graph_of(output.read_bytes()), find_build("esp32"))
    (scratch,) = arena.scratch.values()
    assert scratch.size == 4 * 160
    assert not any(map(scratch.meets, arena.tensors.values()))
