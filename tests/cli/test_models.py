import json

import pytest

import onert_backend as ob
from tests.tflite_builder import ModelBuilder, dense_model


@pytest.fixture
def model(write):
    return write(dense_model(), "model.tflite")


def test_summary_lists_the_peak_the_levers_and_what_is_not_counted(cli, model):
    status, out, _ = cli("plan", model, "--capacity", "48", "--advice")
    assert status == 0
    for fact in (
        "(FULLY_CONNECTED, operator 0)",
        "32  t0",
        "No option was found",
        "not counted",
    ):
        assert fact in out


def test_saved_plan_holds_the_aliases_and_the_order(cli, model, tmp_path):
    assert cli("plan", model, "--in-place", "--reorder", "-o", tmp_path / "p.json").status == 0
    assert ob.load_plan(tmp_path / "p.json") == ob.plan_model(
        ob.load_model(model), in_place=True, reorder=True
    )
    assert cli("check", tmp_path / "p.json", "--backend", "cpu-numba").status == 0
    assert cli("plan", model, "--in-place", "-o", tmp_path / "p.csv").status == 2
    assert cli("plan", model, "-o", tmp_path / "p.csv").status == 0


def test_report_is_written_even_if_the_plan_does_not_fit(cli, model, tmp_path):
    assert cli("plan", model, "--capacity", "47", "--html", tmp_path / "r.html").status == 1
    assert "does not fit" in (tmp_path / "r.html").read_text()


def test_state_counts_against_the_capacity(cli, write):
    builder = ModelBuilder()
    inputs = [builder.input((4,)), builder.tensor((40,), isVariable=True)]
    path = write(builder.finish(builder.op("SVDF", inputs, builder.tensor((4,)))), "m.tflite")
    assert [cli("plan", path, "--capacity", size).status for size in (100, 191, 192)] == [1, 1, 0]
    assert cli("plan", path, "--pool", "100", "--pool", "160").status == 0
    assert "has state" in cli("plan", path, "--batch", "8").err


@pytest.mark.parametrize(
    ("shapes", "cause"), [([(16, 4)], "scaled up"), ([(2, 8), (1, 8)], "no one batch")]
)
def test_batch_that_could_leave_a_tensor_short_is_refused(cli, write, shapes, cause):
    builder = ModelBuilder()
    path = write(builder.finish(*map(builder.input, shapes)), "m.tflite")
    status, _, err = cli("plan", path, "--batch", "4")
    assert (status, cause in err) == (2, True)


def test_training_finds_the_largest_batch(cli, model):
    facts = json.loads(
        cli("plan", model, "--train", "--optimizer", "SGD", "--capacity", "4KiB", "--json").out
    )
    larger = "--train", "--optimizer", "sgd", "--capacity", "4KiB", "--batch", facts["batch"] + 1
    assert (facts["fits"], cli("plan", model, *larger).status) == (True, 1)


@pytest.mark.parametrize(
    "options", ["--train-last 1", "--dim n", "--dim n=1", "--batch 0", "--html r.txt"]
)
def test_bad_option_exits_with_2(cli, model, options):
    assert cli("plan", model, *options.split()).status == 2


def test_model_option_is_refused_for_a_trace(cli, write):
    assert cli("plan", write("id,lower,upper,size\n"), "--train").status == 2
