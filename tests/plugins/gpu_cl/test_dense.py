"""The dense walk: its edges, its padding, and the launches that it keeps."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onert_backend as ob
from onert_backend.testing.support import assert_holds, guarded, random_values
from tests.plugins.gpu_cl.support import assert_only_we_hold, assert_stores, built, dense, values_of


@settings(max_examples=40)
@given(
    batch=st.integers(1, 3),
    pixels=st.integers(1, 150),
    channels=st.sampled_from([1, 2, 3, 7, 8, 9, 31, 72]),
    skew=st.integers(0, 4),
)
def test_layout_changes_at_any_size(backend, batch, pixels, channels, skew):
    values = random_values((batch, pixels, 9, channels), "float32")
    nchw = values.transpose(0, 3, 1, 2)
    with (
        guarded(backend, values, layout="NHWC", skew=skew) as first,
        guarded(backend, np.zeros_like(nchw), layout="NCHW", skew=0) as second,
    ):
        second.copy_from(first)
        assert_holds(second, nchw)
        first.fill(0)
        first.copy_from(second)
        assert_holds(first, values)


@pytest.mark.parametrize("shape", [(1, 1, 3, 1), (3, 1, 1, 7), (1, 5, 3, 4), (1, 41, 37, 10)])
def test_slices_are_worked_on_whole_and_their_padding_is_zeroed(backend, cl, shape):
    def dirty(**options):
        tensor = built(backend, ob.OperandInfo(shape, "float32"), **options)
        memory = tensor.cl_memory
        cl.enqueue_fill_buffer(backend.queue, memory, np.uint8(0x3C), 0, memory.size)
        return tensor

    total, term, half = dirty(), dirty(), dirty(precision="F16")
    expected = 2 * total.read()
    total.accumulate(term)
    half.copy_from(term)
    assert_stores(backend, total, expected)
    assert_stores(backend, half, term.read().astype("float16"))


def test_kept_launches_keep_their_own_arguments(backend):
    a, b, c = (dense(backend, np.full(9, value, "float32")) for value in (1, 10, 100))
    for _ in range(2):
        a.accumulate(b)
        a.accumulate(c)
        b.accumulate(c)
    assert_holds(a, np.full(9, 321, "float32"))


def test_fill_tells_apart_values_that_compare_equal(backend):
    tensor = dense(backend, values_of(9))
    for value in (0.0, -0.0, 3, 3, 0.0):
        tensor.fill(value)
        assert_holds(tensor, np.full(9, value, "float32"))


@pytest.mark.parametrize("moved", ["target", "source"])
def test_kept_launches_follow_a_tensor_to_new_memory(backend, moved):
    weight = backend.tensor_types.trainable(ob.OperandInfo(9, "float32"))
    weight.set_buffer(dense(backend, np.zeros(9, "float32")).buffer)
    gradient = dense(backend, np.ones(9, "float32"))

    def work():
        weight.fill(1)
        weight.accumulate(gradient)
        ob.SGD(learning_rate=3).apply(weight, gradient)

    work()
    (weight if moved == "target" else gradient).set_buffer(
        dense(backend, np.full(9, 5, "float32")).buffer
    )
    work()
    assert_holds(weight, 1 - 2 * gradient.read())


def test_kept_launches_do_not_keep_a_closed_arena_alive(backend, cl):
    weight = backend.tensor_types.trainable(ob.OperandInfo((1, 2, 2, 2), "float32"), layout="NCHW")
    weight.set_buffer(backend.allocate(32).buffer(0, 32))
    with backend.allocate(32) as arena:
        same, other = (arena.tensor(0, weight.shape, "float32", layout=k) for k in ("NCHW", "NHWC"))
        same.fill(1)
        weight.accumulate(same)
        weight.copy_from(other)
        ob.SGD().apply(weight, same)
        watched = cl.MemoryObject.from_int_ptr(arena.cl_memory.int_ptr)
    backend.synchronize()
    assert_only_we_hold([watched])


def test_kept_step_is_not_reused_when_a_variable_changes_its_role(backend):
    with backend.allocate(256) as arena:
        weight = backend.tensor_types.trainable(ob.OperandInfo(4, "float16"))
        weight.set_buffer(arena.buffer(0, 8))
        weight.append_opt_var(variable := arena.tensor(128, 4, "float32"))
        gradient = dense(backend, np.ones(4, "float16"))
        ob.SGD(learning_rate=1, momentum=0.5).apply(weight, gradient)
        ob.SGD(learning_rate=2, master_weights=True).apply(weight, gradient)
        assert_holds(weight, np.full(4, -3, "float16"))
        assert_holds(variable, np.full(4, -3, "float32"))
