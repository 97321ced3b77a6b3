"""Operators that are not pure: those that draw random numbers, and those that touch state."""

import numpy as np
import pytest
import torch
from ai_edge_litert import schema_py_generated as schema

from onert_backend.ir.graph import Operation
from onert_backend.program.rules import Keeps, Reuse, Rule, rule_for
from tests.program.rules import checks, litert, onnx_cases
from tests.program.rules.case import floats
from tests.program.rules.flatbuffer import Model

_VARIABLE_NAMES = "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"
NAMES = {"Dropout", *_VARIABLE_NAMES}

_RATIO = 0.5


def rule_of(name):
    return rule_for(Operation(type=name, inputs=(), outputs=()))


def dropout(x, mask):
    return x * mask / (1 - _RATIO), mask


def dropout_case(size):
    """A Dropout in training. Each load of it draws the same masks, one after another."""
    inputs = [floats(size), np.array(_RATIO, np.float32), np.array(True)]
    return onnx_cases.case("Dropout", inputs, lambda x: dropout(x, x > 0), seed=1)


def test_dropout_may_work_in_place():
    case = dropout_case(16)
    assert checks.reuse_holds(case, case.rule.reuse)


def test_dropout_has_a_derivative_for_its_first_input_only():
    case = dropout_case(16)
    assert set(case.rule.differentiable) == checks.places_with_a_derivative(case)


def test_dropouts_that_agree_in_what_is_kept_have_the_same_derivative():
    case = dropout_case(4)
    run, keeps = case.load(case), case.rule.keeps
    arrays = case.draw(np.random.default_rng(0))
    derivatives = {}
    for _ in range(32):
        output, mask = run(arrays)
        x = torch.tensor(arrays[0], requires_grad=True)
        ours, _ = dropout(x, torch.tensor(mask))
        np.testing.assert_allclose(ours.detach(), output)
        ours.sum().backward()
        kept = mask.tobytes() if keeps & (Keeps.SIDE_OUTPUTS | Keeps.OUTPUTS) else None
        assert derivatives.setdefault(kept, x.grad.tolist()) == x.grad.tolist()
    assert 1 < len(derivatives) <= 2**4


@pytest.mark.parametrize(
    "case",
    [
        dropout_case(64),
        onnx_cases.case("RandomUniform", [], lambda: torch.rand(64), shape=[64]),
        onnx_cases.case("RandomNormal", [], lambda: torch.randn(64), shape=[64]),
        onnx_cases.case("RandomUniformLike", [floats(64)], torch.rand_like),
        onnx_cases.case("RandomNormalLike", [floats(64)], torch.randn_like),
        onnx_cases.case("Bernoulli", [floats(64, low=0.4, high=0.6)], torch.bernoulli),
        onnx_cases.case("Multinomial", [floats(64, 4)], lambda x: x.softmax(1).multinomial(1)),
    ],
    ids=str,
)
def test_onnx_operator_whose_runs_differ_is_not_pure(case):
    run, arrays = case.load(case), case.draw(np.random.default_rng(0))
    assert not np.array_equal(run(arrays)[0], run(arrays)[0])
    assert not case.rule.pure


@pytest.mark.parametrize("name", ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"])
def test_tflite_operator_whose_runs_differ_is_not_pure(name):
    model = Model()
    shape, output = model.add_constant(np.array([64], np.int32)), model.add_tensor("FLOAT32", [64])
    model.add_operator(name, [shape], [output], schema.RandomOptionsT(seed=1, seed2=1))
    model.graph.outputs = [output]
    run = litert.start(model)
    assert not np.array_equal(run([]), run([]))
    assert not rule_of(name).pure


@pytest.mark.parametrize("name", _VARIABLE_NAMES)
def test_variable_is_reached_by_its_name_and_not_through_a_tensor(name):
    model = Model()
    given, read = model.add_tensor("FLOAT32", [4]), model.add_tensor("FLOAT32", [4])
    handles = [model.add_tensor("RESOURCE") for _ in range(2)]
    for handle in handles:
        options = schema.VarHandleOptionsT(container="", sharedName="memory")
        model.add_operator("VAR_HANDLE", [], [handle], options)
    model.add_operator("ASSIGN_VARIABLE", [handles[0], given], [])
    model.add_operator("READ_VARIABLE", [handles[1]], [read])
    model.graph.inputs, model.graph.outputs = [given], [read]
    run = litert.start(model)

    # No tensor leads from `given` to `read`, so none can be shared or carry a derivative.
    for value in 1, 2:
        np.testing.assert_equal(run([np.full(4, value, np.float32)])[0], value)
    assert rule_of(name) == Rule(Reuse.NONE, Keeps.NOTHING, differentiable=(), pure=False)
