"""Timing contestants in turns, and measuring in a fresh process, whose peak memory is the job's."""

import json
import multiprocessing
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import onert_backend as ob
from tests.support import ROOT

ONE_THREAD = {"OMP_NUM_THREADS": "1"}  # CPU time then has no waiting in it.


class Run(NamedTuple):
    size: int
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def child():
    """Return an executor of one fresh process."""
    return ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))


def run_example(name, *arguments, **environment):
    """Run one of the examples in a fresh process, and return the JSON that it prints last."""
    done = subprocess.run(
        [sys.executable, "-m", f"examples.{name}", *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def resident(field="VmHWM"):
    """Return this process's peak resident memory, or its present one for "VmRSS". Linux only."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def timed(job):
    wall, cpu = time.perf_counter(), time.process_time()
    size = job()
    return Run(size, time.perf_counter() - wall, time.process_time() - cpu, resident())


def fastest(jobs, *, calls, rounds, lead_in=0.0):
    """Return each job's best seconds a call, when it is called so often and then waited for.

    Taking turns gives all the same share of any noise. In each turn a job first runs untimed for
    `lead_in` seconds.
    """
    for job in jobs:
        job.run()  # This compiles, and touches new memory.
    times = [[_seconds_a_call(job, calls, lead_in) for job in jobs] for _ in range(rounds)]
    return np.min(times, axis=0)


def _seconds_a_call(job, calls, lead_in):
    settled = time.perf_counter() + lead_in
    while time.perf_counter() < settled:
        job.run()
    call = job.call
    start = time.perf_counter()
    for _ in range(calls):
        call()
    job.synchronize()
    return (time.perf_counter() - start) / calls


def repeats_for(size):
    """Return the calls and the rounds for `fastest`, for an operation on so many bytes."""
    calls = max(1, min(500, (16 << 20) // size))
    return {"calls": calls, "rounds": 100 if calls > 1 else 10}


def run_ours(problem, planner="auto", **options):
    """Plan and verify."""
    return timed(lambda: ob.plan(problem, planner=planner, **options).size)


def run_omnimalloc(problem):
    """Run OmniMalloc's default. Building its input is not timed."""
    import omnimalloc

    buffers = _allocations(problem)
    return timed(lambda: max(a.offset + a.size for a in omnimalloc.allocate(buffers)))


def run_supermalloc(problem, timeout=3):
    """Run SuperMalloc with the 8 threads that its whole portfolio needs."""
    from omnimalloc.allocators import SupermallocAllocator

    buffers, allocator = _allocations(problem), SupermallocAllocator(timeout=timeout, num_threads=8)
    return timed(lambda: allocator.solve(buffers).peak)


def run_warm(runner, problem, *arguments):
    """Run a planner after a small problem has loaded all its code."""
    runner(generated("short", 12), *arguments)
    if runner is run_ours:
        runner(tiling("PinwheelSource", 129, 0), *arguments)
    return runner(problem, *arguments)


def tiling(source, count, seed):
    """Return one of OmniMalloc's perfect tilings, whose optimum is its lower bound."""
    from omnimalloc.benchmark import sources

    tiles = getattr(sources, source)(num_allocations=count, seed=seed).get_allocations()
    return ob.Problem(*zip(*((tile.start, tile.end, tile.size) for tile in tiles), strict=True))


def _allocations(problem):
    import omnimalloc

    rows = zip(problem.size.tolist(), problem.lower.tolist(), problem.upper.tolist(), strict=True)
    return tuple(omnimalloc.Allocation(i, *row) for i, row in enumerate(rows))


def generated(family, count, longest=50):
    """Return "short" lifetimes at random times, or "nested" ones that are all live together."""
    rng = np.random.default_rng(0)
    size = rng.integers(1, 1 << 16, count)
    if family == "nested":
        return ob.Problem(np.arange(count), 2 * count - np.arange(count), size)
    lower = rng.integers(0, count, count)
    return ob.Problem(lower, lower + rng.integers(1, longest, count), size)
