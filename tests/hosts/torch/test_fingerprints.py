"""That a wrong replay stops the step, whatever its cause."""

import ctypes
import threading
from functools import partial

import numpy as np
import pytest
import torch

import onert_backend as ob
from onert_backend.hosts.torch.recomputing.fingerprints import fingerprint
from onert_backend.hosts.torch.session import AllocatorSession
from tests.hosts.torch.training import ACTIVATION, ROWS, Training, bits, sine_that, stack

pytestmark = pytest.mark.usefixtures("on_the_heap")

MIB = 1 << 20
CAPACITY = 10 * ACTIVATION


def squared_sines():
    return stack(lambda layer, x: x.sin().square())


def flip_a_bit(position):
    return lambda result: result.view(torch.int32).view(-1)[position].bitwise_xor_(1)


FAULTS = {
    "the first element's last bit": flip_a_bit(0),
    "one in the middle": flip_a_bit(4321),
    "the last element's": flip_a_bit(-1),
    "rounded to bfloat16": lambda result: result.copy_(result.bfloat16()),
    "negated": lambda result: result.neg_(),
    "columns rotated": lambda result: result.copy_(result.roll(2, 1)),
}


@pytest.mark.parametrize("good_steps", [0, 2], ids=["in the first step", "in a planned step"])
@pytest.mark.parametrize("fault", FAULTS)
def test_wrong_replay_raises_before_a_weight_changes(fault, good_steps):
    training = Training(squared_sines, capacity=CAPACITY).train([ROWS] * good_steps)
    weights = bits(*training.model.parameters())
    with (
        sine_that(lambda result, is_replay: is_replay and FAULTS[fault](result)),
        pytest.raises(ob.StateError, match=r"The result of \w+ in \d.* came out different"),
    ):
        training.train([ROWS])
    assert bits(*training.model.parameters()) == weights


def test_training_goes_on_after_a_wrong_replay_as_if_the_step_had_not_run():
    batches = [torch.randn(ROWS, 16) for _ in range(2)]
    training = Training(squared_sines, capacity=CAPACITY)
    with (
        sine_that(lambda result, is_replay: is_replay and result.neg_()),
        pytest.raises(ob.StateError),
    ):
        training.train(batches)
    assert training.train(batches).bits() == Training(squared_sines).train(batches).bits()


def by_address(tensor):
    ctypes.c_float.from_address(tensor.data_ptr()).value += 1


def through_numpy(tensor):
    tensor.detach().numpy().flat[0] += 1


def on_another_thread(tensor):
    thread = threading.Thread(target=tensor.detach().add_, args=(1,))
    thread.start()
    thread.join()


def freed_on_another_thread(tensor):
    thread = threading.Thread(target=tensor.untyped_storage().resize_, args=(0,))
    thread.start()
    thread.join()


@pytest.mark.parametrize(
    ("write", "complaint"),
    [
        (by_address, "came out different"),
        (through_numpy, "came out different"),
        (on_another_thread, "was changed or freed"),
        (freed_on_another_thread, "was changed or freed"),
    ],
)
def test_unseen_write_to_a_weight_that_is_needed_again_raises(write, complaint):
    def passes(model, inputs):
        loss = model(inputs).sum()
        for layer in model:
            write(layer.linear.bias)  # Autograd has not saved it, so PyTorch does not mind.
        loss.backward()

    with pytest.raises(ob.StateError, match=complaint):
        Training(passes=passes, capacity=CAPACITY).train([ROWS])


@pytest.mark.parametrize("steps", [1, 3])
def test_unseen_write_to_a_saved_tensor_gives_the_same_bits_or_raises(steps):
    def layer(is_on, layer, x):
        result = x.sin().tanh()
        if is_on():
            by_address(x)
        return result

    def train(capacity):
        training = Training(partial(stack, partial(layer, lambda: is_last)), capacity=capacity)
        is_last = False
        training.train([ROWS] * (steps - 1))
        is_last = True
        return training.train([ROWS]).bits()

    with pytest.raises(ob.StateError, match="came out different"):
        train(CAPACITY)
    assert train(100 * CAPACITY) == train(None)


def random_bytes(size):
    return torch.randint(256, (size,), dtype=torch.uint8, generator=torch.Generator())


def notices(data, positions, turn):
    before = fingerprint(data.untyped_storage(), turn)
    changed = data.clone()
    assert fingerprint(changed.untyped_storage(), turn) == before
    changed[positions] ^= 128
    return fingerprint(changed.untyped_storage(), turn) != before


@pytest.mark.parametrize(
    ("size", "turn"),
    [*((size, 3) for size in (1, 7, 4071, 4072, 4073, MIB)), (3 * MIB + 5, 0)],
)
def test_every_byte_counts_in_a_small_storage_and_in_the_first_turn(size, turn):
    data = random_bytes(size)
    positions = {*range(0, size, 1 + size // 40), *range(size)[-10:]}
    assert all(notices(data, position, turn) for position in positions)
    assert data.untyped_storage().resizable()


def test_later_turns_notice_any_64_kib_at_once_and_any_byte_within_16():
    data = random_bytes(2 * MIB)
    assert all(notices(data, slice(MIB, MIB + 65536), turn) for turn in range(1, 17))
    assert any(notices(data, MIB, turn) for turn in range(1, 17))


def test_fingerprint_allocates_nothing_that_the_arena_would_have_to_plan():
    storage, session = random_bytes(2 * MIB).untyped_storage(), AllocatorSession()
    with session.step(np.empty((0, 2), np.int64)):
        assert fingerprint(storage, turn=0) != fingerprint(storage, turn=1)
    session.close()
    assert session.counts.total_bytes == 0


@pytest.mark.parametrize("good_steps", [0, 1], ids=["the first step", "the first by a plan"])
def test_one_wrong_bit_in_a_large_tensor_raises_when_its_replay_is_new(good_steps):
    batches = [64 * ROWS] * (good_steps + 1)
    training = Training(squared_sines, capacity=64 * CAPACITY).train(batches[1:])
    with (
        sine_that(lambda result, is_replay: is_replay and flip_a_bit(1500)(result)),
        pytest.raises(ob.StateError, match="came out different"),
    ):
        training.train(batches[:1])
