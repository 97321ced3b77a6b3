"""Optimizer steps on tensors in slices: their precision, their memory and their launches."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

import onert_backend as ob
from onert_backend.testing.reference import norm_of, trained
from tests.plugins.gpu_cl.support import STORAGE_TYPES, assert_only_we_hold, dense, values_of

SHAPES = [(2, 3, 5, 6), (7,), (), (3, 9)]
MIB = 1 << 20


@contextmanager
def model(backend, optimizer, shapes=SHAPES, data_type="float32"):
    """Yield a registry with a weight and a gradient of each shape."""
    registry = ob.TensorRegistry()
    with ob.TensorBuilder(registry, backend, optimizer=optimizer) as builder:
        for index, shape in enumerate(shapes):
            info = ob.OperandInfo(shape, data_type, constant=True)
            builder.register_tensor_info(index, info)
            builder.register_backward_tensor_info(index, info)
            builder.notify_backward_first_use(index)
        builder.allocate()
        builder.allocate_backward()
        yield registry


def randomize(tensors, seed):
    for index, tensor in tensors.items():
        tensor.write(values_of(tensor.shape, tensor.data_type, seed + index))
    return [tensor.read() for tensor in tensors.values()]


@pytest.mark.parametrize("precision", ["F16", "F32_F16"])
@pytest.mark.parametrize("storage_type", ["BUFFER", "TEXTURE_2D"])
@pytest.mark.parametrize(
    ("optimizer", "slope"),
    [(ob.Adam(learning_rate=1e-4, epsilon=0), 1e-9), (ob.SGD(learning_rate=1e-10), 1e6)],
    ids=["gradient below a half's range", "gradient above it"],
)
def test_half_precision_loses_no_step(open_backend, precision, storage_type, optimizer, slope):
    backend = open_backend(precision=precision, storage_type=storage_type)
    with model(backend, optimizer, [(3, 5)]) as registry:
        weight, gradient = registry.trainable_tensors[0], registry.gradient_tensors[0]
        weight.fill(1)
        gradient.fill(slope)
        for step in range(1, 21):
            optimizer.apply(weight, gradient, step=step)
        np.testing.assert_allclose(weight.read(), 1 - 20e-4, atol=1e-6)


def test_half_precision_still_narrows_all_that_is_not_trained(open_backend):
    backend, constant = open_backend(precision="F16"), ob.OperandInfo(4, "float32", constant=True)
    training, inference = ob.TensorRegistry(), ob.TensorRegistry()
    builder = ob.TensorBuilder(training, backend, optimizer=ob.Adam())
    builder.register_tensor_info(0, constant, trainable=False)
    builder.register_tensor_info(1, ob.OperandInfo(4, "float32"))
    ob.TensorBuilder(inference, backend).register_tensor_info(0, constant)
    for tensor in (
        training.trainable_tensors[0],
        training.non_const_tensors[1],
        inference.trainable_tensors[0],
    ):
        assert tensor.descriptor.data_type == "float16"


def test_stepping_a_weight_that_was_built_for_inference_warns(open_backend):
    with model(open_backend(precision="F16"), None) as registry:
        with pytest.warns(RuntimeWarning, match="Give the builder its optimizer"):
            ob.SGD().apply(registry.trainable_tensors[0], registry.gradient_tensors[0])
        with pytest.warns(RuntimeWarning, match="Give the builder its optimizer"):
            ob.SGD().apply_all(registry)


@pytest.mark.parametrize("precision", ["F32", "F16"])
@pytest.mark.parametrize("storage_type", STORAGE_TYPES)
def test_clipped_steps_on_master_weights_follow_pytorch(
    open_backend, monkeypatch, storage_type, precision
):
    monkeypatch.setattr("onert_backend_gpu_cl.places.SLOT_BYTES", 16 * 25)
    optimizer = ob.AdamW(weight_decay=0.5, master_weights=True)
    backend = open_backend(storage_type=storage_type, precision=precision)
    with model(backend, optimizer, data_type="float16") as registry:
        start, steps = randomize(registry.trainable_tensors, 0), []
        for step in (1, 2, 3):
            steps.append(randomize(registry.gradient_tensors, 10 * step))
            norm = optimizer.apply_all(registry, step=step, max_norm=1)
            assert norm == pytest.approx(norm_of(steps[-1]), 1e-6)
        expected = trained(optimizer, start, steps, max_norm=1)
        for weight, values in zip(registry.trainable_tensors.values(), expected, strict=True):
            master = weight.opt_vars[-1].read()
            np.testing.assert_allclose(master, values, 1e-6)
            np.testing.assert_array_equal(weight.read(), master.astype("float16"))


@pytest.mark.parametrize("storage_type", STORAGE_TYPES)
def test_work_on_large_tensors_takes_only_the_staging_slots(
    open_backend, cl, monkeypatch, storage_type
):
    backend, adam, shape = open_backend(storage_type=storage_type), ob.Adam(), (2, 48, 48, 127)
    with model(backend, adam, [shape]) as registry:
        weight, gradient = registry.trainable_tensors[0], registry.gradient_tensors[0]
        assert weight.descriptor.storage_type == storage_type
        monkeypatch.setattr(cl, "Buffer", buffers := mock.Mock(wraps=cl.Buffer))
        gradient.write(values := values_of(shape))
        weight.copy_from(gradient)
        gradient.accumulate(weight)
        adam.apply(weight, gradient, step=1)
        adam.apply_all(registry, step=2, max_norm=1e9)
        np.testing.assert_allclose(weight.read(), values - 2e-3, 1e-6)
    assert sum(call.args[2] for call in buffers.call_args_list) <= 1.1 * MIB < values.nbytes / 2


@pytest.mark.parametrize(
    ("max_norm", "expected"), [(None, ["update"]), (1, ["add_squares", "update"])]
)
def test_all_weights_in_buffers_take_one_launch(backend, max_norm, expected):
    with (
        model(backend, ob.AdamW()) as registry,
        mock.patch.object(backend._device, "run", wraps=backend._device.run) as run,
    ):
        ob.AdamW().apply_all(registry, max_norm=max_norm)
    assert [call.args[0].kernel.name for call in run.call_args_list] == expected


def test_padding_that_a_hosts_kernel_dirtied_is_not_in_the_norm(backend, cl):
    with model(backend, ob.SGD(), [(3, 5)]) as registry:
        gradient = registry.gradient_tensors[0]
        cl.enqueue_fill_buffer(backend.queue, gradient.cl_memory, np.float32(2), 0, 3 * 8 * 4)
        assert ob.SGD().apply_all(registry, max_norm=1) == pytest.approx(2 * 15**0.5)


def test_norm_whose_square_overflows_float32_is_still_right(backend):
    with model(backend, ob.SGD(), [(4, 4)]) as registry:
        registry.gradient_tensors[0].fill(1e30)
        assert ob.SGD().apply_all(registry, max_norm=1) == pytest.approx(4e30)


def test_variable_that_the_host_stored_as_halves_still_works(backend):
    manager, info = backend.memory_manager(), ob.OperandInfo(5, "float32")
    weight = manager.build_trainable_tensor(0, info)
    weight.append_opt_var(manager.build_tensor(1, info, precision="F16"))
    for index in (0, 1):
        manager.start_lifetime(index)
    manager.allocate()
    for _ in range(2):
        ob.SGD(learning_rate=1, momentum=0.5).apply(weight, dense(backend, np.ones(5, "float32")))
    np.testing.assert_array_equal(weight.read(), np.full(5, -2.5))


def test_batch_does_not_keep_a_closed_arena_alive(backend, cl):
    with model(backend, ob.Adam()) as registry:
        ob.Adam().apply_all(registry, max_norm=1)
        tensors = registry.trainable_tensors[0], registry.gradient_tensors[0]
        watched = [cl.MemoryObject.from_int_ptr(tensor.cl_memory.int_ptr) for tensor in tensors]
    backend.synchronize()
    assert_only_we_hold(watched)
