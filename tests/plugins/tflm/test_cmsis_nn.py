"""CMSIS-NN's kernels, against the library's own size functions and recordings of emulated cores."""

import csv
import json
from pathlib import Path

import pytest
from executorch.backends.cortex_m.library import cmsis_nn

from onert_backend.formats.models import load_model
from onert_backend_tflm.arena.prediction import predict
from onert_backend_tflm.builds import find_build
from onert_backend_tflm.kernels.needs import needs_of
from tests.plugins.tflm.custom_models import shipped_models
from tests.plugins.tflm.networks import RECIPES, SAME, Network, graph_of, one_operator

BACKENDS = {"cortex-m4": cmsis_nn.Backend.DSP, "cortex-m55": cmsis_nn.Backend.MVE}
A8W8, A16W8, A8W4 = cmsis_nn.DataType.A8W8, cmsis_nn.DataType.A16W8, cmsis_nn.DataType.A8W4

on_both_cores = pytest.mark.parametrize("core", BACKENDS)


def layers(name, core, data_type="int8", count=150):
    """Yield random operations: the needs, the operands with the output last, and the options."""
    net = Network(0, data_type)
    for _ in range(count):
        RECIPES[name](net, name, net.image())
    graph = graph_of(net.finish())
    for op in graph.subgraphs[0].operations:
        needs = needs_of(graph, op, find_build(core))
        assert needs.refusal is None or "results would be wrong" in needs.refusal
        yield needs, [graph.operands[k] for k in (*op.given_inputs, *op.outputs)], op.options


def geometry(image, weights, output, options):
    stride = options["stride_h"], options["stride_w"]
    dilation = options.get("dilation_h", 1), options.get("dilation_w", 1)
    padding = [
        max((output.shape[k] - 1) * s + (weights.shape[k] - 1) * d + 1 - image.shape[k], 0) // 2
        for k, s, d in zip((1, 2), stride, dilation, strict=True)
    ]
    return {
        "input_nhwc": image.shape,
        "filter_nhwc": weights.shape,
        "output_nhwc": output.shape,
        "padding_hw": padding,
        "stride_hw": stride,
        "dilation_hw": dilation,
    }


@on_both_cores
@pytest.mark.parametrize(("data_type", "kind"), [("int8", A8W8), ("int16", A16W8)])
def test_convolution_scratch_is_the_librarys(core, data_type, kind):
    for needs, (image, weights, _, output), options in layers("CONV_2D", core, data_type, 300):
        shapes = geometry(image, weights, output, options)
        size = cmsis_nn.convolve_wrapper_buffer_size(BACKENDS[core], kind, **shapes)
        assert sum(needs.scratch) == size, shapes


@on_both_cores
def test_depthwise_scratch_is_the_librarys(core):
    for needs, (image, weights, _, output), options in layers("DEPTHWISE_CONV_2D", core, count=300):
        shapes = geometry(image, weights, output, options)
        kind = A8W4 if weights.data_type == "int4" else A8W8
        size = cmsis_nn.depthwise_conv_wrapper_buffer_size(
            BACKENDS[core], kind, ch_mult=options["depth_multiplier"], **shapes
        )
        assert sum(needs.scratch) == size, shapes


@on_both_cores
def test_transposed_convolution_scratch_is_the_librarys(core):
    for needs, (_, weights, image, _, output), options in layers("TRANSPOSE_CONV", core):
        shapes = geometry(image, weights, output, options)
        first = cmsis_nn.transpose_conv_buffer_size(BACKENDS[core], A8W8, **shapes)
        del shapes["output_nhwc"]
        second = cmsis_nn.transpose_conv_reverse_conv_buffer_size(BACKENDS[core], A8W8, **shapes)
        assert needs.scratch == (first, second), shapes


@on_both_cores
@pytest.mark.parametrize(("data_type", "kind"), [("int8", A8W8), ("int16", A16W8)])
def test_average_pool_scratch_is_the_librarys(core, data_type, kind):
    for needs, (_, output), _ in layers("AVERAGE_POOL_2D", core, data_type, 20):
        _, _, width, depth = output.shape
        size = cmsis_nn.avgpool_buffer_size(BACKENDS[core], kind, dim_dst_width=width, ch_src=depth)
        assert sum(needs.scratch) == size


@on_both_cores
def test_batch_matmul_scratch_is_the_librarys(core):
    for needs, (*_, output), _ in layers("BATCH_MATMUL", core, count=20):
        size = cmsis_nn.fully_connected_buffer_size(BACKENDS[core], A8W8, filter_nhwc=output.shape)
        assert sum(needs.scratch) == size


