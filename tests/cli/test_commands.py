import json
from importlib import metadata

import pytest

import onert_backend as ob

TRACE = "id,lower,upper,size\na,0,2,1024\nb,1,3,512\nc,2,4,1024\n"


def test_summary_tells_the_size_bound_saving_and_verdict(cli, write):
    status, out, _ = cli("plan", write(TRACE), "--capacity", "2KiB")
    assert status == 0
    for fact in (
        "1,536 bytes (1.50 KiB)",
        "40.0% of 2,560",
        "meets the lower bound",
        "512 bytes to",
    ):
        assert fact in out


def test_json_is_one_object(cli, write):
    facts = json.loads(cli("plan", write(TRACE), "--json", "--planner", "bump").out)
    assert facts.pop("seconds") > 0
    expected = {
        "buffers": 3,
        "size": 2560,
        "lower_bound": 1536,
        "optimal": False,
        "planner": "bump",
    }
    assert facts == expected


@pytest.mark.parametrize("name", ["plan.csv", "plan.json", "PLAN.CSV"])
def test_written_plan_passes_check_and_replay(cli, write, tmp_path, name):
    assert cli("plan", write(TRACE), "-o", tmp_path / name).status == 0
    status, out, _ = cli("check", tmp_path / name, "--backend", "cpu-numba")
    assert (status, "passed on cpu-numba" in out) == (0, True)


def test_check_fails_a_collision_and_prints_ids_as_text(cli, write):
    status, _, err = cli(
        "check", write("id,lower,upper,size,offset\na\x1b[2J,0,2,8,0\nb,1,3,8,4\n")
    )
    assert status == 1
    assert r'"a\x1b[2J" and "b" collide' in err


def test_replay_refuses_a_plan_larger_than_the_machine(cli, write):
    path = write(f"id,lower,upper,size,offset\na,0,1,{2**50},0\n")
    status, _, err = cli("check", path, "--backend", "cpu-numba")
    assert (status, "memory available" in err) == (1, True)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--capacity", "1536"], 0),
        (["--capacity", "1.5k"], 0),
        (["--capacity", "1.5KB"], 1),
        (["--capacity", "2KiB", "--reserve", "512"], 0),
        (["--capacity", "2KiB", "--reserve", "513"], 1),
    ],
)
def test_only_a_plan_that_fits_is_written(cli, write, options, status):
    older = write("older", "plan.csv")
    assert cli("plan", write(TRACE), "-o", older, *options).status == status
    assert (older.read_text() == "older") == (status == 1)


def test_alignment_adds_to_that_of_the_trace(cli, write, tmp_path):
    trace = write("id,lower,upper,size,alignment\na,0,1,1,3\nb,0,1,1,3\n")
    cli("plan", trace, "--alignment", "4", "-o", tmp_path / "p.json")
    assert sorted(ob.load_plan(tmp_path / "p.json").offsets) == [0, 12]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("plan absent.csv", "Cannot read absent.csv"),
        ("plan .", "Cannot read"),
        ("plan bad.csv", "row 5"),
        ("plan trace.csv -o trace.csv", "destroy the input"),
        ("plan trace.csv -o plan.txt", "must end in"),
        ("plan trace.csv -o absent/plan.csv", "no folder"),
        ("plan trace.csv --capacity lots", "not a size"),
        ("plan trace.csv --reserve 1", "part of --capacity"),
        ("plan trace.csv --planner best", "Use one of"),
        ("plan trace.csv --time-limit -1", "seconds"),
        ("check trace.csv", "not a plan"),
    ],
)
def test_bad_input_exits_with_2_and_its_cause(cli, write, monkeypatch, arguments, cause):
    write(TRACE + "d,0,1,0.5\n", "bad.csv")
    monkeypatch.chdir(write(TRACE).parent)
    status, out, err = cli(*arguments.split())
    assert (status, out) == (2, "")
    assert cause in err


def test_backends_lists_the_cpu(cli):
    listed = json.loads(cli("backends", "--json").out)
    assert {"name": "cpu-numba", "available": True, "reason": None} in listed
    assert "cpu-numba" in cli("backends").out


def test_pools_are_planned_written_and_checked(cli, write, tmp_path):
    options = "--pool", "1KiB", "--pool", "unlimited", "-o", tmp_path / "p.json"
    assert json.loads(cli("plan", write(TRACE), *options, "--json").out)["sizes"] == [1024, 512]
    status, out, _ = cli("check", tmp_path / "p.json", "--backend", "cpu-numba")
    assert (status, "Pool 1" in out) == (0, True)
    assert cli("plan", write(TRACE), "--pool", "1KiB", "--pool", "511").status == 1


def test_version_is_the_installed_one(cli):
    assert cli("--version")[:2] == (0, f"onert-backend {metadata.version('onert-backend')}\n")


@pytest.mark.parametrize("command", [(), ("plan",), ("check",)])
def test_help_shows_no_type_for_a_flag(cli, command):
    status, out, _ = cli(*command, "--help")
    assert (status, "--help" in out, "bool" in out.lower()) == (0, True, False)


def test_missing_argument_is_a_usage_error(cli):
    status, _, err = cli("plan")
    assert (status, "Missing argument" in err) == (2, True)
