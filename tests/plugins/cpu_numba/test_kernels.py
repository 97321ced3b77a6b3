import copy
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import onert_backend as ob
from onert_backend.testing import BackendSuite
from onert_backend.testing.reference import norm_of
from onert_backend.testing.support import PLAIN_TYPES, assert_holds, guarded, random_values
from tests.support import run_python
from tests.training.test_optimizers import DeviceBackend, built


class TestConformance(BackendSuite):
    @pytest.fixture
    def backend(self):
        return ob.get_backend("cpu-numba")


@pytest.mark.parametrize("data_type", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("size", [100_000, 5 << 20, 17 << 20], ids=["kernel", "threads", "streams"])
def test_large_tensors_are_filled_copied_and_added(cpu, data_type, size):
    values = random_values((size // np.dtype(data_type).itemsize + 3,), data_type)
    with guarded(cpu, values, skew=3) as target, guarded(cpu, values, skew=2) as source:
        target.fill(7)
        assert_holds(target, np.full_like(values, 7))
        target.copy_from(source)
        target.accumulate(source)
        assert_holds(target, values + values)


@pytest.mark.parametrize(
    "nhwc", [(1, 701, 703, 3), (3, 97, 89, 67), (5, 1, 3, 99_991), (1, 1, 5, 299_993)]
)
def test_large_tensors_change_layout_in_threads(cpu, nhwc):
    values = random_values(nhwc, "float32")
    nchw = values.transpose(0, 3, 1, 2)
    with (
        guarded(cpu, values, layout="NHWC") as a,
        guarded(cpu, np.zeros_like(nchw), layout="NCHW") as b,
    ):
        b.copy_from(a)
        assert_holds(b, nchw)
        a.fill(0)
        a.copy_from(b)
        assert_holds(a, values)


def test_rebound_tensor_forgets_its_old_memory(cpu):
    old, new = np.zeros(4, np.float32), np.zeros(4, np.float32)
    tensor = cpu.wrap(old).tensor(0, 4, "float32")
    tensor.fill(1)
    tensor.set_buffer(new)
    tensor.fill(2)
    assert (old.tolist(), new.tolist()) == ([1] * 4, [2] * 4)


def test_large_kernels_run_from_several_threads_at_once(cpu):
    def work(number):
        tensor = cpu.allocate(8 << 20).tensor(0, 2 << 20, "float32")
        tensor.fill(number)
        return np.unique(tensor.numpy()).tolist()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(8))) == [[number] for number in range(8)]


def test_large_kernels_run_in_a_forked_child_and_at_exit():
    code = """
import atexit, os, signal, onert_backend as ob
tensor = ob.get_backend("cpu-numba").allocate(32 << 20).tensor(0, 8 << 20, "float32")
tensor.fill(1)
if os.fork() == 0:
    signal.alarm(60)
    tensor.fill(2)
    os._exit(int(tensor.numpy().min()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
atexit.register(lambda: (tensor.fill(3), print(tensor.numpy().min())))
"""
    assert run_python(code).split() == ["2", "3.0"]


def outcome(operation, target, source):
    try:
        getattr(target, operation)(source)
    except ob.InvalidInputError as error:
        return str(error).replace("CpuTensor", "Tensor")
    return target.read().tobytes()


def test_shortcuts_do_and_refuse_just_what_the_general_way_does():
    infos = [
        *(
            ob.OperandInfo(shape, data_type)
            for shape in ((2, 2, 2, 2), (2, 3, 2, 4), (2, 4, 3, 2), (48,), (2, 0, 2, 2))
            for data_type in ("float32", "float16", "int8", "bool", "int4")
        ),
        ob.OperandInfo((48,), "int8", quantization=ob.Quantization(0.5)),
    ]
    forms = list(itertools.product(infos, ob.Layout))

    def made(tensor_type, form, seed):
        tensor = tensor_type(form[0], layout=form[1])
        tensor.set_buffer(bytearray(tensor.total_size))
        tensor.fill(0)  # A shortcut is tried only on a tensor that has been used.
        tensor.write(np.random.default_rng(seed).integers(0, 2, tensor.array_shape))
        return tensor

    types = ob.get_backend("cpu-numba").tensor_types.tensor, ob.Tensor
    targets, sources = ([[made(t, form, seed) for t in types] for form in forms] for seed in (0, 1))
    for (ours, plain), (source, plain_source) in itertools.product(targets, sources):
        for operation in ("copy_from", "accumulate"):
            assert outcome(operation, ours, source) == outcome(operation, plain, plain_source)


@pytest.mark.parametrize("shift", [-4, 4])
def test_used_tensors_that_overlap_take_no_shortcut(cpu, shift):
    arena = cpu.allocate(1024)
    target, source = (arena.tensor(offset, 100, "int32") for offset in (64, 64 + shift))
    for tensor in (target, source):
        tensor.fill(1)
    target.accumulate(source)
    assert_holds(target, np.full(100, 2, np.int32))


@pytest.mark.parametrize(
    ("optimizer", "data_type"),
    [(ob.AdamW(), "float32"), (ob.AdamW(master_weights=True), "bfloat16")],
)
def test_large_updates_in_threads_give_the_bits_of_numpy(cpu, optimizer, data_type):
    start = [random_values((count,), data_type) for count in (3, (2 << 20) + 5, 65_537)]
    ours, plain = (built(backend, optimizer, start) for backend in (cpu, DeviceBackend()))
    for registry in (ours, plain):
        for index, gradient in registry.gradient_tensors.items():
            gradient.write(start[index][::-1])
        optimizer.apply(registry.trainable_tensors[1], registry.gradient_tensors[1], step=1)
        norm = optimizer.apply_all(registry, step=2, max_norm=1e9, scale=0.25)
        assert norm == pytest.approx(norm_of(start) / 4, rel=1e-12)
    for index, weight in ours.trainable_tensors.items():
        expected = plain.trainable_tensors[index]
        for a, b in zip((weight, *weight.opt_vars), (expected, *expected.opt_vars), strict=True):
            assert_holds(a, b.read())


def test_deep_copy_of_a_trained_registry_keeps_its_values(cpu):
    optimizer = ob.SGD(learning_rate=1)
    registry = built(cpu, optimizer, [np.zeros(4, np.float32)])
    optimizer.apply_all(registry)
    snapshot = copy.deepcopy(registry)
    optimizer.apply_all(registry)
    assert [r.trainable_tensors[0].read()[0] for r in (snapshot, registry)] == [-1, -2]


@pytest.mark.parametrize("count", [5, 100_003, (4 << 20) + 3], ids=["small", "kernel", "threads"])
@pytest.mark.parametrize("data_type", PLAIN_TYPES)
def test_used_tensor_is_filled_as_numpy_fills(cpu, data_type, count):
    if data_type.is_float:
        # Rounding the second to float32 on its way would make it a tie between two halves.
        numbers = [0.1, 1 + 2**-11 + 2**-40, -0.0, 7, 1e-8]
    else:
        limits = np.iinfo("uint8" if data_type == "bool" else data_type.numpy)
        numbers = [0, 1] if data_type == "bool" else [1, limits.max, limits.min]
    with guarded(cpu, np.zeros(count, data_type.numpy)) as tensor:
        for number in numbers:
            tensor.fill(number)
            assert_holds(tensor, np.full(count, np.array(number).astype(data_type.numpy)))


@pytest.mark.parametrize("data_type", ["float32", "float64", "float16", "bfloat16"])
def test_repeated_descent_gives_the_bits_of_numpy(cpu, data_type):
    optimizer = ob.SGD(learning_rate=0.3)
    start = [random_values((67,), data_type)]
    weights = []
    for backend in (cpu, DeviceBackend()):
        registry = built(backend, optimizer, start)
        weights.append(registry.trainable_tensors[0])
        registry.gradient_tensors[0].write(start[0][::-1])
        for _ in range(3):
            optimizer.apply(weights[-1], registry.gradient_tensors[0])
    assert_holds(weights[0], weights[1].read())
