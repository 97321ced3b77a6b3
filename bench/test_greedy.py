"""`greedy` beside OmniMalloc's default, and at scale."""

import pytest

import onert_backend as ob
from bench.support import child, generated, run_omnimalloc, run_ours

SPEED_TARGETS = {"G_1": 2, "resnet50": 2, "pangu_2.6B": 5, "S_1": 5, "Y_1": 5}


@pytest.fixture(scope="module")
def peer_runs():
    return {}


@pytest.mark.parametrize("planner", ["omnimalloc", "greedy"])
@pytest.mark.parametrize("name", SPEED_TARGETS)
def test_large_trace(benchmark, record, shared, peer_runs, name, planner):
    problem, runs = ob.read_trace(shared / f"traces/large/{name}.csv"), []
    benchmark.group = name
    if planner == "omnimalloc":
        with child() as process:
            process.submit(run_omnimalloc, generated("short", 10)).result()
            benchmark.pedantic(
                lambda: runs.append(process.submit(run_omnimalloc, problem).result()), rounds=2
            )
        peer_runs[name] = min(runs)
        assert peer_runs[name].size >= ob.plan(problem, planner="bump").lower_bound
        return

    benchmark.pedantic(lambda: runs.append(run_ours(problem, "greedy")), rounds=5, warmup_rounds=1)
    ours, peer = min(runs), peer_runs[name]
    row = {
        "trace": name,
        "buffers": len(problem),
        "greedy, bytes": ours.size,
        "OmniMalloc, bytes": peer.size,
        "greedy, s": f"{ours.seconds:.3f}",
        "OmniMalloc, s": f"{peer.seconds:.3f}",
        "times faster": f"{peer.seconds / ours.seconds:.0f}",
    }
    record("greedy, verification included", row)
    assert ours.size <= peer.size
    assert peer.seconds / ours.seconds >= SPEED_TARGETS[name]


def best_of_three(family, count):
    problem = generated(family, count)
    runs = [run_ours(problem, "greedy") for _ in range(4)]
    bound = ob.plan(problem, planner="bump").lower_bound
    return min(run.seconds for run in runs), runs[-1].size / bound - 1, runs[-1].peak_bytes


@pytest.mark.parametrize("family", ["short", "nested"])
def test_a_million_buffers(record, family):
    with child() as process:
        tenth, _, _ = process.submit(best_of_three, family, 100_000).result()
        seconds, excess, peak = process.submit(best_of_three, family, 1_000_000).result()
    row = {
        "lifetimes": family,
        "over the bound": f"{excess:.2%}",
        "seconds": f"{seconds:.2f}",
        "times that of 100,000": f"{seconds / tenth:.1f}",
        "peak MB": peak // 10**6,
    }
    record("greedy on a million buffers", row)
    assert excess <= 0.05
    assert peak < 600e6
    assert seconds / tenth <= 20
