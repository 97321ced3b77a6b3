"""What the kernels allow, against the real kernels and against NumPy.

least_distances.csv was measured on TFLite Micro 90b983c2 with CMSIS-NN 4ab83cc3, under QEMU. Each
operator ran with its output at every distance below its input, on three random inputs. The last
three columns give the least distance from which on every output was right.
"""

import csv
import itertools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onert_backend.ir.graph import Graph, Operand, Operation, Subgraph
from onert_backend.program.rules import Reuse
from onert_backend_tflm.builds import KernelSet
from onert_backend_tflm.kernels.sharing import is_portable, lead_of, reuse_of, view_start_of

COLUMNS = {KernelSet.REFERENCE: "reference", KernelSet.DSP: "dsp", KernelSet.HELIUM: "helium"}
with Path(__file__).with_name("least_distances.csv").open() as file:
    MEASURED = list(csv.DictReader(file))


def tensor(shape, data_type="int8"):
    return Operand(name="t", shape=(), data_type=data_type, size=0).resized(tuple(shape))


def integers(values, data_type=np.int32):
    return Operand.constant("c", np.array(values, data_type))


def alone(kind, inputs, output, **options):
    """Return a graph of one operation, and that operation."""
    operation = Operation(
        type=kind, inputs=tuple(range(len(inputs))), outputs=(len(inputs),), options=options
    )
    subgraph = Subgraph(operations=(operation,), inputs=(0,), outputs=operation.outputs)
    return Graph(operands=(*inputs, output), subgraphs=(subgraph,)), operation


def sides(text):
    return tuple(map(int, text.split("x"))) if text else ()


def operation_of(row):
    kind, data_type, third = row["type"], row["data_type"], sides(row["filter_or_start"])
    source, output = (tensor(sides(row[end]), data_type) for end in ("input", "output"))
    if kind == "SLICE":
        return alone(kind, [source], output)
    if kind == "PAD":
        after = np.subtract(output.shape, source.shape) - third
        return alone(kind, [source, integers(np.stack([third, after], axis=1))], output)
    inputs, options = [source], {"padding": row["padding"]}
    options["stride_h"], options["stride_w"] = sides(row["stride"])
    if "POOL" in kind:
        options["filter_h"], options["filter_w"] = third
    else:
        options["dilation_h"], options["dilation_w"] = sides(row["dilation"])
        inputs.append(tensor(third, data_type if source.is_float else "int8"))
    return alone(kind, inputs, output, **options)


def convolution(source, weights, output, kind="CONV_2D", weights_type="int8", **options):
    options = {"stride_h": 1, "stride_w": 1, "padding": "SAME", **options}
    return alone(kind, [tensor(source), tensor(weights, weights_type)], tensor(output), **options)


@pytest.mark.parametrize("kernels", COLUMNS)
def test_no_lead_is_below_what_the_real_kernel_needed(kernels):
    leads = [(lead_of(*operation_of(row), kernels), row) for row in MEASURED]
    allowed = [(lead, row) for lead, row in leads if lead is not None]
    assert [row for lead, row in allowed if lead < int(row[COLUMNS[kernels]])] == []
    assert len(allowed) > 0.7 * len(MEASURED)


@pytest.mark.parametrize("kernels", COLUMNS)
def test_no_lead_is_below_that_of_the_reference_kernels(kernels):
    for row in MEASURED:
        lead, reference = (
            lead_of(*operation_of(row), each) for each in (kernels, KernelSet.REFERENCE)
        )
        assert lead is None or lead >= reference, row


def reads_by_position(size, taps, stride, dilation):
    """Return the input positions that each output position reads, with SAME padding."""
    steps = math.ceil(size / stride)
    padding = max(0, (steps - 1) * stride + (taps - 1) * dilation + 1 - size) // 2
    return [
        [at for tap in range(taps) if 0 <= (at := step * stride - padding + tap * dilation) < size]
        for step in range(steps)
    ]


