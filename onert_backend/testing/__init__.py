"""The conformance suite that any backend can run under pytest.

class TestMyBackend(BackendSuite):
    @pytest.fixture
    def backend(self):
        return ob.get_backend("mine")

Every expected value comes from NumPy or ml_dtypes.
"""

from onert_backend.testing.builder import BuilderSuite
from onert_backend.testing.kernels import KernelSuite
from onert_backend.testing.memory import MemorySuite
from onert_backend.testing.optimizers import OptimizerSuite

__all__ = ["BackendSuite", "BuilderSuite", "KernelSuite", "MemorySuite", "OptimizerSuite"]


class BackendSuite(MemorySuite, KernelSuite, BuilderSuite, OptimizerSuite):
    """All four parts. Subclass it under a name that starts with Test, with a `backend` fixture."""
