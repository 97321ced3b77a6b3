"""The tables and the kernels of a header that was written with --tables-in-flash."""

import copy
import ctypes
import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import onert_backend as ob
from onert_backend_tflm.firmware.header import has_tables_in_flash
from onert_backend_tflm.firmware.tables import fixed_point, tables_of
from tests.plugins.tflm.mock_runtime import Project, one_convolution
from tests.plugins.tflm.vision_networks import Network, bottlenecks, read
from tests.support import ROOT
from tests.tflite_builder import pack, unpack


class Dims(ctypes.Structure):
    _fields_ = (("size", ctypes.c_int), ("data", ctypes.c_int * 11))


class Tensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("dims", ctypes.POINTER(Dims)), ("type", ctypes.c_int))


class Prepared(ctypes.Structure):
    _fields_ = (
        ("multipliers", ctypes.POINTER(ctypes.c_int32)),
        ("shifts", ctypes.POINTER(ctypes.c_int32)),
        ("kept_bytes", ctypes.c_size_t),
        ("still_lent", ctypes.c_int),
    )


def tensors(*arrays):
    def tensor(array):
        kind = 0 if array.dtype == np.float32 else array.itemsize
        return Tensor(array.ctypes.data, ctypes.pointer(Dims(array.ndim, array.shape)), kind)

    return (Tensor * len(arrays))(*map(tensor, arrays))


def with_every_kernel():
    """Its first convolution has a scale for each channel, and its second has one for all."""
    net = Network(0, "int8")
    x = net.window("CONV_2D", net.start((1, 6, 4, 3)), (3, 3), depth=5)
    x = net.window("DEPTHWISE_CONV_2D", x, (3, 3), depth=10)
    net.quantize(net.graph.operators[-1].inputs[1], [0.003])
    bounds = [net.constant(np.int32(each)) for each in ((0, 1, 0, 0), (1, 2, 4, 10))]
    rows = net.op("SLICE", [x, *bounds], net.image((1, 2, 4, 10), like=x))
    joined = net.image((1, 8, 4, 10), like=x)
    return net.finish(net.op("CONCATENATION", [x, rows], joined, "ConcatenationOptions", axis=1))


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("firmware"))
    project.add_model(with_every_kernel(), target="reference64", tables_in_flash=True)
    source = Path(__file__).with_name("header_kernels.cpp").read_text()
    assert project.errors("-DTF_LITE_STATIC_MEMORY -O2 -shared -fPIC -o net.so", source) == ""
    return ctypes.CDLL(project.folder / "net.so")


def exact_table(graph, position):
    """Work a table out in fractions: each multiplier has 31 significant bits."""
    operation = graph.subgraphs[0].operations[position]
    image, weights, output = (
        graph.operands[i] for i in (*operation.inputs[:2], *operation.outputs)
    )
    ratio = Fraction(image.quantization.scales[0]) / Fraction(output.quantization.scales[0])
    columns = []
    for scale in np.broadcast_to(weights.quantization.scales, output.shape[3]):
        factor = ratio * Fraction(scale)
        shift = next(shift for shift in range(-31, 31) if factor < Fraction(2) ** shift)
        columns.append((round(factor * 2 ** (31 - shift)), shift))
    return np.int32(columns).T.copy()


def prepared(kernels, table, data_type=np.int8):
    result = Prepared()
    values = table.ctypes.data_as(ctypes.c_void_p)
    image = np.zeros(1, data_type)
    status = kernels.prepare(tensors(image), values, table.shape[1], ctypes.byref(result))
    assert (result.kept_bytes, result.still_lent) == (7, 0)
    return status, result


@pytest.mark.parametrize("position", [0, 1])
def test_convolution_is_pointed_at_its_table_and_keeps_none(kernels, position):
    table = exact_table(read(with_every_kernel()), position)
    status, result = prepared(kernels, table)
    assert status == 0
    for row, pointer in zip(table, (result.multipliers, result.shifts), strict=True):
        assert pointer[: len(row)] == row.tolist()
        assert ctypes.addressof(pointer.contents) % 16 == 0


@pytest.mark.parametrize("row", [0, 1])
def test_table_that_differs_from_the_kernels_own_fails_to_set_up_but_for_floats(kernels, row):
    table = exact_table(read(with_every_kernel()), 0)
    assert prepared(kernels, table[:, :-1].copy())[0] == 1
    table[row, -1] += 1
    assert prepared(kernels, table)[0] == 1
    assert prepared(kernels, table, np.float32)[0] == 0


@pytest.mark.parametrize(
    ("factor", "expected"),
    [
        (0.0, (0, 0)),
        (1.0, (2**30, 1)),
        (0.5 + 2**-32, (2**30 + 1, 0)),  # A half rounds up, and not to even.
        (-0.5 - 2**-32, (-(2**30) - 1, 0)),
        (1 - 2**-33, (2**30, 1)),
        (2**-32, (2**30, -31)),
        (2**-33, (0, 0)),
    ],
)
def test_multiplier_rounds_and_flushes_as_the_runtimes(factor, expected):
    assert fixed_point(factor) == expected


