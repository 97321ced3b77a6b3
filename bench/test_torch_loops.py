"""Peak memory of real fine-tuning loops beside plain PyTorch's, each run in a fresh process."""

import statistics
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.support import ONE_THREAD, run_example
from examples.finetune_loops import LOOPS

RUNS = 3
SETTLED_STEPS = 4  # the last of a run's 8


def finetune(loop, options):
    return run_example("finetune_loops", loop, *options, **ONE_THREAD)


def settled_share(run, field):
    """Return a field's share of the bytes that a run's last steps allocated."""
    start, end = run["stats"][-SETTLED_STEPS - 1], run["stats"][-1]
    total = sum(end[name] - start[name] for name in ("planned_bytes", "fallback_bytes"))
    return (end[field] - start[field]) / total


def median(runs, field):
    return statistics.median(run[field] for run in runs)


@pytest.mark.parametrize("loop", LOOPS)
def test_loop_peaks_no_higher_than_plain(record, loop):
    with ThreadPoolExecutor(2) as pool:  # Side by side, so that both meet the same noise.
        runs = list(pool.map(finetune, [loop] * 2 * RUNS, [["--plain"], []] * RUNS))
    plain, ours = runs[::2], runs[1::2]
    peak = median(ours, "peak") / median(plain, "peak")
    time = median(ours, "cpu_seconds") / median(plain, "cpu_seconds")
    missed = max(settled_share(run, "fallback_bytes") for run in ours)
    record(
        f"Fine-tuning DistilGPT2 with LoRA in {runs[0]['dtype']}",
        {
            "loop": loop,
            "plain, MiB": median(plain, "peak") >> 20,
            "planned, MiB": median(ours, "peak") >> 20,
            "peak over plain": f"{peak:.2f}",
            "CPU time over plain": f"{time:.2f}",
            "missed the arena": f"{missed:.1%}",
            "improvised": f"{max(settled_share(run, 'improvised_bytes') for run in ours):.1%}",
        },
    )
    assert len({run["loss"] for run in runs}) == 1
    assert peak <= 1.03
    assert missed < 0.05
