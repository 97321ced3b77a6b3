import pytest

from tests.binding.models import residual
from tests.plugins.gpu_cl.conftest import open_backend  # noqa: F401


@pytest.fixture(params=["cpu-numba", "gpu_cl"])
def backend(request):
    """The CUDA simulator needs a process of its own: see test_bind.py."""
    if request.param == "gpu_cl":
        return request.getfixturevalue("open_backend")()
    return request.getfixturevalue("cpu")


@pytest.fixture
def path(write):
    return write(residual(), "residual.tflite")
