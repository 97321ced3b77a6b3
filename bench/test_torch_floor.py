"""The least that a capacity reaches in PyTorch, each run in a fresh process."""

import pytest

from bench.test_torch_capacity import MIB, assert_held, capacity_for, seconds, side_by_side
from examples.torch_models import BATCHES

MB = 10**6
FEW_STEPS = ["--steps", 3]  # The second is the first to have the optimizer's state all along.


@pytest.mark.parametrize(
    ("name", "capacity", "most_time"), [("tiny-GPT-2", 300 * MB, 1.25), ("LSTM", 45 * MB, 2)]
)
def test_step_fits_under_the_floor_of_whole_operators(record, name, capacity, most_time):
    ours, plain = side_by_side(name, ["--capacity", capacity], [])
    time = seconds(ours) / seconds(plain)
    record(
        "Where one operator's tensors fill the step",
        {
            "model": name,
            "plain, MB": capacity_for(name, 1) // MB,
            "capacity, MB": capacity // MB,
            "tensors, MB": ours["peak_bytes"] // MB,
            "time over plain": f"{time:.2f}",
            "extra work": f"{ours['extra_work']:.0%}",
        },
    )
    assert_held(capacity, ours, plain)
    assert time <= most_time


@pytest.mark.parametrize("name", BATCHES)
def test_miss_peaks_within_a_tenth_of_the_smallest_capacity_that_fits(record, name):
    (miss,) = side_by_side(name, ["--capacity", 1, *FEW_STEPS])
    peak = miss["peak_bytes"]
    at_the_peak, lower = side_by_side(
        name, ["--capacity", peak, *FEW_STEPS], ["--capacity", int(peak / 1.1), *FEW_STEPS]
    )
    record(
        "Given a capacity of one byte",
        {
            "model": name,
            "peak, MiB": f"{peak / MIB:.1f}",
            "extra work": f"{miss['extra_work']:.0%}",
            "peak when given a tenth less, MiB": f"{lower['peak_bytes'] / MIB:.1f}",
        },
    )
    assert miss["losses"] == at_the_peak["losses"] == lower["losses"]
    assert at_the_peak["fits"]
    assert not lower["fits"]
