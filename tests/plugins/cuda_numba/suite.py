"""What must hold on any CUDA device, real or simulated."""

import gc
import weakref
from unittest import mock

import numpy as np
import pytest
from numba.cuda import to_device

import onert_backend as ob
from onert_backend.testing import BackendSuite
from onert_backend_cuda_numba.kernels.table import CHUNK


class CudaSuite(BackendSuite):
    @pytest.mark.parametrize("nhwc", [(2, 23, 47, 3), (2, 17, 16, 13), (2, 10, 13, 70)])
    def test_layout_change_spans_several_tiles(self, backend, nhwc):
        values = np.arange(np.prod(nhwc), dtype=np.int32).reshape(nhwc)
        nchw = values.transpose(0, 3, 1, 2)
        with backend.allocate(2 * values.nbytes) as arena:
            first = arena.tensor(0, nhwc, "int32", layout="NHWC")
            second = arena.tensor(values.nbytes, nchw.shape, "int32", layout="NCHW")
            first.write(values)
            second.copy_from(first)
            first.fill(0)
            first.copy_from(second)
            np.testing.assert_array_equal(second.read(), nchw)
            np.testing.assert_array_equal(first.read(), values)

    @pytest.mark.parametrize(("max_norm", "launches"), [(None, 1), (1, 2)])
    def test_all_weights_take_one_launch(self, backend, monkeypatch, max_norm, launches):
        lengths = [1, CHUNK, CHUNK + 1, 3, 2 * CHUNK - 1, 5]
        gradients = [np.arange(1, length + 1, dtype=np.float32) for length in lengths]
        registry, optimizer = ob.TensorRegistry(), ob.SGD(learning_rate=1)
        with ob.TensorBuilder(registry, backend, optimizer=optimizer) as builder:
            for index, length in enumerate(lengths):
                info = ob.OperandInfo(length, "float32", constant=True)
                builder.register_tensor_info(index, info)
                builder.register_backward_tensor_info(index, info)
                builder.notify_backward_first_use(index)
            builder.allocate()
            builder.allocate_backward()
            for index, values in enumerate(gradients):
                registry.gradient_tensors[index].write(values)
            launch = mock.Mock(wraps=backend._device.launch)
            monkeypatch.setattr(backend._device, "launch", launch)
            optimizer.apply_all(registry, max_norm=max_norm)
            actual = np.concatenate([each.read() for each in registry.trainable_tensors.values()])
        slopes = np.concatenate(gradients)
        assert launch.call_count == launches
        np.testing.assert_allclose(
            -actual, slopes / np.linalg.norm(slopes) if max_norm else slopes, 1e-5
        )

    def test_float64_rounds_to_a_half_only_once(self, backend):
        values = np.array([1 + 2**-11 + 2**-40])  # float32 would make this a tie
        with backend.allocate(16) as arena:
            wide, half = arena.tensor(0, 1, "float64"), arena.tensor(8, 1, "float16")
            wide.write(values)
            half.copy_from(wide)
            assert half.read() == values.astype(np.float16)

    def test_wrapped_memory_is_used_in_place(self, backend):
        memory = to_device(np.arange(8, dtype=np.float32))
        with backend.wrap(memory) as arena:
            arena.tensor(8, 3, "float32").fill(-1)
            backend.synchronize()
        assert memory.copy_to_host().tolist() == [0, 1, -1, -1, -1, 5, 6, 7]

    def test_wrapped_memory_lives_until_the_arena_is_closed(self, backend):
        memory = to_device(np.zeros(8))
        arena, alive = backend.wrap(memory), weakref.ref(memory)
        del memory
        gc.collect()
        assert alive() is not None
        arena.close()
        gc.collect()
        assert alive() is None

    def test_overlap_between_wrapped_arenas_is_seen(self, backend):
        values = np.arange(300, dtype=np.int32)
        memory = to_device(values)
        low, high = (backend.wrap(memory[at:]).tensor(0, 299, "int32") for at in (0, 1))
        high.accumulate(low)
        np.testing.assert_array_equal(high.read(), values[1:] + values[:-1])

    def test_host_memory_is_refused(self, backend):
        with pytest.raises(ob.InvalidInputError, match="wrap"):
            backend.wrap(np.zeros(4))
        tensor = backend.tensor_types.tensor(ob.OperandInfo((4,), "float64"))
        with pytest.raises(ob.InvalidInputError, match="an arena of cuda-numba"):
            tensor.set_buffer(np.zeros(4))

    def test_out_of_memory_leaves_the_backend_working(self, backend):
        with pytest.raises(ob.CapacityError, match="Close the arenas"):
            backend.allocate(1 << 60)
        assert backend.allocate(1).tensor(0, (), "uint8").read() == 0
