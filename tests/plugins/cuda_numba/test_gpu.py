"""Contexts, streams, lifetimes and interop, against a fake driver."""

import ctypes
import gc
import struct
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from cuda.core.utils import StridedMemoryView

import onert_backend as ob
from onert_backend_cuda_numba import driver, launching
from tests.plugins.cuda_numba.fake_driver import CAPACITY, STREAM_OF_GPU_1, FakeDriver

STREAM = 0x500


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.setattr(driver, "api", fake := FakeDriver())
    launching.load.cache_clear()
    driver.primary_context.cache_clear()
    yield fake
    gc.collect()  # The real driver must never be asked to free the fake's memory.
    launching.load.cache_clear()
    driver.primary_context.cache_clear()


@pytest.fixture
def backend(fake):
    return ob.get_backend("cuda-numba", stream=STREAM)


def array_like(tensor, **changes):
    interface = tensor.__cuda_array_interface__ | changes
    return SimpleNamespace(__cuda_array_interface__=interface, tensor=tensor)


@pytest.mark.parametrize("size", [0, 5])
def test_arena_is_zeroed_and_freed_when_closed(fake, backend, size):
    with backend.allocate(size) as arena:
        assert arena.tensor(0, size, "uint8").read().tolist() == [0] * size
    assert not fake.blocks


def test_out_of_memory_says_what_is_free_and_what_to_do(backend):
    with pytest.raises(ob.CapacityError, match=r"1,048,576 free\. Close the arenas"):
        backend.allocate(CAPACITY + 1)


def test_any_thread_may_work_and_keeps_its_own_context(fake, backend):
    def work():
        with backend.allocate(16) as arena:
            source, target = (arena.tensor(offset, 2, "int32") for offset in (0, 8))
            source.write([3, 4])
            target.copy_from(source)
            values = target.read().tolist()
        return values, fake.thread.contexts

    with ThreadPoolExecutor(1) as threads:
        assert threads.submit(work).result() == ([3, 4], [0])


def test_default_device_is_the_threads_current_one(fake):
    with driver.Using(1):
        backend = ob.get_backend("cuda-numba")
    assert backend.allocate(4).tensor(0, 1, "int32").__dlpack_device__() == (2, 1)


@pytest.mark.parametrize(
    ("stream", "handle"),
    [
        (None, 1),
        (0, 1),
        (STREAM, STREAM),
        (SimpleNamespace(cuda_stream=STREAM), STREAM),
        (SimpleNamespace(ptr=STREAM), STREAM),
        (SimpleNamespace(__cuda_stream__=lambda: (0, STREAM)), STREAM),
    ],
)
def test_array_interface_names_the_stream(fake, stream, handle):
    with ob.get_backend("cuda-numba", stream=stream).allocate(32) as arena:
        assert arena.tensor(8, (2, 3), "float32").__cuda_array_interface__ == {
            "version": 3,
            "shape": (2, 3),
            "typestr": "<f4",
            "data": (arena.address + 8, False),
            "strides": None,
            "stream": handle,
        }


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"device": 2}, "from 0 to 1"),
        ({"device": "cuda:0"}, "such as 0"),
        ({"stream": "fast"}, "raw handle"),
        ({"stream": STREAM_OF_GPU_1}, "device="),
    ],
)
def test_bad_option_is_refused(fake, options, advice):
    with pytest.raises(ob.OnertBackendError, match=advice):
        ob.get_backend("cuda-numba", **options)


@pytest.mark.parametrize("capability", [(5, 2), (6, 1), (7, 0), (7, 2)])
def test_gpu_too_old_for_the_compiler_is_unavailable(fake, cli, capability):
    fake.capabilities = [capability, (7, 5)]
    reason = "capability {}.{}, and the CUDA compiler needs 7.5".format(*capability)
    with pytest.raises(ob.BackendUnavailableError, match=reason):
        ob.get_backend("cuda-numba")
    assert reason in " ".join(cli("backends").out.split())
    assert ob.get_backend("cuda-numba", device=1).allocate(4).size == 4


def test_gpu_that_another_process_holds_is_unavailable(fake):
    fake.busy.add(0)
    with pytest.raises(ob.BackendUnavailableError, match="reserved for another process"):
        ob.get_backend("cuda-numba")


def test_missing_compiler_library_says_what_to_install(fake, monkeypatch):
    missing = mock.Mock(side_effect=RuntimeError("Failure finding libnvrtc.so"))
    monkeypatch.setattr("numba.cuda.cudadrv.nvrtc.get_supported_ccs", missing)
    with pytest.raises(ob.BackendUnavailableError, match=r"NVRTC\. Install"):
        ob.get_backend("cuda-numba")


def test_kernel_that_cannot_be_built_raises_our_error(fake, backend, monkeypatch):
    def fail(kernel):
        raise RuntimeError("Unsupported .version")

    monkeypatch.setattr("onert_backend_cuda_numba.launching._compile", fail)
    with pytest.raises(ob.BackendUnavailableError, match=r"fill_kernel on GPU 0: Unsupported"):
        backend.allocate(4).tensor(0, 1, "int32").fill(1)
    assert fake.thread.contexts == [0]


