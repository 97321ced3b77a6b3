"""cpu-numba beside NumPy, on the workloads of `onert_backend.testing.benchmarks`."""

import pytest

import onert_backend as ob
from bench.support import fastest, repeats_for
from onert_backend.testing.peers import OnNumPy
from onert_backend.testing.workloads import OPERATIONS, SIZES, OnBackend

LEVEL = 0.9  # The ratio of two equally quick calls varies by nearly this much between runs.

# How many times faster than NumPy it must be, at each size. At 256 MiB fill and copy run at the
# memory's limit, and NumPy comes close to that: docs/maintainers/backends.md has the profile.
TARGETS = {
    "fill": (LEVEL, LEVEL, 1.2),
    "copy": (LEVEL, LEVEL, 1),
    "to_float16": (LEVEL, 4, 4),
    "to_bfloat16": (LEVEL, 1.5, 1.5),
    "to_nchw_3_channels": (LEVEL, 1.3, 1.3),
    "to_nhwc_3_channels": (LEVEL, 1.3, 1.3),
    "to_nchw_64_channels": (LEVEL, 1.3, 1.3),
    "to_nhwc_64_channels": (LEVEL, 1.3, 1.3),
    "accumulate": (LEVEL, LEVEL, LEVEL),
    "sgd": (LEVEL, 1, 1),
    "momentum": (LEVEL, 1, 1),
    "adam": (LEVEL, 3, 3),
    "adamw": (LEVEL, 3, 3),
}


def speed_up(operation, size):
    contestants = OnBackend(ob.get_backend("cpu-numba")), OnNumPy()
    jobs = [OPERATIONS[operation](on, size) for on in contestants]
    ours, numpy = fastest(jobs, **repeats_for(size))
    return numpy / ours


@pytest.mark.parametrize("operation", OPERATIONS)
def test_kernel(record, operation):
    found = {name: speed_up(operation, size) for name, size in SIZES.items()}
    cells = {name: f"{ratio:.2f}" for name, ratio in found.items()}
    record("cpu-numba: times faster than NumPy", {"operation": operation, **cells})
    targets = dict(zip(SIZES, TARGETS[operation], strict=True))
    assert {name: cells[name] for name, ratio in found.items() if ratio < targets[name]} == {}
