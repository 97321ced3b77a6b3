import sys

import pytest

import onert_backend as ob
from onert_backend import discovery
from tests.support import problem_of
from tests.tflite_builder import dense_model

PLUGIN = """
import onert_backend as ob

class Plain(ob.Backend):
    def _allocate(self, size):
        return ob.HostArena(bytearray(size))

@ob.hookimpl
def onert_register_backends():
    return [("plain", Plain)]

@ob.hookimpl
def onert_register_planners():
    yield "spaced", lambda problem, budget: range(0, 100 * len(problem), 100)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a distribution with one entry point on the path, as pip would."""

    def put(source):
        (tmp_path / "outsider.py").write_text(source)
        info = tmp_path / "outsider-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: outsider\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[onert_backend]\noutsider = outsider\n")
        monkeypatch.syspath_prepend(tmp_path)
        discovery._discover.cache_clear()

    yield put
    sys.modules.pop("outsider", None)
    discovery._discover.cache_clear()


def test_plugin_adds_a_backend_and_a_planner(install):
    install(PLUGIN)
    plan = ob.plan(problem_of((0, 1, 4), (0, 1, 4)), planner="spaced")
    ob.replay(plan.problem, plan.offsets, backend="plain")
    assert (plan.planner, plan.offsets.tolist()) == ("spaced", [0, 100])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import a_missing_driver", "a_missing_driver"),
        (PLUGIN.replace("register_backends", "register_backend"), "unknown hook"),
        (PLUGIN.replace('[("plain", Plain)]', "1 / 0"), "ZeroDivisionError"),
    ],
    ids=["import", "misspelt hook", "hook raises"],
)
def test_broken_plugin_is_reported_and_harms_no_other(install, source, cause):
    install(source)
    statuses = {status.name: status for status in ob.list_backends()}
    assert statuses["cpu-numba"].available
    assert not statuses["outsider"].available
    with pytest.raises(ob.BackendUnavailableError, match=f"{cause}.*Reinstall"):
        ob.get_backend("outsider")


def test_two_backends_of_one_name_are_refused(install):
    install(PLUGIN.replace('"plain"', '"cpu-numba"'))
    with pytest.raises(ob.BackendUnavailableError, match="offered twice"):
        ob.get_backend("cpu-numba")


def test_unknown_backend_or_option_is_named():
    with pytest.raises(ob.BackendUnavailableError, match=r'"tpu".*cpu-numba'):
        ob.get_backend("tpu")
    with pytest.raises(ob.InvalidInputError, match="colour"):
        ob.get_backend("cpu-numba", colour="red")


def test_planner_cannot_take_a_built_in_name(install):
    install(PLUGIN.replace('"spaced"', '"wic"'))
    problem = problem_of((0, 1, 8), (1, 2, 8))
    assert ob.plan(problem, planner="wic").size == 8
    with pytest.raises(ob.InvalidInputError, match="built-in planner"):
        ob.plan(problem, planner="other")


COMMAND = """
from pathlib import Path

import onert_backend as ob
from onert_backend.cli import say

def count(model: Path, inputs_only: bool = False) -> None:
    \"""Count the tensors of a model.\"""
    graph = ob.load_model(model)
    say(f"{len(graph.subgraphs[0].inputs if inputs_only else graph.operands)} tensors")

@ob.hookimpl
def onert_register_commands():
    yield "count", count
"""
TARGET = """
import onert_backend as ob

class Board(ob.Target):
    def overhead(self, graph):
        return 1000 + 24 * len(graph.operands)

@ob.hookimpl
def onert_register_targets():
    yield "board", Board
"""


def test_plugin_adds_a_command(install, cli, write):
    install(COMMAND)
    model = write(dense_model(), "m.tflite")
    assert cli("count", model)[:2] == (0, "4 tensors\n")
    assert cli("count", model, "--inputs-only").out == "1 tensors\n"
    assert "Count the tensors" in cli("--help").out
    assert cli("count", model.with_name("absent.tflite")).status == 2


def test_plugin_adds_a_target_whose_overhead_counts(install, cli, write, tmp_path):
    install(TARGET)
    model = write(dense_model(), "m.tflite")
    fit = ob.fit(model, target="Board", capacity=1144)
    assert (fit.fits, fit.parts) == (True, {"tensors": 48, "runtime": 1096})
    report = tmp_path / "r.html"
    status, out, _ = cli("plan", model, "--target", "board", "--capacity", 1143, "--html", report)
    assert (status, "1,144 with the runtime, which does not fit" in out) == (1, True)
    assert "It does not fit on board: 1 byte over" in report.read_text()
    trained = ob.fit(model, target="board", optimizer=ob.SGD(), capacity=5000)
    assert trained.plan.batch == ob.fit(model, optimizer=ob.SGD(), capacity=5000 - 1096).plan.batch
    with pytest.raises(ob.InvalidInputError, match="no way to optimize"):
        ob.optimize(model, tmp_path / "s.tflite", target="board")


def test_blocked_plugin_offers_nothing(cli, write):
    status, _, err = cli("optimize", write(dense_model(), "m.tflite"), "-o", "s.tflite")
    assert (status, 'There is no command "optimize"' in err) == (2, True)
