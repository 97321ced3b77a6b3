"""`auto` beside SuperMalloc, on the inputs that need search."""

import statistics
import time

import numpy as np
import pytest

import onert_backend as ob
from bench.support import child, generated, run_ours, run_supermalloc, tiling
from onert_backend.planning.search import driver as search

TIGHT, LOOSE = "ABCEFGHIK", "DJ"


@pytest.fixture(scope="module")
def peer():
    run_ours(generated("short", 2000))
    run_ours(tiling("PinwheelSource", 129, 0))
    with child() as process:
        yield lambda *arguments: process.submit(run_supermalloc, *arguments).result()


def disguised(problem, rng, factor):
    """Shuffle the rows, mirror time and multiply the sizes."""
    order = rng.permutation(len(problem))
    lower, upper = problem.upper.max() - problem.upper, problem.upper.max() - problem.lower
    return ob.Problem(lower[order], upper[order], factor * problem.size[order])


def challenge(problems, factor, peer):
    ours = [run_ours(problems[name]) for name in TIGHT]
    bounds = [ob.plan(problems[name], planner="bump").lower_bound for name in TIGHT]
    seconds = sum(run.cpu_seconds for run in ours)
    peer_seconds = sum(peer(problems[name]).cpu_seconds for name in TIGHT)
    figures = {
        "at the bound, of 9": sum(
            run.size == bound for run, bound in zip(ours, bounds, strict=True)
        ),
        "CPU ms": round(1000 * seconds),
        "SuperMalloc's": round(1000 * peer_seconds),
        "times faster": round(peer_seconds / seconds),
    }
    for name in LOOSE:
        figures[name] = run_ours(problems[name]).size // factor
        try:
            size = ob.plan(problems[name], capacity=1_024_000 * factor).size
        except ob.CapacityError as error:
            size = error.best.size
        figures[f"{name}, given 1,024,000"] = size // factor
    return figures


@pytest.mark.parametrize("variant", ["as given", "disguised, median of 5"])
def test_challenging_traces(record, shared, peer, variant):
    given = {
        name: ob.read_trace(shared / f"traces/challenging/{name}.csv") for name in TIGHT + LOOSE
    }
    draws = [(given, 1)]
    if variant != "as given":
        rng = np.random.default_rng(0)
        factors = (2 * rng.integers(1, 500, 5) + 1).tolist()
        draws = [({k: disguised(p, rng, f) for k, p in given.items()}, f) for f in factors]
    runs = [challenge(problems, factor, peer) for problems, factor in draws]
    median = {key: statistics.median_low(run[key] for run in runs) for key in runs[0]}
    record("The challenging traces", {"input": variant, **median})
    assert median["at the bound, of 9"] == 9
    assert median["times faster"] >= 5
    assert all(median[name] <= 1_048_576 for name in LOOSE)
    assert all(median[f"{name}, given 1,024,000"] <= 1_024_000 for name in LOOSE)


@pytest.mark.parametrize("count", [128, 256, 512])
@pytest.mark.parametrize("source", ["TilingSource", "PinwheelSource"])
def test_known_optima(record, peer, source, count):
    count += source == "PinwheelSource"  # Each pinwheel adds four tiles to the first.
    problems = [tiling(source, count, seed) for seed in range(10)]
    ours, theirs = (
        statistics.mean(run.size for run in runs) / 2**20 - 1
        for runs in ([run_ours(p, time_limit=1) for p in problems], [peer(p, 1) for p in problems])
    )
    row = {
        "source": source,
        "buffers": count,
        "auto": f"{ours:.2%}",
        "SuperMalloc": f"{theirs:.2%}",
    }
    record("Over the optimum in 1 s, mean of 10 seeds", row)
    assert ours <= theirs


@pytest.mark.parametrize(
    ("count", "longest"),
    [(300, 200), (3_000, 600), (30_000, 200), (30_000, 5_000), (1_000_000, 200)],
)
def test_budgets_are_kept(record, peer, monkeypatch, count, longest):
    problem = generated("short", count, longest=longest)

    def seconds(time_limit):
        """Time the search itself: subtracting a run of greedy would add that run's noise."""
        spans, real = [], search.search

        def timed_search(*arguments):
            started = time.perf_counter()
            result = real(*arguments)
            spans.append(time.perf_counter() - started)
            return result

        with monkeypatch.context() as patch:
            patch.setattr(search, "search", timed_search)
            ob.plan(problem, time_limit=time_limit)
        return sum(spans)

    default, limited = seconds(None), seconds(1)
    row = {"buffers": count, "longest lifetime": longest}
    row |= {"default": f"{default:.2f}", "time_limit=1": f"{limited:.2f}"}
    record("Seconds that search adds to greedy", row)
    assert default <= 3.3
    assert limited <= 1.2