AXES = st.tuples(st.integers(1, 7), st.integers(1, 4), st.integers(1, 3), st.integers(1, 3))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(AXES, AXES, st.tuples(*[st.integers(1, 3)] * 3), st.booleans())
def test_reference_lead_is_the_least_that_a_walk_over_the_loops_allows(
    rows, columns, counts, is_depthwise
):
    batches, channels, multiplier = counts
    row_reads, column_reads = reads_by_position(*rows), reads_by_position(*columns)
    source = batches, rows[0], columns[0], channels
    output = batches, len(row_reads), len(column_reads), channels * multiplier
    addresses, least = np.arange(math.prod(source)).reshape(source), 0
    for written, (batch, y, x, channel) in enumerate(np.ndindex(output)):
        first_channel = channel // multiplier if is_depthwise else 0
        for row, column in itertools.product(row_reads[y], column_reads[x]):
            least = max(least, written - addresses[batch, row, column, first_channel])

    taps = rows[1], columns[1]
    operation = convolution(
        source,
        (1, *taps, output[3]) if is_depthwise else (output[3], *taps, channels),
        output,
        "DEPTHWISE_CONV_2D" if is_depthwise else "CONV_2D",
        stride_h=rows[2],
        stride_w=columns[2],
        dilation_h=rows[3],
        dilation_w=columns[3],
    )
    lead = lead_of(*operation, KernelSet.REFERENCE)
    every_window_reads = all(row_reads) and all(column_reads)
    assert lead == least if every_window_reads else lead >= least


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 4), *[st.integers(0, 2)] * 2), min_size=2, max_size=4))
def test_pad_leads_by_as_much_as_numpy_moves_a_value_and_memcpy_by_a_row_more(axes):
    shape, paddings = [side for side, *_ in axes], [ends for _, *ends in axes]
    padded = np.pad(np.ones(shape), paddings)
    moved = (np.flatnonzero(padded) - np.arange(math.prod(shape))).max()
    operation = alone("PAD", [tensor(shape), integers(paddings)], tensor(padded.shape))
    assert lead_of(*operation, KernelSet.REFERENCE) == moved
    assert lead_of(*operation, KernelSet.HELIUM) == moved
    assert lead_of(*operation, KernelSet.DSP) == moved + shape[-2] * shape[-1]


def test_max_pool_keeps_the_two_ends_of_its_memcpy_apart():
    options = {"filter_h": 2, "filter_w": 2, "stride_h": 2, "stride_w": 2, "padding": "VALID"}
    operation = alone("MAX_POOL_2D", [tensor((1, 4, 4, 8))], tensor((1, 2, 2, 8)), **options)
    assert [lead_of(*operation, kernels) for kernels in COLUMNS] == [0, 8, 8]


def test_int4_weights_overlap_only_under_the_reference_kernels():
    operation = convolution((1, 4, 4, 2), (2, 3, 3, 2), (1, 4, 4, 2), weights_type="int4")
    assert [lead_of(*operation, kernels) is None for kernels in COLUMNS] == [False, True, True]


def test_slice_is_a_view_exactly_where_numpy_finds_one_run():
    shape = 2, 3, 2
    addresses = 2 * np.arange(math.prod(shape)).reshape(shape)
    ranges = (itertools.combinations(range(side + 1), 2) for side in shape)
    for box in itertools.product(*ranges):
        taken = addresses[tuple(slice(*ends) for ends in box)]
        expected = taken.min() if (np.diff(taken.ravel()) == 2).all() else None
        to_the_end = [-1 if b == side else b - a for (a, b), side in zip(box, shape, strict=True)]
        for sizes in (integers(taken.shape), integers(to_the_end, np.int64)):
            inputs = [tensor(shape, "int16"), integers([a for a, _ in box], sizes.data_type), sizes]
            assert view_start_of(*alone("SLICE", inputs, tensor(taken.shape, "int16"))) == expected


@pytest.mark.parametrize(
    "inputs",
    [
        [],
        [tensor((2,), "int32"), integers([2, 3])],  # The start is known only when it runs.
        [integers([3, 0]), integers([2, 3])],
        [integers([-1, 0]), integers([2, 3])],
        [integers([0, 0]), integers([3, 3])],
        [integers([0]), integers([2])],
        [integers([0, 0], np.float32), integers([2, 3])],
    ],
)
def test_slice_with_unknown_or_damaged_bounds_is_no_view(inputs):
    assert view_start_of(*alone("SLICE", [tensor((4, 3)), *inputs], tensor((2, 3)))) is None


