"""How the builder's time grows with the number of tensors."""

import gc
import time

import pytest

import onert_backend as ob
from onert_backend.testing.workloads import OnBackend, forward_pass


def cpu_seconds(count, share):
    job = OnBackend(ob.get_backend("cpu-numba")).allocate(list(forward_pass(count)), share=share)
    # Python's collector passes over the whole heap each time that it has grown by a quarter. With
    # PyTorch and its like in the heap, only the large model would set that off, and it would pay
    # for their objects too.
    gc.collect()
    gc.freeze()
    gc.collect()
    start = time.process_time()
    job.run()
    seconds = time.process_time() - start
    gc.unfreeze()
    return seconds


@pytest.mark.parametrize("share", [False, True])
def test_builder_scales(record, share):
    rounds = [[cpu_seconds(count, share) for count in (10_000, 100_000)] for _ in range(3)]
    small, large = map(min, zip(*rounds, strict=True))
    row = {"share": str(share), "10,000, s": f"{small:.2f}", "100,000, s": f"{large:.2f}"}
    record(
        "Registering, notifying, allocating and freeing", row | {"ratio": f"{large / small:.1f}"}
    )
    assert large <= 15 * small