def test_copies_of_a_convolution_share_a_table_and_floats_have_none():
    model = unpack(one_convolution())
    main = model.subgraphs[0]
    twin = copy.copy(main.operators[0])
    twin.outputs = [len(main.tensors)]
    main.tensors.append(main.tensors[-1])
    main.operators.append(twin)
    assert len(tables_of(read(pack(model)))) == 1
    assert tables_of(read(bottlenecks("float32"))) == []


def wide_layer(data_type, kind):
    """Its tables are larger than its tensors, so setting up decides its arena."""
    net = Network(0, data_type)
    x = net.start((1, 1, 1, 1 if kind == "CONV_2D" else 301))
    return net.finish(net.window(kind, x, (1, 1), depth=301))


@pytest.mark.parametrize(
    ("model", "overlap", "smallest"),
    [
        (with_every_kernel(), True, (1376, 1376, 1360)),
        (wide_layer("int8", "CONV_2D"), True, (6832, 6832, 6832)),
        (wide_layer("int8", "DEPTHWISE_CONV_2D"), False, (6832, 6832, 6832)),
        (wide_layer("float32", "DEPTHWISE_CONV_2D"), False, (2832, 2832, 3088)),
    ],
    ids=["every kernel", "convolution", "depthwise", "floats"],
)
def test_arena_is_the_smallest_that_started_when_emulated(write, model, overlap, smallest):
    source = write(model, "m.tflite")
    options = {"overlap": overlap, "tables_in_flash": True}
    for target, arena in zip(("cortex-m4", "cortex-m55", "reference32"), smallest, strict=True):
        fit = ob.optimize(source, source.with_suffix(".h"), target=target, **options)
        assert fit.firmware.arena == arena


def test_output_without_a_scale_is_refused(cli, write, tmp_path):
    model = unpack(one_convolution())
    model.subgraphs[0].tensors[-1].quantization.scale = [0]
    command = "optimize", write(pack(model), "m.tflite"), "-o", tmp_path / "m.h"
    status, _, error = cli(*command, "--target", "cortex-m4", "--tables-in-flash")
    assert (status, "scale is missing or 0" in " ".join(error.split())) == (2, True)
    assert not (tmp_path / "m.h").exists()


def random_array(rng, shape, data_type):
    size = int(np.prod(shape)) * np.dtype(data_type).itemsize
    return np.frombuffer(bytearray(rng.bytes(size)), data_type).reshape(shape)


def test_slice_is_numpys_wherever_its_output_lies_at_or_below_its_first_value(kernels):
    rng = np.random.default_rng(0)
    for _ in range(600):
        shape = rng.choice([1, 2, 3, 8, 13], rng.integers(0, 6))
        begins = rng.integers(shape) * rng.integers(2, size=len(shape))
        sizes = np.where(rng.random(len(shape)) < 0.6, -1, rng.integers(shape - begins + 1))
        ends = np.where(sizes < 0, shape, begins + sizes)
        count = int(np.prod(shape))
        arena = random_array(rng, 2 * count + 8, rng.choice(["i1", "i2", "i4"]))
        source = arena[count : 2 * count].reshape(shape)
        expected = source[tuple(map(slice, begins, ends))].copy()
        first = count + int(np.ravel_multi_index(begins, shape)) if len(shape) else count
        start = max(0, first - rng.choice([0, 1, 4, 12, 2 * count]))
        wanted = arena.copy()
        wanted[start : start + expected.size] = expected.ravel()

        bounds = np.array([begins, sizes], rng.choice(["i4", "i8"]))
        assert kernels.slice(tensors(source, *bounds, arena[start:])) == 0
        assert np.array_equal(arena, wanted)


@pytest.mark.parametrize(("begin", "size"), [(-1, 2), (5, -1), (2, 3), (0, -2)])
def test_slice_outside_its_input_fails(kernels, begin, size):
    arrays = np.zeros(4, np.int8), np.int32([begin]), np.int32([size]), np.zeros(8, np.int8)
    assert kernels.slice(tensors(*arrays)) == 1


def test_concatenation_is_numpys(kernels):
    rng = np.random.default_rng(0)
    for _ in range(300):
        shape = rng.choice([1, 2, 3, 8], rng.integers(1, 7))
        axis = int(rng.integers(-len(shape), len(shape)))
        data_type = rng.choice(["i1", "i2", "f4", "i8"])
        parts = []
        for side in rng.choice([1, 3, 4, 20], rng.integers(1, 11)):
            shape[axis] = side
            parts.append(random_array(rng, shape, data_type))
        expected = np.concatenate(parts, axis)
        output = np.zeros_like(expected)
        assert kernels.concatenate(tensors(*parts, output), len(parts), axis) == 0
        assert output.tobytes() == expected.tobytes()


def test_header_with_tables_is_read_back_and_known_for_one(cli, write, tmp_path):
    source = write(with_every_kernel(), "m.tflite")
    options = "--target", "cortex-m4", "--json"
    arenas = []
    for header, more in ((tmp_path / "stock.h", ()), (tmp_path / "own.h", ("--tables-in-flash",))):
        arenas.append(
            json.loads(cli("optimize", source, "-o", header, *options, *more).out)["arena"]
        )
        assert cli("check", header).status == 0
        assert has_tables_in_flash(ob.load_model(header)) == bool(more)
    assert arenas[1] < arenas[0]
    assert has_tables_in_flash(ob.load_model(ROOT / "tests/released/tables_v3.h"))
