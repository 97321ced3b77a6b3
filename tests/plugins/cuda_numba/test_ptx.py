"""Every kernel, in each data type and with each rule, compiled for an H100. This needs no GPU."""

import itertools
import re
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from numba import cuda
from numba.cuda import compiler

import onert_backend as ob
from onert_backend_cuda_numba.kernels import elementwise, optimizers, transpose
from onert_backend_cuda_numba.launching import parameter_codes

H100 = (9, 0)
INDEX = re.compile(r"(first|count|index|tiles|start|top|left)(\.\d+)?")
WIDTHS = (1, 2, 4, 8)
FLOAT32 = ob.DataType.FLOAT32
FLOATS = [kind for kind in ob.DataType if kind.is_float]
NUMBERS = [kind for kind in ob.DataType if not kind.is_packed and kind != "bool"]
SIDES = (2, 5, 17, 5000)
TILES = sorted({transpose.tile_for(*shape) for shape in itertools.product(SIDES, SIDES)})

ELEMENTWISE = [
    *((elementwise.fill, width) for width in WIDTHS),
    *(
        (elementwise.convert, *pair)
        for pair in itertools.permutations(FLOATS, 2)
        if elementwise.can_convert(*pair)
    ),
    *((elementwise.accumulate, kind) for kind in NUMBERS),
    *((optimizers.update, kind, kind, 2) for kind in FLOATS),
    (optimizers.update, FLOAT32, ob.DataType.FLOAT16, 0),
    (optimizers.update, FLOAT32, ob.DataType.BFLOAT16, 1),
    *((optimizers.sum_squares, kind) for kind in FLOATS),
]
TRANSPOSES = list(itertools.product([transpose.transpose], WIDTHS, TILES))


@pytest.fixture(autouse=True)
def _no_device_needed(monkeypatch):
    # Whatever `cc` says, Numba asks the current GPU what to compile a device function for.
    device = SimpleNamespace(compute_capability=H100)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    monkeypatch.setitem(vars(np), "row_stack", np.vstack)


def name_of(case):
    build, *arguments = case
    return "-".join((build.__name__, *map(str, arguments)))


def compile_checked(build, *arguments):
    """Return the PTX of a kernel, having checked what must hold for all of them."""
    kernel = build(*arguments)
    variables = {}

    def record_types(function, *arguments, **options):
        result = compile_cuda(function, *arguments, **options)
        variables.update(result.type_annotation.typemap)
        return result

    compile_cuda = compiler.compile_cuda
    with mock.patch.object(compiler, "compile_cuda", record_types):
        ptx, _ = cuda.compile_ptx(kernel.function, kernel.parameters, cc=H100)

    assert {str(kind) for name, kind in variables.items() if INDEX.fullmatch(name)} == {"int64"}
    assert ".target sm_90" in ptx
    assert ".address_size 64" in ptx
    assert not re.search(r"\.param \.[sub]32", ptx), "A count is passed in 32 bits."
    declared = re.findall(r"\.param \.(\w+)", ptx)
    passed = ["f64" if code == "d" else "u64" for code in parameter_codes(kernel.parameters)]
    assert declared == passed, "A launch would pass other parameters than the kernel takes."
    assert not re.search(r"\.local\b|\bcall\b", ptx), "A pack or a step has left the registers."
    assert not re.search(r"\.ftz|\.approx", ptx), "Arithmetic is not IEEE's."
    return ptx


@pytest.mark.parametrize("case", ELEMENTWISE, ids=name_of)
def test_elementwise_kernel_has_wide_accesses_and_64_bit_indices(case):
    assert re.search(r"(ld|st)\.global\.v4\.u32", compile_checked(*case))


@pytest.mark.parametrize("case", TRANSPOSES, ids=name_of)
def test_transpose_fits_shared_memory_and_has_64_bit_indices(case):
    assert int(re.search(r"\.shared .*\[(\d+)\]", compile_checked(*case))[1]) <= 48 * 1024
