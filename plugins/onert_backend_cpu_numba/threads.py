"""Splitting large work over a pool of our own.

Numba's parallel runtimes abort after a fork, or when two threads call in. A plain pool that calls
kernels which release the GIL does neither.
"""

import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import psutil

# Waking a thread takes about as long as one thread needs for this much.
BYTES_PER_THREAD = 2 << 20
SPLIT_FROM = 2 * BYTES_PER_THREAD

_MAX_STREAMS = 8  # Memory bandwidth runs out before cores do.


def split(work: Callable[[int, int], object], count: int, size: int, *, grain: int = 64) -> None:
    """Call `work(start, stop)` over `count` items of `size` bytes in all, in whole grains."""
    shares = max(min(cores(), _MAX_STREAMS, size // BYTES_PER_THREAD), 1)
    length = -(-count // (shares * grain)) * grain
    in_parallel(lambda k: work(k * length, min((k + 1) * length, count)), -(-count // length))


def in_parallel(work: Callable[[int], object], shares: int) -> None:
    """Call `work` with each number below `shares`, and return when all the calls have."""
    if shares == 1:
        work(0)
        return
    jobs = [_Job(work, share) for share in range(shares)]
    try:
        for job in jobs[1:]:
            _waiting().put(job)
        for job in jobs:  # The caller takes any that no other thread has begun.
            job.run()
    finally:
        _finish(jobs)
    for job in jobs:
        if job.error is not None:
            raise job.error


@cache
def cores() -> int:
    """Return how many cores this process may use, or fewer if `OMP_NUM_THREADS` says so."""
    process = psutil.Process()
    allowed = len(process.cpu_affinity() or ()) if hasattr(process, "cpu_affinity") else 0
    count = allowed or os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(count, int(limit) or count) if limit.isdecimal() else count


class _Job:
    """One share of some work, which runs at most once."""

    def __init__(self, work: Callable[[int], object], share: int) -> None:
        self._work: Callable[[int], object] | None = work
        self._share = share
        self._running = threading.Lock()
        self.error: Exception | None = None

    def run(self) -> None:
        if self._running.locked():
            return
        with self._running:
            work = self._work
            self._work = None
            try:
                if work is not None:
                    work(self._share)
            except Exception as error:
                self.error = error

    def cancel(self) -> None:
        """Wait for it if it is running, and keep it from starting if not."""
        with self._running:
            self._work = None


def _finish(jobs: list[_Job]) -> None:
    """Return or raise only when no thread can go on writing, even after Ctrl-C."""
    try:
        for job in jobs:
            job.cancel()
    except KeyboardInterrupt:
        _finish(jobs)
        raise


@cache
def _waiting() -> queue.SimpleQueue[_Job]:
    """Start the pool, and return its queue."""
    jobs = queue.SimpleQueue[_Job]()

    def serve() -> None:
        while True:
            jobs.get().run()

    with suppress(RuntimeError):  # The interpreter is shutting down, and starts no more threads.
        for _ in range(max(cores() - 1, 1)):
            threading.Thread(target=serve, name="onert-backend", daemon=True).start()
    return jobs


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_waiting.cache_clear)  # A child has none of the threads.