@on_both_cores
def test_svdf_keeps_the_librarys_row_sums(core):
    for needs, (_, weights, *_), _ in layers("SVDF", core, count=20):
        size = cmsis_nn.svdf_buffer_size(BACKENDS[core], A8W8, (*weights.shape, 1, 1))
        assert sum(needs.persistent) == size


@pytest.mark.parametrize(
    ("core", "stride", "is_flawed"),
    [("cortex-m55", 1, False), ("cortex-m55", 3, True), ("cortex-m4", 3, False)],
)
def test_heliums_wrong_results_on_one_strided_row_are_reported(core, stride, is_flawed):
    net = Network(0, "int8")
    inputs = [net.fed((1, 1, 12, 4)), net.weights((2, 1, 2, 4)), net.bias(2)]
    options = {"padding": SAME, "strideH": 1, "strideW": stride}
    model = net.finish(
        *net.add("CONV_2D", inputs, (1, 1, 12 // stride, 2), "Conv2DOptions", **options)
    )
    arena = predict(graph_of(model), find_build(core))
    assert ["misplaces" in each.reason for each in arena.refusals] == [True] * is_flawed


def is_refused(net, outputs, target):
    return bool(predict(graph_of(net.finish(*outputs)), find_build(target)).refusals)


# The last column of each table is whether QEMU gave other results than the reference kernels.
@pytest.mark.parametrize(
    ("taps", "stride", "depth", "is_wrong"),
    [(4, 2, 8, True), (5, 3, 20, True), (3, 2, 8, False), (5, 1, 8, False), (4, 2, 20, False)],
)
def test_transposed_convolution_that_shifts_its_rows_is_refused(taps, stride, depth, is_wrong):
    net = Network(0, "int8")
    shape = 1, 4 * stride, 4 * stride, 2
    weights = net.weights((2, taps, taps, depth), 0)
    inputs = [net.integers(shape), weights, net.fed((1, 4, 4, depth)), net.bias(2, True)]
    options = {"padding": SAME, "strideH": stride, "strideW": stride}
    outputs = net.add("TRANSPOSE_CONV", inputs, shape, "TransposeConvOptions", **options)
    assert is_refused(net, outputs, "cortex-m4") is is_wrong
    assert not is_refused(net, outputs, "reference32")


@pytest.mark.parametrize(
    ("depth", "multiplier", "is_wrong"), [(3, 2, True), (1, 3, True), (3, 1, False), (4, 3, False)]
)
def test_int4_depthwise_that_misreads_its_weights_is_refused(depth, multiplier, is_wrong):
    net = Network(0, "int8")
    channels = depth * multiplier
    inputs = [net.fed((1, 4, 4, depth)), net.weights((1, 3, 3, channels), 3), net.bias(channels)]
    net.graph.tensors[inputs[1]].type = 17  # int4
    options = {"strideH": 1, "strideW": 1, "depthMultiplier": multiplier}
    name = "DEPTHWISE_CONV_2D"
    outputs = net.add(name, inputs, (1, 4, 4, channels), "DepthwiseConv2DOptions", **options)
    assert is_refused(net, outputs, "cortex-m4") is is_wrong
    assert is_refused(net, outputs, "cortex-m55") is (is_wrong or multiplier == 1)


def test_recorded_arenas_are_predicted(shared):
    for name, recorded in json.loads((shared / "arenas/recordings.json").read_text()).items():
        graph = load_model(shared / name)
        for target, real in recorded.items():
            arena = predict(graph, find_build(target))
            assert (arena.head, arena.tail) == (real["head"], real["tail"]), (name, target)
            assert 0 <= arena.size - real["arena"] <= 256, (name, target)
            assert arena.refusals + arena.unknown == (), (name, target)


def test_every_operator_needs_what_it_did_on_the_emulated_cores():
    """The file has what the runtime reported under QEMU, for the models that these seeds give."""
    shipped = shipped_models()
    with (Path(__file__).parent / "samples/emulated.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["model"] for row in rows} == {*RECIPES, "shipped"}
    for row in rows:
        name, variant = row["model"], row["variant"]
        graph = graph_of(
            shipped[int(variant)] if name == "shipped" else one_operator(name, variant)
        )
        for target in (*BACKENDS, "reference32"):
            head, tail, size = (int(row[f"{target} {part}"]) for part in ("head", "tail", "arena"))
            arena = predict(graph, find_build(target))
            assert (arena.head, arena.tail) == (head, tail), (name, variant, target)
            assert 0 <= arena.size - size <= 256, (name, variant, target)
        arena = predict(graph, find_build("esp32"))  # whose enumerations take four bytes
        recorded = int(row["esp32 used"]), int(row["esp32 arena"])
        assert (arena.head + arena.tail, arena.size) == recorded, (name, variant)
