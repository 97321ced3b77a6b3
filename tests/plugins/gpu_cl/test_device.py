"""Finding a device, what it says when it cannot work, and how it computes."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import onert_backend as ob
from tests.plugins.gpu_cl.support import dense, values_of
from tests.support import run_python

OPEN_CPU_THEN_GPU_CL = """
import onert_backend as ob
ob.get_backend("cpu-numba").allocate(16)
try:
    ob.get_backend("gpu_cl")
except ob.BackendUnavailableError as error:
    print(error)
"""

EXIT_WITH_WORK_QUEUED = """
import atexit, os
os.environ["POCL_KERNEL_CACHE"] = "0"  # The first launch then takes long.
atexit.register(lambda: print(last.command_execution_status == 0))  # This runs after ours.
import onert_backend as ob, pyopencl as cl
backend = ob.get_backend("gpu_cl", storage_type="TEXTURE_2D")
manager = backend.memory_manager()
tensor = manager.build_tensor(0, ob.OperandInfo((1, 56, 56, 30), "float32"))
manager.start_lifetime(0)
manager.finish_lifetime(0)
manager.allocate()
tensor.fill(0.5)
last = cl.enqueue_marker(backend.queue)
"""


@pytest.mark.parametrize("ending", ["", "manager.deallocate(); del backend, manager, tensor"])
def test_queued_work_is_finished_before_the_process_exits(backend, ending):
    assert run_python(EXIT_WITH_WORK_QUEUED + ending) == "True"


def test_discovery_does_not_import_pyopencl():
    code = "import sys, onert_backend_gpu_cl; print('pyopencl' in sys.modules)"
    assert run_python(code) == "False"


def test_missing_package_says_what_to_install():
    message = run_python("import sys; sys.modules['pyopencl'] = None" + OPEN_CPU_THEN_GPU_CL)
    assert 'pip install ".[opencl]"' in message


@pytest.mark.usefixtures("cl")
def test_missing_driver_says_what_to_install(tmp_path):
    message = run_python(OPEN_CPU_THEN_GPU_CL, OCL_ICD_VENDORS=str(tmp_path))
    assert "found no OpenCL device" in message
    assert "apt install pocl-opencl-icd" in message


@pytest.mark.filterwarnings("ignore:Non-empty compiler output")
def test_device_that_cannot_build_kernels_is_unavailable(open_backend, backend, monkeypatch):
    monkeypatch.setattr("onert_backend_gpu_cl.programs._read", lambda file: "not OpenCL C")
    with pytest.raises(ob.BackendUnavailableError, match=r"can build kernels\. Install"):
        open_backend(context=backend.context)


def test_drivers_refusal_to_allocate_says_what_to_do(backend, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1 << 62))
    backend.max_allocation = 1 << 62
    with pytest.raises(ob.CapacityError, match=r"ran out of memory.*Close the arenas"):
        backend.allocate(1 << 60)
    assert backend.allocate(16).size == 16


def test_cpu_device_refuses_more_than_the_system_has_free(backend, cl, monkeypatch):
    if not backend.queue.device.type & cl.device_type.CPU:
        pytest.skip("the device has memory of its own")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    with pytest.raises(ob.CapacityError, match="1,000 are available"):
        backend.allocate(1001)


@pytest.mark.usefixtures("cl")
def test_check_replays_a_plan(cli, write):
    plan = write("id,lower,upper,size,offset\na,0,2,33,0\nb,1,3,7,33\nc,2,4,30,1\n")
    outcome = cli("check", plan, "--backend", "gpu_cl")
    assert outcome.status == 0
    assert "passed on gpu_cl" in outcome.out


@pytest.fixture(params=["CPU_GRAIN", "GPU_GRAIN"])
def fresh_backend(request, open_backend, backend, monkeypatch):
    """Builds its kernels anew, with the work cut as for either kind of device."""
    from onert_backend_gpu_cl import programs

    grain = getattr(programs, request.param)
    monkeypatch.setattr(programs, "CPU_GRAIN", grain)
    monkeypatch.setattr(programs, "GPU_GRAIN", grain)
    return lambda: open_backend(context=backend.context)


def test_work_items_take_several_runs_when_there_are_too_few(fresh_backend, monkeypatch):
    monkeypatch.setattr("onert_backend_gpu_cl.programs._MAX_WORK_ITEMS", 256)
    backend = fresh_backend()
    tensor = dense(backend, values := values_of(2_000_003))
    tensor.accumulate(dense(backend, values))
    np.testing.assert_array_equal(tensor.read(), 2 * values)


@pytest.mark.parametrize("fresh_backend", ["GPU_GRAIN"], indirect=True)
@pytest.mark.parametrize("widest", [1, 48])
def test_group_is_no_wider_than_the_device_allows(fresh_backend, cl, monkeypatch, widest):
    monkeypatch.setattr(cl.Device, "max_work_item_sizes", property(lambda _: [widest, 512, 512]))
    monkeypatch.setattr(
        cl, "enqueue_nd_range_kernel", enqueue := Mock(wraps=cl.enqueue_nd_range_kernel)
    )
    backend = fresh_backend()
    tensor = dense(backend, values := values_of(1001))
    tensor.accumulate(dense(backend, values))
    assert [call.args[3] for call in enqueue.call_args_list] == [(widest,)]
    np.testing.assert_array_equal(tensor.read(), 2 * values)


def test_driver_is_never_asked_to_fill_two_gibibytes(backend, cl, monkeypatch):
    size = 5 << 30
    monkeypatch.setattr(backend._device, "check_room", lambda size: None)
    monkeypatch.setattr(cl, "Buffer", lambda context, flags, size: SimpleNamespace(size=size))
    monkeypatch.setattr(cl, "enqueue_fill_buffer", fill := Mock())
    backend._device.allocate(size + 3)
    starts, sizes = zip(*(call.args[3:] for call in fill.call_args_list), strict=True)
    assert max(sizes) < 2 << 30
    assert [*starts, size + 3] == [0, *np.cumsum(sizes)]


def test_multiply_and_subtract_round_separately(backend):
    w, g = values_of(1001), values_of(1001, seed=1)
    weights = backend.tensor_types.trainable(ob.OperandInfo(1001, "float32"))
    weights.set_buffer(dense(backend, w).buffer)
    ob.SGD(learning_rate=0.3).apply(weights, dense(backend, g))
    np.testing.assert_array_equal(weights.read(), w - np.float32(0.3) * g)


def test_float64_works_on_a_device_without_it(backend, monkeypatch):
    monkeypatch.setattr(backend._device, "has_float64", False)
    monkeypatch.setattr(backend._device, "run", None)
    values = values_of(9, "float64")
    weights = backend.tensor_types.trainable(ob.OperandInfo(9, "float64"))
    weights.set_buffer(dense(backend, values).buffer)
    weights.accumulate(dense(backend, values))
    ob.SGD(learning_rate=1).apply(weights, dense(backend, values))
    np.testing.assert_array_equal(weights.read(), values)
