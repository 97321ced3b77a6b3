"""The cache of compiled kernels never hands out code that was compiled for something else."""

import pytest

from tests.support import run_python

KERNEL = """
from onert_backend.jit import kernel
from arithmetic.steps import combined

@kernel
def twice(values):
    return combined(values[0], values[0])
"""
STEP = """
from onert_backend.jit import step

@step
def combined(a, b):
    return a {} b
"""
USE = """
import logging, resource, signal, sys
import numpy as np
sys.dont_write_bytecode = True
sys.path.insert(0, sys.argv[1])
logging.basicConfig(stream=sys.stdout, level="INFO", format="%(message)s")
from arithmetic.kernels import twice
if sys.argv[2] == "full disk":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))
print([twice(np.array([3], data_type)) for data_type in sys.argv[3:]])
"""


@pytest.fixture
def use(tmp_path):
    (tmp_path / "arithmetic").mkdir()
    (tmp_path / "arithmetic/kernels.py").write_text(KERNEL)
    (tmp_path / "arithmetic/steps.py").write_text(STEP.format("+"))
    cache = str(tmp_path / "cache")
    return lambda *arguments: run_python(USE, tmp_path, *arguments, NUMBA_CACHE_DIR=cache)


def test_failed_write_after_an_upgrade_is_named_and_leaves_no_old_code_in_use(use, tmp_path):
    assert use("", "int64", "float64").endswith("[6, 6.0]")
    (tmp_path / "arithmetic/steps.py").write_text(STEP.format("*"))
    printed = use("full disk", "float64", "int64")
    assert f"Cannot write {tmp_path / 'cache'}" in printed
    assert printed.endswith("[9.0, 9]")
    assert use("", "float64", "int64").endswith("[9.0, 9]")
    assert use("", "int64", "float64") == "[9, 9.0]"  # Nothing was compiled this time.


def test_damaged_or_swapped_code_is_compiled_again(use, tmp_path):
    use("", "int64", "float64")
    first, second = tmp_path.rglob("*.code")
    code = second.read_bytes()
    first.write_bytes(code)
    second.write_bytes(code[:-1])
    printed = use("", "int64", "float64")
    assert (printed.count("Compiling"), printed.endswith("[6, 6.0]")) == (2, True)
