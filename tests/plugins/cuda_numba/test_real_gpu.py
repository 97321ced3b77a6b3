import gc

import numpy as np
import pytest
from numba import cuda

import onert_backend as ob
from tests.plugins.cuda_numba.suite import CudaSuite

try:
    ob.get_backend("cuda-numba")
except ob.BackendUnavailableError as error:
    pytest.skip(str(error), allow_module_level=True)


class TestRealGpu(CudaSuite):
    @pytest.fixture(params=["default stream", "own stream"])
    def backend(self, request):
        stream = cuda.stream() if request.param == "own stream" else None
        return ob.get_backend("cuda-numba", stream=stream)

    def test_indices_reach_past_four_gibibytes(self, backend):
        size = 2**32 + 37
        try:
            arena = backend.allocate(size)
        except ob.CapacityError as error:
            pytest.skip(str(error))
        with arena:
            arena.tensor(0, size - 1, "uint8").fill(7)
            assert arena.tensor(size - 64, 64, "uint8").read().tolist() == [7] * 63 + [0]

    @pytest.mark.parametrize("library", ["torch", "cupy"])
    def test_array_from_dlpack_shares_and_keeps_the_bytes(self, backend, library):
        module = pytest.importorskip(library)
        with backend.allocate(16) as arena:
            tensor = arena.tensor(0, 4, "float32")
            array = module.from_dlpack(tensor)
            tensor.fill(3)
            backend.synchronize()
        del tensor
        gc.collect()
        backend.allocate(16)
        assert array.tolist() == [3] * 4

    def test_numba_reads_the_array_interface(self, backend):
        with backend.allocate(16) as arena:
            arena.tensor(0, 4, "float32").fill(3)
            array = cuda.as_cuda_array(arena.tensor(4, 3, "float32"))
        np.testing.assert_array_equal(array.copy_to_host(), [3, 3, 3])
