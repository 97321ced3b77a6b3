"""The report as a file, with no browser."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onert_backend as ob
from onert_backend.report import memory_map
from tests.support import problem_of, problems, run_python

PLAN = ob.Plan(problem_of((0, 2, 100), (1, 3, 50)), [0, 100])


def test_same_plan_gives_the_same_file(report):
    assert report(PLAN).read_bytes() == report(PLAN).read_bytes()


def test_path_that_cannot_be_written_is_named(report, tmp_path):
    (tmp_path / "report.html").mkdir()
    with pytest.raises(ob.InvalidInputError, match=r"Cannot write .*report\.html"):
        report(PLAN)


def test_title_from_a_file_name_that_is_not_utf8_is_written(report):
    assert r"caf\udce9.csv" in report(PLAN, name="caf\udce9.csv").read_text(encoding="utf-8")


def test_plan_too_large_to_draw_keeps_its_verdict_and_says_so(report, monkeypatch):
    monkeypatch.setattr(memory_map, "MAX_DRAWN_TENSORS", 1)
    text = report(PLAN, capacity=150).read_text(encoding="utf-8")
    assert "<h1>It fits, with 0 bytes to spare</h1>" in text
    assert "too many to draw" in text
    assert "<script" not in text


@settings(max_examples=150)
@given(problems(8), st.lists(st.integers(0, 150), min_size=1, max_size=3), st.integers(0, 40))
def test_no_figure_on_the_page_contradicts_the_verdict(report, problem, sizes, reserve):
    limits = {"pools": sizes} if sizes[1:] else {"capacity": sizes[0]}
    fit = ob.fit(problem, reserve=reserve, planner="greedy", **limits)
    body = report(fit).read_text(encoding="utf-8").partition("<main>")[2].partition("</main>")[0]
    assert re.findall("It (fits|does not fit)", body) == ["fits" if fit.fits else "does not fit"]
    assert ('class="limit passed"' in body) == (not fit.fits)
    capacities = re.findall(r"(?:Capacity:|capacity is|holds \d+ of) (\d+) byte", body)
    assert list(map(int, capacities)) == (sizes if sizes[1:] else sizes * 2)
    for room in re.findall(r"Room for buffers: (\d+)", body):
        assert (fit.plan.size <= int(room)) == fit.fits


def test_finding_the_peak_loads_no_template_engine():
    code = "import sys, onert_backend.report.peak; print('jinja2' in sys.modules)"
    assert run_python(code) == "False"
