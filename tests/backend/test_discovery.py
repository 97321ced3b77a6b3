import sys

import pytest

import onert_backend as ob
from onert_backend.backend import discovery
from tests.support import problem_of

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
        (PLUGIN.replace("spaced", "wic"), "built-in planner"),
    ],
    ids=["import", "misspelt hook", "hook raises", "shadows a planner"],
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
