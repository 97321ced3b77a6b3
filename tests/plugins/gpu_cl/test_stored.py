"""What tensors in slices hold, and the operations on them."""

import numpy as np
import pytest

import onert_backend as ob
from tests.plugins.gpu_cl.support import STORAGE_TYPES, assert_stores, built, dense, values_of

SHAPE = (2, 3, 5, 6)
INFO = ob.OperandInfo(SHAPE, "float32")


@pytest.fixture(params=STORAGE_TYPES)
def storage_type(request):
    return request.param


@pytest.fixture
def backend(open_backend, storage_type):
    return open_backend(storage_type=storage_type)


@pytest.mark.parametrize("shape", [SHAPE, (1, 1, 1, 1), (1, 4, 1, 8), (3, 1, 2, 13)])
@pytest.mark.parametrize(
    ("data_type", "precision", "stored"),
    [
        ("float32", "F32", "float32"),
        ("float32", "F16", "float16"),
        ("float32", "F32_F16", "float16"),
        ("float16", "F32", "float32"),
        ("int32", "F16", "int32"),
        ("int8", "F32", "int8"),
    ],
)
def test_texels_follow_the_model(backend, storage_type, shape, data_type, precision, stored):
    tensor = built(backend, ob.OperandInfo(shape, data_type), precision=precision)
    assert tensor.descriptor == (stored, storage_type, "HWC" if shape[0] == 1 else "BHWC")
    assert_stores(backend, tensor, np.zeros(shape, stored))
    tensor.write(values := values_of(shape, data_type))
    assert_stores(backend, tensor, values.astype(stored))
    np.testing.assert_array_equal(
        tensor.read(), values.astype(stored).astype(data_type), strict=True
    )


@pytest.mark.parametrize("data_type", ob.DataType)
def test_every_data_type_keeps_its_values(backend, data_type):
    tensor = built(backend, ob.OperandInfo((3, 32) if data_type.is_packed else (3, 5), data_type))
    tensor.write(values := values_of(tensor.read().shape, data_type))
    assert tensor.read().tobytes() == values.tobytes()


def test_fill_zeroes_the_padding_that_an_earlier_tensor_dirtied(backend):
    manager = backend.memory_manager()
    tensors = []
    for index, channels in enumerate((8, 5)):
        tensors.append(manager.build_tensor(index, ob.OperandInfo((2, 3, 5, channels), "float32")))
        manager.start_lifetime(index)
        manager.finish_lifetime(index)
    manager.allocate()
    assert tensors[0].buffer == tensors[1].buffer
    tensors[0].fill(7)
    tensors[1].fill(3)
    assert_stores(backend, tensors[1], np.full((2, 3, 5, 5), 3, "float32"))


def test_operations_mix_stored_and_dense_tensors_on_the_device(backend, monkeypatch):
    values = values_of(SHAPE)
    planar = dense(backend, values.transpose(0, 3, 1, 2), layout="NCHW")
    half = dense(backend, np.zeros(SHAPE, "float16"))
    tensor = built(backend, INFO, layout="NHWC")
    other = built(backend, INFO, storage_type="TEXTURE_2D")
    with monkeypatch.context() as patch:
        patch.setattr(backend._device, "read", None)
        tensor.copy_from(planar)
        other.copy_from(tensor)
        tensor.accumulate(other)
        tensor.accumulate(tensor)
        half.copy_from(tensor)
        planar.copy_from(tensor)
    np.testing.assert_array_equal(half.read(), (4 * values).astype("float16"))
    np.testing.assert_array_equal(planar.read(), 4 * values.transpose(0, 3, 1, 2))


def test_stored_tensor_copies_to_and_from_another_backend(backend, cpu):
    values = values_of(SHAPE)
    tensor, target = built(backend, INFO), dense(cpu, np.zeros_like(values))
    tensor.copy_from(dense(cpu, values))
    target.copy_from(tensor)
    np.testing.assert_array_equal(target.read(), values)


