import os
from functools import partial

import pytest

import onert_backend as ob


@pytest.fixture(scope="session")
def open_backend():
    """Open gpu_cl with some options. CI installs a driver, so there a missing one is a failure."""
    try:
        ob.get_backend("gpu_cl")
    except ob.BackendUnavailableError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    return partial(ob.get_backend, "gpu_cl")


@pytest.fixture
def backend(open_backend):
    return open_backend()


@pytest.fixture
def cl(open_backend):
    import pyopencl
    import pyopencl.array

    return pyopencl
