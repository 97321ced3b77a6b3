"""The allocator, driven by tables written here. Linux itself says which pages are resident."""

import ctypes
import itertools
import mmap
import random

import numpy as np
import psutil
import pytest
import torch

from onert_backend.hosts.torch.session import AllocatorSession

MIB = 1 << 20


@pytest.fixture
def session():
    session = AllocatorSession()
    yield session
    session.close()


def block(size, value=1):
    tensor = torch.empty(size, dtype=torch.uint8)
    tensor.numpy().fill(value)  # PyTorch's own fill might allocate.
    return tensor


def resident_bytes(address, size):
    pages = np.zeros(size // mmap.PAGESIZE, np.uint8)
    arguments = ctypes.c_void_p(address), ctypes.c_size_t(size), ctypes.c_void_p(pages.ctypes.data)
    assert ctypes.CDLL(None).mincore(*arguments) == 0
    return int((pages & 1).sum()) * mmap.PAGESIZE


@pytest.mark.parametrize("seed", range(8))
def test_live_blocks_keep_their_bytes_whatever_the_table_says(session, seed):
    rng = random.Random(seed)
    choices = [1, 63, 64, 65, 1000, 4095, 4096, 4097, 10_000, 300_000, MIB + 1]
    sizes = rng.choices(choices, k=120)
    offsets = [rng.choice([-2, -1, 7, 2**62, *rng.sample(range(0, 4 * MIB, 64), 9)]) for _ in sizes]
    table, live = np.column_stack((sizes, offsets)), []

    def free_and_check(count):
        for _ in range(count):
            tensor, value = live.pop(rng.randrange(len(live)))
            assert (tensor.numpy() == value).all()

    for number in range(12):
        if number % 5 == 0:
            assert session.set_arena(2 * MIB, span=rng.randrange(2 * MIB, 8 * MIB))
        stray_share = rng.choice([0, 0.05, 0.9])
        with session.step(table):
            for size in sizes:
                value = rng.randrange(1, 256)  # A page that was given back reads as zeros.
                is_stray = rng.random() < stray_share
                live.append((block(rng.choice(choices) if is_stray else size, value), value))
                free_and_check(rng.randrange(len(live) // 12 + 1))
        assert session.counts.served > 0
        ranges = sorted((tensor.data_ptr(), len(tensor)) for tensor, _ in live)
        assert all(start % 64 == 0 for start, _ in ranges)
        assert all(a + size <= b for (a, size), (b, _) in itertools.pairwise(ranges))
        rng.choice([session.rest, lambda: block(3 * MIB), lambda: None])()
    session.close()
    free_and_check(len(live))


@pytest.mark.parametrize(
    ("added", "left_out", "most_misplaced"),
    [([777], 0, 0), ([777] * 30, 0, 0), ([4096], 0, 3), ([], 1, 3), ([], 25, 3), ([777], 2, 3)],
)
def test_step_finds_its_place_again_after_a_departure(session, added, left_out, most_misplaced):
    sizes = random.Random(0).choices(range(4096, 40 * 4096, 4096), k=100)
    offsets = np.cumsum([0, *sizes[:-1]])
    session.set_arena(sum(sizes), span=2 * sum(sizes))
    with session.step(np.column_stack((sizes, offsets))):
        blocks = {row: block(sizes[row]) for row in range(40)}
        strays = [block(size) for size in added]
        blocks |= {row: block(sizes[row]) for row in range(40 + left_out, 100)}
    base = blocks[0].data_ptr()
    misplaced = [row for row in blocks if blocks[row].data_ptr() != base + offsets[row]]
    assert len(misplaced) <= most_misplaced
    assert (session.counts.served, session.counts.missed) == (len(blocks) + len(strays), 0)


def test_idle_arena_stays_resident_only_until_the_heap_is_needed(session):
    session.set_arena(32 * MIB, span=64 * MIB)
    with session.step(np.array([[32 * MIB, 0]])):
        base = block(32 * MIB).data_ptr()
    block(1000)
    assert resident_bytes(base, 64 * MIB) == 32 * MIB
    block(8 * MIB)
    assert 23 * MIB <= resident_bytes(base, 64 * MIB) <= 24 * MIB
    block(24 * MIB)
    assert resident_bytes(base, 64 * MIB) == 0


def test_wasteful_table_keeps_no_more_resident_than_was_ever_live(session):
    session.set_arena(64 * MIB, span=64 * MIB)
    with session.step(np.array([[8 * MIB, 8 * MIB * row] for row in range(8)])):
        addresses = [block(8 * MIB).data_ptr() for _ in range(8)]
    assert len(set(addresses)) == 8
    assert resident_bytes(addresses[0], 64 * MIB) <= 10 * MIB


def test_closed_arena_keeps_only_the_pages_of_live_blocks(session):
    session.set_arena(8 * MIB, span=8 * MIB)
    with session.step(np.array([[MIB, MIB * row] for row in range(8)])):
        blocks = [block(MIB) for _ in range(8)]
    base = blocks[0].data_ptr()
    del blocks[4:]
    session.close()
    assert resident_bytes(base, 8 * MIB) == 4 * MIB
    del blocks[1:]
    assert resident_bytes(base, 8 * MIB) == MIB


def test_plan_may_fill_most_of_the_memory_but_no_more_than_all(session):
    memory = psutil.virtual_memory().total + psutil.swap_memory().total
    assert session.set_arena(memory * 3 // 4, span=memory * 3 // 2)
    assert not session.set_arena(2 * memory, span=4 * memory)