@pytest.mark.parametrize("masks", range(16))
def test_strided_slice_is_a_view_where_numpy_takes_one_run(masks):
    values = np.arange(12).reshape(4, 3)
    options = {"begin_mask": masks & 3, "end_mask": masks >> 2}
    for begins, ends in itertools.product([(0, 0), (1, 1), (-3, 0)], [(2, 3), (-1, 2), (9, 9)]):
        box = [
            slice(None if masks >> k & 1 else begins[k], None if masks >> k + 2 & 1 else ends[k])
            for k in range(2)
        ]
        taken = values[tuple(box)]
        expected = taken.flat[0] if (np.diff(taken.ravel()) == 1).all() else None
        inputs = [tensor((4, 3)), integers(begins), integers(ends), integers([1, 1])]
        strided = alone("STRIDED_SLICE", inputs, tensor(taken.shape), **options)
        assert view_start_of(*strided) == expected


@pytest.mark.parametrize(("strides", "options"), [([-1], {}), ([1], {"offset": True})])
def test_strided_slice_of_another_kind_is_no_view(strides, options):
    inputs = [tensor((4,)), integers([1]), integers([3]), integers(strides)]
    assert view_start_of(*alone("STRIDED_SLICE", inputs, tensor((2,)), **options)) is None


def test_quantizing_from_uint8_is_in_place_with_any_kernels():
    assert is_portable(*alone("QUANTIZE", [tensor(IMAGE, "uint8")], tensor(IMAGE)))


IMAGE, FILTER = (1, 4, 4, 2), (2, 3, 3, 2)


@pytest.mark.parametrize(
    "operation",
    [
        convolution(IMAGE, FILTER, IMAGE, stride_h=0),
        convolution(IMAGE, FILTER, IMAGE, dilation_w=-1),
        convolution(IMAGE, FILTER, (1, 5, 4, 2)),
        convolution(IMAGE, FILTER, (1, 4, 4, 0)),
        convolution(IMAGE, (2, 3), IMAGE),
        convolution((1, 2**40, 1, 2), FILTER, (1, 2**40, 1, 2)),
        alone("CONV_2D", [tensor(IMAGE)], tensor(IMAGE)),
        alone("MAX_POOL_2D", [tensor(IMAGE)], tensor(IMAGE)),
        alone("PAD", [tensor((2,))], tensor((3,))),
        alone("PAD", [tensor((2,)), integers([[2, -1]])], tensor((3,))),
        alone("PAD", [tensor((2,)), integers([[0, 2]])], tensor((3,))),
        alone("SLICE", [tensor((4,))], tensor((2,), "float32")),
        alone("TRANSPOSE", [tensor(IMAGE)], tensor(IMAGE)),
    ],
)
def test_damaged_or_undescribed_operation_has_no_lead(operation):
    assert [lead_of(*operation, kernels) for kernels in KernelSet] == [None] * len(KernelSet)


@pytest.mark.parametrize("change", [{"inputs": (0, 0)}, {"inputs": (None, 1)}, {"custom": True}])
def test_only_a_builtin_that_reads_its_input_in_one_role_has_a_lead(change):
    graph, operation = convolution((2, 3, 3, 2), FILTER, (2, 3, 3, 2))
    assert lead_of(graph, operation, KernelSet.REFERENCE) is not None
    assert lead_of(graph, replace(operation, **change), KernelSet.REFERENCE) is None


@pytest.mark.parametrize(
    ("kind", "reuse", "portable"),
    [
        ("RESHAPE", Reuse.VIEW, True),
        ("ADD", Reuse.IN_PLACE, True),
        ("LOGISTIC", Reuse.IN_PLACE, False),
        ("QUANTIZE", Reuse.IN_PLACE, False),
        ("GELU", Reuse.NONE, True),  # The runtime has no such kernel, so nothing is known of it.
        ("SOFTMAX", Reuse.NONE, True),
    ],
)
def test_only_the_runtimes_elementwise_kernels_share_an_address(kind, reuse, portable):
    graph, operation = alone(kind, [tensor(IMAGE)], tensor(IMAGE))
    assert reuse_of(operation) is reuse
    assert reuse_of(replace(operation, custom=True)) is Reuse.NONE
    assert is_portable(graph, operation) is portable
