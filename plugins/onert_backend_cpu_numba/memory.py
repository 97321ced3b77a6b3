"""Allocating host memory that is really there."""

from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray

import onert_backend as ob

_ALIGNMENT = 64
_CHECK_FROM = 16 << 20  # Asking the system costs more than a smaller allocation.

# A container's limit, its use, and the part of that use that the kernel can take back.
_CGROUP = Path("/sys/fs/cgroup")
_CGROUP_FILES = (
    ("memory.max", "memory.current", "memory.stat", "inactive_file"),
    (
        "memory/memory.limit_in_bytes",
        "memory/memory.usage_in_bytes",
        "memory/memory.stat",
        "total_inactive_file",
    ),
)


def allocate_zeros(size: int) -> NDArray[np.uint8]:
    """Return zeroed bytes, aligned to a cache line."""
    # Linux grants far more than it has, and kills the process at first touch. So ask first.
    if size >= _CHECK_FROM and size > (available := available_memory()):
        raise _no_room(size, f"this machine has {available:,} bytes of memory available")
    try:
        block = np.zeros(size + _ALIGNMENT, np.uint8)
    except MemoryError:
        raise _no_room(size, "the system has no more memory for this process") from None
    start = -block.ctypes.data % _ALIGNMENT
    return block[start : start + size]


def available_memory() -> int:
    """Return the bytes that can be touched without swapping or passing a container's limit."""
    available = int(psutil.virtual_memory().available)
    for *names, reclaimable in _CGROUP_FILES:
        try:
            limit, used, stat = ((_CGROUP / name).read_text() for name in names)
            counters = dict(line.split() for line in stat.splitlines())
            available = min(available, int(limit) - int(used) + int(counters[reclaimable]))
        except (OSError, KeyError, ValueError):  # No such hierarchy, or a limit of "max".
            continue
    return available


def _no_room(size: int, reason: str) -> ob.CapacityError:
    return ob.CapacityError(
        f"cpu-numba cannot allocate {size:,} bytes: {reason}. Free some, or use a larger machine."
    )
