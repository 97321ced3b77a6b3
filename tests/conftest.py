import os

import pytest
from hypothesis import HealthCheck, settings

import onert_backend as ob
from onert_backend.cli import main
from tests.support import SHARED, Outcome

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    # PyTorch's threads spin while they wait, which slows its tests on a busy machine. This is a
    # hook because the benchmarks import this module, and must time PyTorch as it comes.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # A pytest that a test starts is no worker. If it were, pytest-benchmark would time nothing.
    os.environ.pop("PYTEST_XDIST_WORKER", None)


@pytest.fixture(autouse=True)
def _core_alone(request, monkeypatch):
    """The core's tests run with the TFLite Micro plugin blocked, in child processes too."""
    if not (request.node.get_closest_marker("tflm") or "tflm" in request.path.parts):
        monkeypatch.setenv("ONERT_BACKEND_BLOCKED_PLUGINS", "tflm")


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return SHARED


@pytest.fixture
def cpu():
    return ob.get_backend("cpu-numba")


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    """Save text or bytes, exactly as given, and return the path."""

    def save(content, name="trace.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
