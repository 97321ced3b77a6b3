"""Bytes, seconds and peak memory for every trace and planner. Writes `build/planners.svg`."""

import pytest
from matplotlib.figure import Figure

import onert_backend as ob
from bench import support
from tests.support import ROOT, SHARED

PLANNERS = {
    "auto": (support.run_ours, "auto"),
    "wic": (support.run_ours, "wic"),
    "OmniMalloc": (support.run_omnimalloc,),
    "SuperMalloc": (support.run_supermalloc,),
}
TRACES = {path.stem: path for path in sorted(SHARED.glob("traces/*/*.csv"))}
GENERATED = {
    "short": lambda: support.generated("short", 20_000),
    "nested": lambda: support.generated("nested", 5_000),
    "tiling": lambda: support.tiling("TilingSource", 1024, 0),
    "pinwheel": lambda: support.tiling("PinwheelSource", 1025, 0),
}


@pytest.fixture(scope="module")
def results():
    collected = {}
    yield collected
    figure = Figure(figsize=(10, 7), layout="constrained")
    excess, seconds = figure.subplots(1, 2, sharey=True)
    for planner, marker in zip(PLANNERS, "oxs^", strict=True):
        over, took = zip(*(runs[planner] for runs in collected.values()), strict=True)
        style = {"marker": marker, "label": planner, "ls": "", "zorder": 2 + (planner == "auto")}
        style |= {"mfc": None if planner == "auto" else "none"}
        excess.plot(over, list(collected), **style)
        seconds.plot(took, list(collected), **style)
    excess.set_xscale("symlog", linthresh=0.1)
    excess.set(xlabel="% over the lower bound", xlim=(-0.02, 100), ylim=(len(collected), -1))
    seconds.set(xlabel="seconds", xscale="log")
    for axes in (excess, seconds):
        axes.grid(alpha=0.3)
    figure.legend(*excess.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    (ROOT / "build").mkdir(exist_ok=True)
    figure.savefig(ROOT / "build/planners.svg", metadata={"Date": None})


@pytest.mark.parametrize("name", [*TRACES, *GENERATED])
def test_trace(record, results, name):
    problem = ob.read_trace(TRACES[name]) if name in TRACES else GENERATED[name]()
    bound, runs = ob.plan(problem, planner="bump").lower_bound, {}
    for planner, (runner, *arguments) in PLANNERS.items():
        with support.child() as process:
            runs[planner] = process.submit(support.run_warm, runner, problem, *arguments).result()
    results[name] = {key: (100 * (run.size / bound - 1), run.seconds) for key, run in runs.items()}
    cells = {
        key: f"{run.size / bound - 1:.2%} / {run.seconds:.2f} / {run.peak_bytes / 1e6:,.0f}"
        for key, run in runs.items()
    }
    row = {"trace": name, "buffers": len(problem), "bound, bytes": bound, **cells}
    record("Over the bound / seconds / peak MB", row)
    assert runs["auto"].size <= runs["OmniMalloc"].size
    if name in TRACES and TRACES[name].parent.name != "challenging":
        assert runs["auto"].size <= 1.002 * bound
