"""Training within a capacity beside plain PyTorch, each run in a fresh process."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
import torch

from bench.support import ONE_THREAD, child, run_example
from examples.torch_models import TEXT_MODELS, batch_for, build
from examples.train_torch import training_step
from onert_backend.hosts.torch import planned
from onert_backend.hosts.torch.recomputing import values

MODELS = (*TEXT_MODELS, "MobileNetV2")
SHARES = [*((name, 0.5) for name in MODELS), (MODELS[-1], 0.3)]
STEPS = 12
PAIRS = 3  # of runs, whose median counts. One pair's ratio varies by as much as its margin.
PLANNING_STEPS = 3  # The first evicts, the second is logged, and the third fills a new arena.
COMPILED = ["--budget", 0.2]  # torch.compile's activation memory budget
MIB = 1 << 20


def train(name, *options):
    return run_example("train_within", name, "--steps", STEPS, *options, **ONE_THREAD)


def side_by_side(name, *runs):
    """Train with each list of options, two at a time so that they meet the same noise."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda options: train(name, *options), runs))


def capacity_for(name, share, *options):
    """Return room for what lasts, and a share of what the passes allocate by PyTorch's profiler."""
    survey = train(name, "--survey", *options)
    return survey["lasting"] + int(share * survey["passes"])


def seconds(run):
    return statistics.median(run["cpu_seconds"][PLANNING_STEPS:])


def setting_up(run):
    return sum(run["cpu_seconds"][:PLANNING_STEPS])


@cache
def within(name, share):
    """Return a capacity, a run within it, and a plain run."""
    capacity = capacity_for(name, share)
    return capacity, *side_by_side(name, ["--capacity", capacity], [])


def assert_held(capacity, ours, plain):
    assert ours["losses"] == plain["losses"]
    assert ours["fits"]
    assert ours["resident"] <= 1.1 * capacity + 64 * MIB


@pytest.mark.parametrize(("name", "share"), SHARES)
def test_capacity_holds_on_every_step(record, name, share):
    capacity, ours, plain = within(name, share)
    record(
        "Within a share of what forward and backward allocate",
        {
            "model": name,
            "share": f"{share}",
            "capacity, MiB": capacity // MIB,
            "tensors, MiB": ours["peak_bytes"] // MIB,
            "resident, MiB": ours["resident"] // MIB,
            "plain resident, MiB": plain["resident"] // MIB,
            "time over plain": f"{seconds(ours) / seconds(plain):.2f}",
            "setting up, seconds": f"{setting_up(ours) - setting_up(plain):.1f}",
            "extra work": f"{ours['extra_work']:.0%}",
        },
    )
    assert_held(capacity, ours, plain)


def test_half_the_memory_costs_little_time(record):
    runs = [within(name, 0.5) for name in MODELS]
    times = [seconds(ours) / seconds(plain) for _, ours, plain in runs]
    mean = statistics.geometric_mean(times)
    record("Time over plain at a share of 0.5", {"geometric mean": f"{mean:.2f}"})
    assert max(times) <= 1.4
    assert mean <= 1.25


def time_added_by_fingerprints(name, capacity):
    """Return each step's time in fingerprints over the rest. Two runs would differ by more."""
    torch.set_num_threads(1)
    fingerprint = values.fingerprint
    spent = []

    def timed(*arguments):
        started = time.process_time()
        result = fingerprint(*arguments)
        spent.append(time.process_time() - started)
        return result

    values.fingerprint = timed
    step = planned(training_step(build(name)), capacity=capacity)
    batch = batch_for(name)
    shares = []
    for _ in range(STEPS):
        spent.clear()
        started = time.process_time()
        step(*batch)
        shares.append(sum(spent) / (time.process_time() - started - sum(spent)))
    return shares


@pytest.mark.parametrize(("name", "share"), SHARES)
def test_fingerprints_add_little_to_a_step(record, name, share):
    with child() as process:
        shares = process.submit(time_added_by_fingerprints, name, capacity_for(name, share))
        added = statistics.median(shares.result()[PLANNING_STEPS:])
    record(
        "Time that fingerprints add to a step",
        {"model": name, "share": f"{share}", "added": f"{added:.1%}"},
    )
    assert 0 < added <= 0.03


@pytest.mark.parametrize("name", TEXT_MODELS)
def test_no_slower_than_checkpointing_at_its_peak(record, name):
    capacity = capacity_for(name, 1, "--checkpointing")
    compiled_peak = capacity_for(name, 1, *COMPILED)  # This also fills the compiler's cache.
    plain, compiled = side_by_side(name, [], COMPILED)
    pairs = [
        side_by_side(name, ["--capacity", capacity], ["--checkpointing"]) for _ in range(PAIRS)
    ]
    ours, theirs = sorted(pairs, key=lambda pair: seconds(pair[0]) / seconds(pair[1]))[PAIRS // 2]
    record(
        "At the peak of Transformers' checkpointing. Times are over plain PyTorch's",
        {
            "model": name,
            "its peak, MiB": capacity // MIB,
            "its time": f"{seconds(theirs) / seconds(plain):.2f}",
            "our time": f"{seconds(ours) / seconds(plain):.2f}",
            "ours over its": f"{seconds(ours) / seconds(theirs):.2f}",
            "its resident, MiB": theirs["resident"] // MIB,
            "our resident, MiB": ours["resident"] // MIB,
            "compiled peak, MiB": compiled_peak // MIB,
            "compiled time": f"{seconds(compiled) / seconds(plain):.2f}",
        },
    )
    assert_held(capacity, ours, plain)
    assert seconds(ours) <= 1.05 * seconds(theirs)
