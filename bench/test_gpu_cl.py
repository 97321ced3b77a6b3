"""gpu_cl beside plain kernels on its own queue, on the workloads of the shipped benchmarks."""

import numpy as np
import pytest

import onert_backend as ob
from bench.plain_kernels import OnPlainKernels
from bench.support import fastest, repeats_for
from onert_backend.testing.workloads import OPERATIONS, OnBackend

SIZES = {"4KiB": 4 << 10, "3MiB": 3 << 20, "192MiB": 192 << 20}

# How many times a plain kernel's time it may take, at each size. At 4 KiB the plain one is a bare
# call of the driver, and ours has checks before that.
LIMITS = {
    "fill": (2.6, 1.3, 1.3),
    "accumulate": (4.3, 1.3, 1.3),
    "to_float16": (4.3, 1.3, 1.3),
    "to_nchw_3_channels": (4.3, 1.3, 1.3),
    "to_nhwc_3_channels": (4.3, 1.3, 1.3),
    "to_nchw_64_channels": (4.3, 1.3, 1.3),
    "to_nhwc_64_channels": (4.3, 1.3, 1.3),
}


def seconds_of(operation, size):
    """Return ours and the plain kernel's, once both have given the same result."""
    backend = ob.get_backend("gpu_cl")
    jobs = [OPERATIONS[operation](on(backend), size) for on in (OnBackend, OnPlainKernels)]
    for job in jobs:
        job.run()
    assert np.array_equal(*(job.result() for job in jobs))
    return fastest(jobs, **repeats_for(size))


@pytest.mark.parametrize("operation", LIMITS)
def test_dense_kernel(record, operation):
    row = {"operation": operation}
    misses = {}
    for (name, size), limit in zip(SIZES.items(), LIMITS[operation], strict=True):
        ours, plain = seconds_of(operation, size)
        row[name] = f"{ours * 1e6:,.1f} / {plain * 1e6:,.1f} = {ours / plain:.2f}"
        if ours > limit * plain:
            misses[name] = row[name]
    record("gpu_cl's microseconds, over a plain kernel's", row)
    assert misses == {}
