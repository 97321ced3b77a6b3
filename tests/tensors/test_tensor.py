import ctypes
import gc

import numpy as np
import pytest

import onert_backend as ob


def weight(shape=(2, 3), data_type="float32", **options):
    tensor = ob.TrainableTensor(ob.OperandInfo(shape, data_type, constant=True), **options)
    tensor.set_buffer(np.zeros(64))
    return tensor


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, ob.Tensor.numpy])
def test_array_shares_the_bytes_and_keeps_them_alive(cpu, export):
    with cpu.allocate(8 << 20) as arena:
        tensor = arena.tensor(64, (1024, 1024), "float32")
        array = export(tensor)
        tensor.fill(3)
    del arena, tensor
    gc.collect()
    assert (array == 3).all()


@pytest.mark.parametrize(
    ("version", "name", "at"), [(None, b"dltensor", 0), ((1, 0), b"dltensor_versioned", 32)]
)
def test_bfloat16_is_exported_as_dlpack_defines_it(cpu, version, name, at):
    class DLTensor(ctypes.Structure):
        _fields_ = (
            ("data", ctypes.c_void_p),
            ("device", ctypes.c_int32 * 2),
            ("ndim", ctypes.c_int32),
            ("code", ctypes.c_uint8),
            ("bits", ctypes.c_uint8),
        )

    arena = cpu.allocate(8)
    capsule = arena.tensor(2, 3, "bfloat16").__dlpack__(max_version=version)
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    seen = DLTensor.from_address(
        get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name) + at
    )
    assert (seen.data, seen.ndim, seen.code, seen.bits) == (arena.address + 2, 1, 4, 16)


def test_unbound_tensor_refuses_use():
    tensor = ob.Tensor(ob.OperandInfo((2, 3), "float32"))
    for use in (tensor.read, tensor.numpy, lambda: weight().copy_from(tensor)):
        with pytest.raises(ob.StateError, match="no memory yet"):
            use()


def test_buffer_that_is_too_small_leaves_the_old_one():
    tensor = weight()
    tensor.fill(2)
    with pytest.raises(ob.InvalidInputError, match="needs 24 bytes"):
        tensor.set_buffer(bytearray(23))
    assert (tensor.read() == 2).all()


def test_packed_tensor_is_read_as_bytes_and_addressed_by_block(cpu):
    tensor = cpu.allocate(136).tensor(0, (2, 64), "q8_0")
    assert (tensor.read().shape, tensor.calc_offset((1, 40))) == ((136,), 3 * 34)


def test_fill_buffer_takes_exactly_its_bytes():
    tensor, values = weight(), np.arange(6, dtype=np.float32)
    tensor.fill_buffer(values.tobytes())
    for wrong in (bytes(23), bytes(25), values[:5], values.astype(np.int32), "text"):
        with pytest.raises(ob.InvalidInputError):
            tensor.fill_buffer(wrong)
    assert tensor.read().ravel().tolist() == values.tolist()


def test_trainable_tensor_is_never_reshaped_or_dynamic():
    with pytest.raises(ob.StateError, match="cannot be reshaped"):
        weight().apply_shape((3, 2))
    with pytest.raises(ob.InvalidInputError, match="cannot be dynamic"):
        ob.TrainableTensor(ob.OperandInfo((2,), "float32", dynamic=True))


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda: ob.SGD().apply(weight(trainable=False), weight()), "frozen"),
        (lambda: ob.SGD().apply(weight(data_type="int32"), weight()), "frozen"),
        (lambda: ob.SGD().apply(weight(), weight((3, 2))), "does not fit"),
        (lambda: ob.SGD().apply(weight(), weight(data_type="float16")), "data type"),
        (lambda: ob.SGD().apply(np.zeros(6), weight()), "trainable tensor"),
        (lambda: ob.Adam().apply(weight(), weight(), step=1), "2 optimizer variables"),
        (lambda: ob.Adam().apply(weight(), weight(), step=0), "at least 1"),
        (lambda: ob.Adam(beta1=1), "beta1"),
        (lambda: weight().append_opt_var(weight((6,))), "same shape"),
        (lambda: weight().write(np.zeros(6)), "of shape"),
    ],
)
def test_misuse_of_a_weight_is_refused(misuse, cause):
    with pytest.raises(ob.OnertBackendError, match=cause):
        misuse()


def test_copy_is_checked_again_when_either_tensor_changes():
    def on_host(shape):
        tensor = ob.Tensor(ob.OperandInfo(shape, "float32", max_shape=(9,)))
        tensor.set_buffer(np.zeros(9, "float32"))
        return tensor

    target = on_host((4,))
    source = on_host((4,))
    target.copy_from(source)
    for changed in (source, target):
        changed.apply_shape((5,))
        with pytest.raises(ob.InvalidInputError, match="does not fit"):
            target.copy_from(source)
        changed.apply_shape((4,))
    with pytest.raises(ob.InvalidInputError, match="Expected a tensor"):
        target.copy_from(np.zeros(4))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("value", "expected"), [(65504, 65504), (1e6, np.inf), (-1e300, -np.inf)])
def test_fill_overflows_to_infinity_in_silence(value, expected):
    tensor = ob.HostArena(bytearray(4)).tensor(0, 2, "float16")
    tensor.fill(value)
    assert tensor.read().tolist() == [expected] * 2


def test_fill_sees_a_change_in_the_array_that_it_was_given_before():
    tensor = ob.HostArena(bytearray(8)).tensor(0, 2, "float32")
    value = np.array(1.0)
    tensor.fill(value)
    value += 1
    tensor.fill(value)
    assert tensor.read().tolist() == [2, 2]