def test_dynamic_tensor_is_laid_out_for_its_present_shape(backend, storage_type):
    tensor = built(backend, ob.OperandInfo((1, 1, 1, 1), "float32", max_shape=(3, 4, 6, 9)))
    tensor.apply_shape(SHAPE)
    tensor.write(values := values_of(SHAPE))
    assert tensor.descriptor == ("float32", storage_type, "BHWC")
    assert_stores(backend, tensor, values)


@pytest.mark.parametrize("precision", ["F32", "F16"])
def test_debug_mode_poisons_a_released_tensor(open_backend, storage_type, precision):
    backend = open_backend(storage_type=storage_type, precision=precision)
    registry = ob.TensorRegistry()
    with ob.TensorBuilder(registry, backend, debug=True) as builder:
        builder.register_tensor_info(0, INFO)
        builder.notify_first_use(0)
        builder.allocate()
        registry.non_const_tensors[0].fill(1)
        builder.notify_last_use(0)
        assert np.isnan(registry.non_const_tensors[0].read()).all()


def test_half_precision_keeps_optimizer_variables_in_float32(open_backend, storage_type, tmp_path):
    backend = open_backend(storage_type=storage_type, precision="F16")
    registry, adam = ob.TensorRegistry(), ob.Adam(learning_rate=0.5)
    start, g = values_of(SHAPE), values_of(SHAPE, seed=1) * np.float32(1e-5)
    with ob.TensorBuilder(registry, backend, optimizer=adam) as builder:
        builder.register_tensor_info(0, ob.OperandInfo(SHAPE, "float32", constant=True))
        builder.allocate()
        weights = registry.trainable_tensors[0]
        weights.write(start)
        adam.apply(weights, dense(backend, g), step=1)
        ob.save_checkpoint(registry, tmp_path / "run.safetensors")
        for tensor in (weights, *weights.opt_vars):
            tensor.fill(0)
        ob.load_checkpoint(registry, tmp_path / "run.safetensors")

        np.testing.assert_allclose(weights.read(), start - 0.5 * g / (g + 3.16e-6), atol=1e-4)
        assert_stores(backend, weights.opt_vars[1], np.float32(1 - 0.999) * (g * g))


@pytest.mark.parametrize("slot_texels", [1, 4, 10, 25, 40])
def test_tensor_larger_than_a_slot_is_worked_on_in_pieces(backend, monkeypatch, slot_texels):
    """The sizes cut the batch, the columns, the slices and the rows in turn."""
    monkeypatch.setattr("onert_backend_gpu_cl.places.SLOT_BYTES", 16 * slot_texels)
    values, nchw = values_of(SHAPE), ob.OperandInfo((2, 6, 3, 5), "float32")
    tensor = built(backend, INFO, layout="NHWC")
    other = built(backend, INFO, storage_type="TEXTURE_2D")
    tensor.write(values)
    other.fill(3)
    tensor.accumulate(other)
    assert_stores(backend, tensor, values + 3)
    for planar in (
        built(backend, nchw, layout="NCHW"),
        dense(backend, values_of(nchw.shape), layout="NCHW"),
    ):
        planar.copy_from(tensor)
        tensor.fill(0)
        tensor.copy_from(planar)
        np.testing.assert_array_equal(planar.read(), values.transpose(0, 3, 1, 2) + 3)
        assert_stores(backend, tensor, values + 3)


def test_float16_stored_as_float32_still_rounds_to_float16(backend):
    tensor = built(backend, ob.OperandInfo(SHAPE, "float16"), precision="F32")
    tensor.write(a := values_of(SHAPE, "float16"))
    tensor.accumulate(dense(backend, b := values_of(SHAPE, "float16", seed=1)))
    assert_stores(backend, tensor, (a + b).astype("float32"))


def test_stored_tensor_refuses_memory_of_another_kind(backend):
    with pytest.raises(ob.InvalidInputError, match="needs a"):
        built(backend, INFO).set_buffer(bytearray(4096))
