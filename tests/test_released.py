"""What the releases wrote still opens, whole: `_v1` is from a2f1f92, and `_v2` from cdfce55.

`_v3` is the first header with C++ of its own.
"""

import json

import pytest

import onert_backend as ob
from tests.support import ROOT

RELEASED = ROOT / "tests" / "released"


@pytest.mark.parametrize("name", ["loop_v1.json", "pooled_model_v1.json", "training_v1.json"])
def test_model_plan_is_verified_and_saved_again_as_it_was(tmp_path, name):
    ob.save_plan(ob.load_plan(RELEASED / name), tmp_path / name)
    assert json.loads((tmp_path / name).read_text()) == json.loads((RELEASED / name).read_text())


@pytest.mark.parametrize(
    "name", ["optimized_v1.tflite", "overlapped_v1.tflite", "overlapped_v2.h", "tables_v3.h"]
)
@pytest.mark.tflm
def test_optimized_model_passes_its_check_and_can_be_planned_again(cli, tmp_path, name):
    assert cli("check", RELEASED / name).status == 0
    assert ob.optimize(RELEASED / name, tmp_path / name, target="cortex-m4").ok
    assert cli("check", tmp_path / name).status == 0
