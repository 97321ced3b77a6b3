from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import onert_backend as ob
from onert_backend.testing import BackendSuite
from onert_backend.testing.support import assert_holds, guarded, random_values
from tests.support import run_python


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
