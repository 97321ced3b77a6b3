import numpy as np
import pytest

import onert_backend as ob


def test_new_arena_is_zero_filled_and_aligned(cpu):
    arena = cpu.allocate(1000)
    assert arena.address % 64 == 0
    assert not arena.tensor(0, 1000, "uint8").read().any()


@pytest.mark.parametrize("data_type", [kind for kind in ob.DataType if not kind.is_packed])
def test_fill_sets_the_tensor_and_no_other_byte(cpu, data_type):
    memory = np.full(256, 0xAB, np.uint8)
    expected = memory.copy()
    expected[8:].view(data_type.numpy)[:15] = 1
    cpu.wrap(memory).tensor(8, (3, 5), data_type).fill(1)
    assert memory.tolist() == expected.tolist()


def test_read_returns_a_copy_of_what_was_written(cpu):
    tensor, values = cpu.allocate(64).tensor(4, (2, 3), "int16"), np.arange(6).reshape(3, 2).T
    tensor.write(values)
    tensor.read()[:] = 0
    assert tensor.read().tolist() == values.tolist()


@pytest.mark.parametrize(
    ("offset", "cause"), [(52, "out of range"), (-4, "at least 0"), (2, "misaligned")]
)
def test_bad_view_is_refused(cpu, offset, cause):
    with pytest.raises(ob.InvalidInputError, match=cause):
        cpu.allocate(64).tensor(offset, 4, "float32")


def test_alignment_counts_from_the_address_of_wrapped_memory(cpu):
    arena = cpu.wrap(np.zeros(4, np.int64).view(np.uint8)[1:])
    assert arena.tensor(3, 1, "int32").read().tolist() == [0]
    with pytest.raises(ob.InvalidInputError, match="misaligned"):
        arena.tensor(0, 1, "int32")


@pytest.mark.parametrize("memory", [b"read-only", np.zeros((4, 4))[:, 1], [1, 2]])
def test_memory_that_cannot_be_an_arena_is_refused(cpu, memory):
    with pytest.raises(ob.InvalidInputError, match="memory"):
        cpu.wrap(memory)


@pytest.mark.parametrize("value", [300, 0.5, float("nan"), "7", 1j, [1, 2]])
def test_value_that_does_not_fit_is_refused(cpu, value):
    with pytest.raises(ob.InvalidInputError):
        cpu.allocate(2).tensor(0, 2, "int8").fill(value)


def test_closed_arena_refuses_use(cpu):
    with cpu.allocate(8) as arena:
        tensor = arena.tensor(0, 2, "int32")
    for use in (tensor.read, lambda: tensor.fill(1), lambda: arena.tensor(0, 1, "int8")):
        with pytest.raises(ob.StateError, match="closed"):
            use()


def test_calc_offset_matches_numpy_strides(cpu):
    tensor, strides = (
        cpu.allocate(96).tensor(0, (2, 3, 4), "int32"),
        np.zeros((2, 3, 4), "i4").strides,
    )
    for coords in np.ndindex(2, 3, 4):
        assert tensor.calc_offset(coords) == np.dot(coords, strides)
    with pytest.raises(ob.InvalidInputError, match="not a position"):
        tensor.calc_offset((0, 3, 0))


def test_host_memory_given_to_a_tensor_becomes_a_host_arena():
    tensor = ob.Tensor(ob.OperandInfo(2, "int8"))
    tensor.set_buffer(bytearray([3, 4]))
    arena = tensor.require_buffer().arena
    assert isinstance(arena, ob.HostArena)
    assert isinstance(arena, ob.Arena)
    assert arena.tensor(1, 1, "int8").read().tolist() == [4]


def test_closing_an_arena_spares_a_tensor_that_has_moved_on(cpu):
    with cpu.allocate(2) as arena:
        tensor = arena.tensor(0, 2, "int8")
        tensor.set_buffer(bytearray([3, 4]))
    assert tensor.read().tolist() == [3, 4]