def test_launch_hands_the_driver_each_parameter_and_compiles_once(fake, backend, monkeypatch):
    compiler = mock.Mock(return_value=SimpleNamespace(handle=0xF0))
    monkeypatch.setattr(launching, "_compile", compiler)
    fake.parameter_count = 3
    with backend.allocate(8200) as arena:
        for offset, value in ((0, -1), (8, 5)):
            arena.tensor(offset, 1000, "int64").fill(value)
    two_blocks = [2, 1, 1, 256, 1, 1, 0]  # A thread takes 16 bytes.
    assert compiler.call_count == 1
    assert fake.launches == [
        (0xF0, two_blocks, STREAM, struct.pack("3q", arena.address, 1000, -1), 0),
        (0xF0, two_blocks, STREAM, struct.pack("3q", arena.address + 8, 1000, 5), 0),
    ]


def test_launch_spreads_a_row_and_a_step_over_parameters(fake, backend, monkeypatch):
    monkeypatch.setattr(launching, "_compile", lambda kernel: SimpleNamespace(handle=0xF0))
    fake.parameter_count = 18
    with backend.allocate(96) as arena:
        weight = backend.tensor_types.trainable(ob.OperandInfo(4, "float32"))
        for offset in (0, 32):  # The second launch must find it in its new place.
            weight.set_buffer(arena.buffer(offset, 16))
            ob.SGD(learning_rate=0.25).apply(weight, arena.tensor(16, 4, "float32"))
    row = 0, 4, arena.address + 32, arena.address + 16, 0, 0, 0
    step = 0.25, 1, 1, 0, 0, 0, 0, 0
    assert struct.unpack("10q8d", fake.launches[-1][3]) == (1, *row, 0, 0, *step)


def test_batch_uploads_its_table_once_and_holds_no_arena(fake, backend, monkeypatch):
    launches, registry = [], ob.TensorRegistry()
    monkeypatch.setattr(backend._device, "launch", lambda *arguments: launches.append(arguments))
    with backend.allocate(96) as arena:
        for index in range(3):
            weight = backend.tensor_types.trainable(ob.OperandInfo(4, "float32"))
            weight.set_buffer(arena.buffer(32 * index, 16))
            registry.set_trainable_tensor(index, weight)
            registry.set_gradient_tensor(index, arena.tensor(32 * index + 16, 4, "float32"))
        ob.SGD().apply(weight, registry.gradient_tensors[2])
        assert list(fake.blocks) == [arena.address]
        for _ in range(2):
            ob.SGD().apply_all(registry)
        assert (len(launches), len(fake.blocks)) == (3, 2)
    assert arena.address not in fake.blocks


def test_wrap_waits_for_the_producers_stream(fake, backend):
    tensor = backend.allocate(24).tensor(0, (2, 3), "float32")
    arena = backend.wrap(array_like(tensor, stream=0x900, strides=(4, 8)))
    assert (arena.size, fake.waits) == (24, [(STREAM, 0x900)])


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"strides": (24, 4)}, "contiguous"),
        ({"strides": (0, 4)}, "contiguous"),
        ({"strides": (-12, 4)}, "contiguous"),
        ({"data": (64, True)}, "read-only"),
        ({"data": (64, False)}, "not on GPU 0"),
    ],
)
def test_wrap_refuses_memory_that_it_cannot_use(backend, changes, reason):
    with pytest.raises(ob.InvalidInputError, match=reason):
        backend.wrap(array_like(backend.allocate(24).tensor(0, (2, 3), "float32"), **changes))


@pytest.mark.parametrize("export", [array_like, lambda tensor: tensor.__dlpack__()])
def test_exported_bytes_outlive_the_arena_but_not_the_consumer(fake, backend, export):
    with backend.allocate(16) as arena:
        consumer = export(arena.tensor(0, 4, "float32"))
    gc.collect()
    assert len(fake.blocks) == 1
    del consumer
    assert not fake.blocks


@pytest.mark.parametrize("data_type", ["float32", "bfloat16", "int8"])
def test_nvidias_reader_understands_the_capsule(fake, data_type):
    with ob.get_backend("cuda-numba", device=1, stream=STREAM).allocate(64) as arena:
        view = StridedMemoryView.from_dlpack(arena.tensor(8, (2, 3), data_type), stream_ptr=0x900)
        assert (view.ptr, view.shape, view.device_id) == (arena.address + 8, (2, 3), 1)
        assert (view.dtype, view.readonly) == (np.dtype(ob.DataType(data_type).numpy), False)
        assert fake.waits == [(0x900, STREAM)]


@pytest.mark.parametrize(
    ("version", "name", "at"), [(None, b"dltensor", 0), ((1, 0), b"dltensor_versioned", 32)]
)
def test_both_kinds_of_capsule_name_the_gpu(fake, version, name, at):
    class Head(ctypes.Structure):  # of a DLTensor
        _fields_ = (("data", ctypes.c_void_p), ("device", ctypes.c_int32 * 2))

    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    with ob.get_backend("cuda-numba", device=1).allocate(8) as arena:
        capsule = arena.tensor(0, 2, "int32").__dlpack__(max_version=version)
        head = Head.from_address(
            pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name) + at
        )
        assert (head.data, list(head.device)) == (arena.address, [2, 1])


@pytest.mark.parametrize("options", [{"copy": True}, {"dl_device": (1, 0)}])
def test_dlpack_refuses_to_copy(backend, options):
    with pytest.raises(BufferError, match="Use read"):
        backend.allocate(4).tensor(0, 1, "int32").__dlpack__(**options)
