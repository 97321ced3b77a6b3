"""Splitting large work over a pool of our own.

Numba's parallel runtimes abort after a fork, or when two threads call in. A plain pool that calls
kernels which release the GIL does neither.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import psutil

# Waking a thread takes about as long as one thread needs for this much.
BYTES_PER_THREAD = 2 << 20
SPLIT_FROM = 2 * BYTES_PER_THREAD

_MAX_THREADS = 8  # Memory bandwidth runs out before cores do.


def split(work: Callable[[int, int], object], count: int, size: int, *, grain: int = 64) -> None:
    """Call `work(start, stop)` over `count` items of `size` bytes in all, in whole grains."""
    shares = min(_cores(), size // BYTES_PER_THREAD)
    if shares < 2:
        work(0, count)
        return
    share = -(-count // (shares * grain)) * grain
    pending = []
    try:
        for start in range(share, count, share):
            try:
                pending.append(_pool().submit(work, start, min(start + share, count)))
            except RuntimeError:  # The interpreter is shutting down, and starts no more threads.
                work(start, min(start + share, count))
        work(0, min(share, count))
    finally:
        wait(pending)  # Even after Ctrl-C, no thread may go on writing.
    for future in pending:
        future.result()


@cache
def _cores() -> int:
    process = psutil.Process()
    allowed = len(process.cpu_affinity() or ()) if hasattr(process, "cpu_affinity") else 0
    return min(allowed or os.cpu_count() or 1, _MAX_THREADS)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores() - 1, thread_name_prefix="onert-backend")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of the threads.
