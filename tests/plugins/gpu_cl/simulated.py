"""Run by test_oclgrind.py in a process of its own, in which Oclgrind is the only driver."""

import pytest

from onert_backend import testing


@pytest.fixture(autouse=True)
def _fail_on_any_finding(backend, cl, capfd):
    """Oclgrind prints what it finds, carries on, and exits with 0."""
    assert "Oclgrind" in backend.queue.device.name
    assert backend.queue.device.type & cl.device_type.GPU  # So the work is cut as for one.
    yield
    backend.synchronize()
    if findings := capfd.readouterr().err:
        pytest.fail(f"Oclgrind reports:\n{findings}", pytrace=False)


class TestOclgrind(testing.BackendSuite):
    test_threads_work_at_once = None  # Oclgrind aborts when several of the host's threads use it.


class TestOclgrindTextures(testing.BuilderSuite):
    @pytest.fixture
    def backend(self, open_backend):
        return open_backend(storage_type="TEXTURE_2D")
