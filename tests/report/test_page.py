"""The report as a file, with no browser."""

import pytest

import onert_backend as ob
from onert_backend.planning.budget import Deadline
from onert_backend.report import comparison
from tests.support import problem_of, random_problem, run_python

PLAN = ob.Plan(problem_of((0, 2, 100), (1, 3, 50)), [0, 100])


def test_same_plan_gives_the_same_file(report):
    assert report(PLAN).read_bytes() == report(PLAN).read_bytes()


def test_path_that_cannot_be_written_is_named(report, tmp_path):
    (tmp_path / "report.html").mkdir()
    with pytest.raises(ob.InvalidInputError, match=r"Cannot write .*report\.html"):
        report(PLAN)


def test_title_from_a_file_name_that_is_not_utf8_is_written(report):
    assert r"caf\udce9.csv" in report(PLAN, name="caf\udce9.csv").read_text(encoding="utf-8")


def test_rivals_have_the_sizes_that_their_planners_give():
    problem = random_problem(60)
    ours, *rivals = comparison.compare_planners(
        ob.plan(problem, planner="bump"), Deadline()
    ).results
    assert ours.size == problem.size.sum()
    assert {rival.planner: rival.size for rival in rivals} == {
        name: ob.plan(problem, planner=name).size for name in ("bump", "first_fit", "wic", "greedy")
    }


def test_slow_planners_are_left_out_of_a_large_problem_and_named(report, monkeypatch):
    monkeypatch.setattr(comparison, "MAX_COMPARED_BUFFERS", 1)
    text = report(PLAN).read_text(encoding="utf-8")
    assert "greedy, wic, first_fit." in text
    assert "<b>bump</b>" in text
    assert "<b>wic</b>" not in text


def test_finding_the_peak_loads_no_template_engine():
    code = "import sys, onert_backend.report.peak; print('jinja2' in sys.modules)"
    assert run_python(code) == "False"
