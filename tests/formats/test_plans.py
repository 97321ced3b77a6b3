import json
import os
from pathlib import Path

import pytest
from hypothesis import given

import onert_backend as ob
from tests.support import problem_of, problems

SAMPLES = Path(__file__).parent / "samples"
ROWS = (0, 2, 24), (0, 3, 8), (2, 3, 40)
OPTIONS = {"ids": ["=in", "pinned", "out"], "alignment": [8, 8, 4], "fixed": {1: 32}}


@pytest.fixture
def edited(write):
    def edit(**changes):
        document = json.loads((SAMPLES / "plan_v1.json").read_text()) | changes
        return write(json.dumps(document), "plan.json")

    return edit


@pytest.mark.parametrize("name", ["plan_v1.json", "plan_v1.csv"])
def test_version_1_opens_whole(name):
    plan = ob.load_plan(SAMPLES / name, problem=problem_of(*ROWS, **OPTIONS))
    assert (plan.offsets.tolist(), plan.size, plan.lower_bound) == ([0, 32, 40], 80, 48)


def test_stored_proof_holds_only_for_the_numbers_it_was_made_for(edited):
    assert ob.load_plan(edited()).optimal
    assert not ob.load_plan(edited(offsets=[0, 32, 44], size=84)).optimal


@given(problems())
def test_json_reads_back_unchanged(tmp_path, problem):
    plan = ob.plan(problem, planner="wic")
    ob.save_plan(plan, tmp_path / "p.json")
    loaded = ob.load_plan(tmp_path / "p.json")
    assert (loaded, loaded.planner, loaded.optimal) == (plan, "wic", plan.optimal)


@pytest.mark.parametrize(
    "other",
    [
        problem_of(*ROWS[:2]),
        problem_of(*ROWS[:2], (2, 3, 39), **OPTIONS),
        problem_of(*ROWS[:2], (2, 4, 40), **OPTIONS),
        problem_of(*ROWS, **OPTIONS | {"ids": "abc"}),
        problem_of(*ROWS, **OPTIONS | {"alignment": 8}),
        problem_of(*ROWS, **OPTIONS | {"fixed": {}}),
    ],
)
def test_plan_is_refused_for_any_other_problem(other):
    with pytest.raises(ob.InvalidInputError, match="another problem"):
        ob.load_plan(SAMPLES / "plan_v1.json", problem=other)


def test_loading_verifies(edited):
    with pytest.raises(ob.PlanError, match="collide"):
        ob.load_plan(edited(offsets=[16, 32, 40]))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 99}, "Upgrade"),
        ({"format": "other"}, "not a plan"),
        ({"problem": {}}, "lacks 'lower'"),
        ({"problem": None}, "damaged"),
        ({"size": 64}, "needs 80"),
    ],
)
def test_damaged_plan_is_refused(edited, changes, cause):
    with pytest.raises(ob.InvalidInputError, match=cause):
        ob.load_plan(edited(**changes))


@pytest.mark.parametrize("text", ['{"format": "onert', "[" * 100_000, ""], ids=len)
def test_broken_json_is_refused(write, text):
    with pytest.raises(ob.InvalidInputError, match="not valid JSON"):
        ob.load_plan(write(text, "plan.json"))


def test_failed_save_leaves_the_old_file_and_no_other(write, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    path = write("old", "plan.json")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(ob.InvalidInputError, match="No space left"):
        ob.save_plan(ob.load_plan(SAMPLES / "plan_v1.json"), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_pooled_version_1_opens_whole_and_is_no_csv(tmp_path):
    pooled = ob.load_plan(SAMPLES / "pooled_v1.json")
    assert (pooled.pools.tolist(), pooled.sizes, pooled.capacities) == ([0, 1], (8, 24), (16, None))
    with pytest.raises(ob.InvalidInputError, match="cannot hold pools"):
        ob.save_plan(pooled, tmp_path / "p.csv")


def test_model_version_1_opens_whole():
    plan = ob.load_plan(SAMPLES / "model_v1.json")
    assert [(t.name, t.shape, t.buffer) for t in plan.tensors] == [
        ("x", (1, 16), 0),
        ("a", (1, 16), 1),
        ("b", (1, 16), 1),
    ]
    assert (plan.order, plan.steps[1].reads, plan.size, plan.constant_size) == (
        (0, 1),
        (0, None),
        128,
        64,
    )


def test_plan_cannot_be_declared_optimal_afterwards(write):
    path = write("", "plan.json")
    ob.save_plan(ob.plan(problem_of((0, 1, 8), (1, 2, 8)), planner="bump"), path)
    assert not ob.load_plan(write(path.read_text().replace("false", "true"), "plan.json")).optimal


@pytest.mark.parametrize(
    "changes", [{"state_size": "x"}, {"order": [1, 0]}, {"order": [0, 1, 9]}, {"tensors": []}]
)
def test_damaged_model_is_refused(write, changes):
    document = json.loads((SAMPLES / "model_v1.json").read_text())
    document["model"] |= changes
    with pytest.raises(ob.OnertBackendError):
        ob.load_plan(write(json.dumps(document), "plan.json"))


@pytest.mark.parametrize("name", ["training_v2.json", "target_v2.json", "training_v3.json"])
def test_sample_of_a_later_version_opens_whole(tmp_path, name):
    ob.save_plan(ob.load_plan(SAMPLES / name), tmp_path / name)
    assert json.loads((tmp_path / name).read_text()) == json.loads((SAMPLES / name).read_text())


def test_plan_that_lists_other_weights_than_it_has_is_refused(write):
    text = (SAMPLES / "training_v3.json").read_text().replace('"trains": false', '"trains": true')
    with pytest.raises(ob.PlanError, match="not the plan's weights"):
        ob.load_plan(write(text, "plan.json"))
