"""What counts on a GPU. There is none here, so the CPU's tensors are counted as if they were."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from onert_backend.hosts.torch import planned
from onert_backend.hosts.torch.cuda_allocator import PARTLY_FILLED_BYTES, CachingAllocator
from tests.hosts.torch.training import ROOMY, Training

MIB = 1 << 20


def segments_for(sizes):
    """Return what is reserved for some requests: each takes the tightest free block that fits."""
    free = {True: [], False: []}
    reserved = 0
    for size in sizes:
        size = -(-size // 512) * 512
        is_small = size <= MIB
        block = min((each for each in free[is_small] if each >= size), default=None)
        if block is None:
            own = -(-size // (2 * MIB)) * 2 * MIB
            block = 2 * MIB if is_small else 20 * MIB if size < 10 * MIB else own
            reserved += block
        else:
            free[is_small].remove(block)
        if block - size > (0 if is_small else MIB):
            free[is_small].append(block - size)
    return reserved


@given(st.integers(0, 26).flatmap(lambda power: st.integers(1, 1 << power)), st.integers(1, 100))
def test_count_is_within_one_segment_of_what_is_reserved_for_equal_tensors(size, count):
    counted = count * CachingAllocator().reserved_for(size)
    assert counted - count <= segments_for([size] * count) <= counted + PARTLY_FILLED_BYTES


@pytest.mark.parametrize("name", ["PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"])
def test_expandable_segments_only_round(name, monkeypatch):
    assert CachingAllocator().reserved_for(7 * MIB - 4) == 10 * MIB
    monkeypatch.setenv(name, "max_split_size_mb:64, expandable_segments:True")
    assert CachingAllocator().reserved_for(7 * MIB - 4) == 7 * MIB


@pytest.fixture
def as_on_a_gpu(monkeypatch, on_the_heap):
    monkeypatch.setattr(CachingAllocator, "serves", lambda self, device: True)


@pytest.mark.usefixtures("as_on_a_gpu")
def test_peak_has_the_rounding_and_the_reserve(tmp_path):
    step = planned(lambda x: [x + 1, x.new_ones(7 * MIB // 4)], capacity=ROOMY)
    for _ in range(2):
        step(torch.ones(3))
        assert step.stats.peak_bytes == 2 * 512 + 10 * MIB + 22 * MIB
    step.write_trace(tmp_path / "step.csv")
    assert "allocator's reserve" in (tmp_path / "step.csv").read_text()


@pytest.mark.usefixtures("as_on_a_gpu")
def test_capacity_holds_with_what_the_allocator_adds():
    batches = [11_000] * 3  # Two activations fill a segment of 2 MiB, where nearly three would.
    ours = Training(capacity=PARTLY_FILLED_BYTES + 10 * MIB + MIB // 2).train(batches)
    assert ours.bits() == Training().train(batches).bits()
    assert ours.step.stats.fits
    assert ours.step.stats.peak_bytes > PARTLY_FILLED_BYTES + 10 * MIB
