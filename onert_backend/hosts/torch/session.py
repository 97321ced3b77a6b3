"""The Python face of `shim.cpp`."""

import ctypes
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_bool, c_int64, c_void_p
from functools import cache
from typing import NamedTuple

import numpy as np

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.errors import BackendUnavailableError
from onert_backend.hosts.torch.build import load_shim

_SIGNATURES = {
    "shim_open": (c_void_p,),
    "shim_close": (None, c_void_p),
    "shim_set_arena": (c_bool, c_void_p, c_int64, c_int64),
    "shim_begin": (None, c_void_p, c_void_p, c_int64),
    "shim_active": (c_void_p,),
    "shim_end": (None, c_void_p, c_void_p, c_void_p),
    "shim_read_log": (None, c_void_p, c_void_p, c_int64),
    "shim_rest": (None, c_void_p),
    "shim_is_installed": (c_bool,),
}


@cache
def shim() -> ctypes.CDLL:
    """Return the library. It is never unloaded."""
    library = load_shim()
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype = result
        function.argtypes = arguments
    return library


class AllocationCounts(NamedTuple):
    """A step's allocations: those served from the arena, and those that missed it.

    Attributes:
        improvised_bytes: Those that had no row in the table, or found their range taken.
        overflow_bytes: Those that missed because the arena had no room.
        fresh_bytes: Those on pages that the system had to supply, in the arena or on the heap.
        peak_bytes: The most that the session's blocks have held at once, in any step so far.
    """

    served: int = 0
    missed: int = 0
    served_bytes: int = 0
    missed_bytes: int = 0
    improvised_bytes: int = 0
    overflow_bytes: int = 0
    fresh_bytes: int = 0
    peak_bytes: int = 0

    @property
    def total_bytes(self) -> int:
        """All that the step allocated."""
        return self.served_bytes + self.missed_bytes


class AllocationLog(NamedTuple):
    """One step's allocations, in order. Allocation k is made at time k.

    Time counts on through the next step. What is still live has died at INT64_MAX. `rows`
    has the row of the table that each one was matched with, or -1.
    """

    sizes: Int64Array
    died: Int64Array
    rows: Int64Array


class AllocatorSession:
    """One wrapper's share of the allocator. Use it from one thread at a time."""

    def __init__(self) -> None:
        self._shim = shim()
        self._handle = self._shim.shim_open()
        if not self._handle:
            raise BackendUnavailableError(
                "Another library has replaced PyTorch's CPU allocator. Use only one of the two."
            )
        self.close = weakref.finalize(self, self._shim.shim_close, self._handle)
        self.close.atexit = False  # A daemon thread may still be in a step.
        self.counts = AllocationCounts()
        self._counts_before = AllocationCounts()

    def set_arena(self, planned: int, *, span: int) -> bool:
        """Take a new arena, if there is room. What `span` has beyond `planned` is spare."""
        return bool(self._shim.shim_set_arena(self._handle, planned, min(span, INT64_MAX)))

    def rest(self) -> None:
        """Return the idle pages of the arena and of the heap to the system."""
        self._shim.shim_rest(self._handle)

    @contextmanager
    def step(self, table: Int64Array) -> Iterator[None]:
        """Log this thread's allocations, and serve them by a table of (size, offset) rows."""
        outer = self._shim.shim_active()
        counts = np.zeros(len(AllocationCounts._fields), np.int64)
        try:
            self._shim.shim_begin(self._handle, table.ctypes.data, len(table))
            yield
        finally:
            self._shim.shim_end(self._handle, outer, counts.ctypes.data)
            self._counts_before = self.counts
            self.counts = AllocationCounts(*counts.tolist())

    def logs(self) -> tuple[AllocationLog, AllocationLog]:
        """Return the logs of the last two steps."""
        before = self._counts_before.served + self._counts_before.missed
        last = self.counts.served + self.counts.missed
        records = np.zeros((before + last, len(AllocationLog._fields)), np.int64)
        self._shim.shim_read_log(self._handle, records.ctypes.data, len(records))
        sizes, died, rows = records.T
        earlier = np.where(died[:before] < INT64_MAX - before, died[:before] + before, INT64_MAX)
        return (
            AllocationLog(sizes[:before], earlier, rows[:before]),
            AllocationLog(sizes[before:], died[before:], rows[before:]),
        )
