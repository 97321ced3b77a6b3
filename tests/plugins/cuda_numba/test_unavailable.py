import pytest

from tests.support import run_python

REPORT = """
import onert_backend as ob
try:
    ob.get_backend("cuda-numba")
except ob.BackendUnavailableError as error:
    print(error)
assert ob.get_backend("cpu-numba").allocate(1).tensor(0, (), "uint8").read() == 0
"""

NO_PACKAGE = "import sys; sys.modules['numba_cuda'] = None"
NO_DRIVER = """
from cuda.bindings import driver
def fail(flags): raise RuntimeError("Failed to dlopen libcuda.so.1")
driver.cuInit = fail
"""
NO_GPU = """
from cuda.bindings import driver
driver.cuInit = lambda flags: (driver.CUresult.CUDA_ERROR_NO_DEVICE,)
"""
OLD_DRIVER = """
from cuda.bindings import driver
driver.cuInit = lambda flags: (driver.CUresult.CUDA_SUCCESS,)
driver.cuDriverGetVersion = lambda: (driver.CUresult.CUDA_SUCCESS, 11080)
"""


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        pytest.param(NO_PACKAGE, 'pip install ".[cuda]"', id="package"),
        pytest.param(NO_DRIVER, "no NVIDIA driver. Install", id="driver"),
        pytest.param(NO_GPU, "CUDA_VISIBLE_DEVICES", id="gpu"),
        pytest.param(OLD_DRIVER, "for CUDA 11. Install", id="old driver"),
    ],
)
def test_what_is_missing_is_named_and_other_backends_still_work(fault, advice):
    assert advice in run_python(fault + REPORT, NUMBA_ENABLE_CUDASIM="0")


def test_importing_the_plugin_loads_neither_numba_nor_the_driver():
    code = (
        "import sys, onert_backend_cuda_numba; print({'numba', 'cuda.bindings'} & {*sys.modules})"
    )
    assert run_python(code) == "set()"
