"""How the builder's time grows with the number of tensors."""

import time
import timeit

import pytest

import onert_backend as ob
from onert_backend.testing.workloads import OnBackend, forward_pass


def cpu_seconds(job, *, collecting):
    setup = "import gc; gc.collect(); " + ("gc.enable()" if collecting else "gc.disable()")
    return timeit.timeit(job.run, setup, time.process_time, number=1)


@pytest.mark.parametrize("share", [False, True])
def test_builder_scales(record, share):
    """The target leaves out Python's garbage collector, whose time is only recorded.

    That passes over the whole heap each time it has grown by a quarter: never or once for the small
    model, and up to nine times for the large one, depending on what else the process has imported.
    """
    on = OnBackend(ob.get_backend("cpu-numba"))
    jobs = [on.allocate(list(forward_pass(count)), share=share) for count in (10_000, 100_000)]
    rounds = [[cpu_seconds(job, collecting=False) for job in jobs] for _ in range(3)]
    small, large = map(min, zip(*rounds, strict=True))
    record(
        "Registering, notifying, allocating and freeing, in CPU seconds",
        {
            "share": str(share),
            "10,000": f"{small:.2f}",
            "100,000": f"{large:.2f}",
            "ratio": f"{large / small:.1f}",
            "100,000, with the collector": f"{cpu_seconds(jobs[1], collecting=True):.2f}",
        },
    )
    assert large <= 14 * small
