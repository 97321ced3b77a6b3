import pytest

import onert_backend as ob
from onert_backend.testing import BackendSuite


class TestFileBackend(BackendSuite):
    @pytest.fixture
    def backend(self):
        return ob.get_backend("file")
