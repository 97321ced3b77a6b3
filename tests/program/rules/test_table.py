"""Each name in the table of rules, against its real runtime and PyTorch's autograd."""

import numpy as np
import pytest

from onert_backend.program import rules
from onert_backend.program.rules import Keeps, Reuse
from tests.program.rules import checks, circle_cases, onnx_cases, test_effects, tflite_cases

CASES = [*onnx_cases.CASES, *tflite_cases.CASES, *tflite_cases.FUSED_CASES, *circle_cases.CASES]
RUNNABLE = [case for case in CASES if case.load]
BY_NAME = {str(case): case for case in CASES}


def each(cases):
    return pytest.mark.parametrize("case", list(cases), ids=str)


def test_each_name_in_the_table_has_a_check_and_one_row():
    listed = [name for names in rules._TABLE.values() for name in names.split()]
    checked = {case.name for case in CASES} | test_effects.NAMES
    assert sorted(listed) == sorted(checked)


@each(RUNNABLE)
def test_pytorch_computes_what_the_runtime_does(case):
    arrays = case.draw(np.random.default_rng(0))
    for ours, real in zip(case.in_pytorch(arrays), case.in_runtime(arrays), strict=True):
        np.testing.assert_allclose(ours.numpy(), real, rtol=1e-4, atol=1e-4, strict=True)


@each(case for case in CASES if case.rule.reuse is not Reuse.NONE)
def test_output_may_reuse_an_input_as_the_rule_says(case):
    assert checks.reuse_holds(case, case.rule.reuse)


@each(CASES)
def test_differentiable_inputs_are_those_that_autograd_finds(case):
    arrays, places = case.draw(np.random.default_rng(0)), case.rule.differentiable
    claimed = {
        place
        for place, array in enumerate(arrays)
        if checks.is_float(array) and (places is None or place in places)
    }
    assert claimed == checks.places_with_a_derivative(case)


@each(CASES)
def test_what_is_kept_is_enough_for_the_derivatives(case):
    assert checks.keeps_enough(case, case.rule.keeps)


@each(RUNNABLE)
def test_pure_operator_gives_the_same_outputs_after_another_run(case):
    rng, run = np.random.default_rng(0), case.load(case)
    arrays = case.draw(rng)
    first = run(arrays)
    run(case.draw(rng))
    np.testing.assert_equal(run(arrays), first)


def test_only_operators_with_effects_are_impure():
    assert {name for name, rule in rules._RULES.items() if not rule.pure} == test_effects.NAMES


# The tests below show that the checks can fail.


@each(case for case in CASES if case.rule.keeps is not Keeps.NOTHING)
def test_operator_that_keeps_something_cannot_keep_nothing(case):
    assert not checks.keeps_enough(case, Keeps.NOTHING)


@pytest.mark.parametrize("name", ["ADD", "MUL", "CONV_2D", "FULLY_CONNECTED", "AVERAGE_POOL_2D"])
def test_fused_activation_needs_more_than_its_operator_keeps(name):
    assert not checks.keeps_enough(BY_NAME[f"{name}+RELU"], BY_NAME[name].rule.keeps)


@pytest.mark.parametrize("reuse", [Reuse.IN_PLACE, Reuse.VIEW])
@pytest.mark.parametrize(
    "name",
    ["Conv", "Gemm", "Transpose", "Softmax", "CONV_2D", "FULLY_CONNECTED", "TRANSPOSE", "SOFTMAX"],
)
def test_equal_shapes_are_not_enough_for_reuse(name, reuse):
    case = BY_NAME[name]
    arrays = case.draw(np.random.default_rng(0))
    assert case.in_runtime(arrays)[0].shape == arrays[0].shape
    assert not checks.reuse_holds(case, reuse)
