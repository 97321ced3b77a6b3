"""Run by test_simulator.py in a process of its own, as Numba reads the switch only at import."""

import pytest

import onert_backend as ob
from tests.plugins.cuda_numba.suite import CudaSuite


class TestSimulator(CudaSuite):
    @pytest.fixture
    def backend(self):
        return ob.get_backend("cuda-numba")

    def test_simulated_memory_does_not_pass_for_a_gpus(self, backend):
        tensor = backend.allocate(4).tensor(0, 1, "float32")
        assert not hasattr(tensor, "__cuda_array_interface__")
        with pytest.raises(BufferError, match="Use read"):
            tensor.__dlpack__()
