import pytest

from onert_backend import testing
from tests.plugins.gpu_cl.support import IMAGE_TYPES


class TestGpuCl(testing.BackendSuite):
    """The whole suite, with the default options."""


class TestImageStorage(testing.BuilderSuite):
    @pytest.fixture(params=IMAGE_TYPES)
    def backend(self, open_backend, request):
        return open_backend(storage_type=request.param)
