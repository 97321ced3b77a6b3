import json
import re

import pytest

import onert_backend as ob
from tests.program.graphs import graph_of
from tests.support import SHARED, peak_live_bytes, problem_of, random_problem
from tests.tflite_builder import dense_model

TRACE = problem_of((0, 2, 1024), (1, 3, 512), (2, 4, 1024))
CHAIN = graph_of("x", "c", "a = RELU x", "b = ADD a s", "c = EXP b", state="s")
BRANCHES = graph_of(
    "x", "e", "a = TILE x", "b = TILE x", "c = MEAN a", "d = MEAN b", "e = ADD c d", a=400, b=400
)
MODELS = sorted(path.name for path in SHARED.glob("models/*") if path.suffix != ".md")


def test_parts_add_up_with_or_without_a_capacity():
    fit = ob.fit(CHAIN, reserve="1KiB")
    assert (fit.fits, fit.size, fit.plan.size) == (None, 128 + 64 + 1024, 128)
    assert fit.parts == {"tensors": 128, "state": 64, "reserve": 1024}
    assert [ob.fit(CHAIN, reserve=1024, capacity=c).fits for c in (1216, 1215, 0)] == [
        True,
        False,
        False,
    ]


def test_capacity_means_the_same_to_every_verb():
    assert ob.plan_model(CHAIN, capacity="0.192KB").size == 128  # beside 64 bytes of state
    assert ob.fit(CHAIN, capacity="0.192KB").fits is True
    with pytest.raises(ob.CapacityError):
        ob.plan_model(CHAIN, capacity=191)
    assert ob.fit(CHAIN, capacity=191).fits is False
    assert ob.plan(TRACE, capacity="1MiB").size == ob.plan_pools(TRACE, ["1MiB"]).size


def test_every_kind_of_plan_answers_the_same_questions():
    pools = [1024, None]
    fits = ob.fit(TRACE), ob.fit(TRACE, pools=pools), ob.fit(CHAIN), ob.fit(CHAIN, pools=[64, 128])
    for fit in fits:
        plan = fit.plan
        assert [pool.size for pool in plan.plans] == list(plan.sizes)
        assert (len(plan.capacities), len(plan.pools)) == (len(plan.sizes), len(plan.problem))
        assert isinstance(plan, ob.Plan)
    assert [fit.plan.is_pooled for fit in fits] == [False, True, False, True]


def test_miss_is_advised_of_each_lever_that_helps_with_the_bytes_it_reaches():
    fit = ob.fit(BRANCHES, capacity=2000)
    assert [(each.option, each.size, each.fits) for each in fit.advice] == [
        ("--reorder", ob.fit(BRANCHES, reorder=True).size, True)
    ]
    assert fit.advice[0].size == 1600 + 128


def test_capacity_below_the_peak_is_missed_by_as_little_as_a_search_can_make_it():
    problem = random_problem(150, longest=12)
    peak = peak_live_bytes(problem)
    assert ob.plan(problem, planner="greedy").size > peak
    fit = ob.fit(problem, capacity=peak - 100)
    assert (fit.fits, fit.proven, fit.margin) == (False, True, 100)


def test_advice_is_sought_only_on_a_miss_or_on_request():
    assert ob.fit(BRANCHES, capacity="1MiB").advice == ob.fit(BRANCHES).advice == []
    assert ob.fit(CHAIN, advice=True).advice[0].size == 64 + 64


def test_training_miss_is_advised_of_the_largest_batch_that_fits(write):
    model, options = write(dense_model(), "m.tflite"), {"optimizer": ob.Adam(), "capacity": 4096}
    largest = ob.fit(model, **options).plan.batch
    advice = {each.option: each.fits for each in ob.fit(model, batch=500, **options).advice}
    assert advice[f"--batch {largest}"] is True
    assert advice["--optimizer sgd"] is False


def test_stop_request_ends_the_advice_and_says_so():
    fit = ob.fit(BRANCHES, capacity=2000, progress=lambda _: True)
    assert (fit.advice, "Time ran out" in fit.notes[-1]) == ([], True)


def test_proven_miss_names_its_assumptions_and_what_it_counts(cli, write):
    headline, *lines = cli("plan", write(dense_model(), "m.tflite"), "--capacity", 47).out.split(
        "\n"
    )
    assert headline.endswith("does not fit, counting tensors only")
    assert any("no plan can fit in the file's order, with no in-place" in line for line in lines)


@pytest.mark.parametrize(
    "options",
    [
        {"capacity": "lots"},
        {"capacity": -1},
        {"capacity": 1.5},
        {"reserve": None},
        {"pools": []},
        {"pools": "1KiB"},
        {"pools": [None, 1]},
        {"pools": [1], "capacity": 1},
        {"in_place": True},
        {"alignment": 0},
    ],
)
def test_bad_option_is_a_clear_error(options):
    with pytest.raises(ob.InvalidInputError):
        ob.fit(TRACE, **options)


@pytest.mark.parametrize("name", MODELS)
def test_python_json_exit_status_and_report_agree_at_the_edge(shared, cli, tmp_path, name):
    path, report = shared / "models" / name, tmp_path / "r.html"
    size = ob.fit(path).size
    for capacity, fits in ((size, True), (size - 1, False)):
        status, out, _ = cli("plan", path, "--capacity", capacity, "--json", "--html", report)
        facts, fit = json.loads(out), ob.fit(path, capacity=capacity)
        assert (fit.fits, facts["fits"], status == 0, facts["total"]) == (fits, fits, fits, size)
        assert re.search("<h1>It (fits|does not fit)", report.read_text())[1] == (
            "fits" if fits else "does not fit"
        )


def test_pool_that_overflows_keeps_the_capacity_that_it_was_given(cli, write):
    trace = write("id,lower,upper,size\na,0,2,60\nb,0,2,70\n")
    fit = ob.fit(trace, pools=[100, 50], reserve=30)
    assert [(pool.capacity, pool.size, pool.overflow) for pool in fit.pools] == [
        (100, 100, 0),
        (50, 60, 10),
    ]
    assert (fit.fits, fit.margin) == (False, 10)
    out = cli("plan", trace, "--pool", 100, "--pool", 50, "--reserve", 30).out
    assert "100 bytes of 100 bytes, for 1 buffers and the reserve" in out
    assert "60 bytes of 50 bytes, for 1 buffers: 10 bytes over" in out
