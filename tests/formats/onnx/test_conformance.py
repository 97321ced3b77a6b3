"""ONNX's own test models, one or more for each operator, against onnxruntime.

The shapes that they store for their outputs are removed, so that all of ours are inferred. The
counts in docs/onnx.md are what `pytest -s` prints here.
"""

import re
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node

import onert_backend as ob
from tests.formats.onnx import oracle

CAUSES = {
    "is a tensor of strings": "strings",
    "is a sequence|is an optional": "a sequence or an optional",
    "output of FlexAttention|of a body": "a body of an operator that we do not know",
    "Nothing bounds|not even its rank": "an input's values decide a size: it asks for --dim",
}


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    feeds: dict
    made: dict
    reference: str


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def numeric(infos, values):
    arrays = zip(infos, map(as_array, values), strict=False)
    return {i.name: a for i, a in arrays if isinstance(a, np.ndarray) and a.dtype.kind not in "OSU"}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        published = node.collect_testcases(None)
    collected = []
    for case in published:
        (inputs, outputs), graph = case.data_sets[0], case.model.graph
        feeds = numeric(graph.input, inputs)
        try:
            made, reference = oracle.run(case.model, feeds), "onnxruntime"
        except oracle.REFUSALS:  # It lacks the kernel or the operator set.
            expected = numeric(graph.output, outputs)
            made, reference = {k: oracle.made_of(a) for k, a in expected.items()}, "ONNX's outputs"
        del graph.value_info[:]
        for output in graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
        collected.append(Case(case.name, case.model, feeds, made, reference))
    return collected


def with_constant_inputs(case):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(a, k) for k, a in case.feeds.items()
    )
    return model


def determined(model):
    """Return the tensors whose whole shapes ONNX's own inference finds."""
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    types = {info.name: info.type.tensor_type for info in (*graph.value_info, *graph.output)}
    shaped = {name: tensor.shape for name, tensor in types.items() if tensor.HasField("shape")}
    return {name for name, s in shaped.items() if all(d.HasField("dim_value") for d in s.dim)}


def outcome(load, model, case):
    try:
        graph = load(model)
    except ob.InvalidInputError as error:
        causes = (cause for words, cause in CAUSES.items() if re.search(words, str(error)))
        return f"refused: {next(causes, None) or pytest.fail(f'{case.name}: {error}')}"
    assert oracle.smaller(graph, case.made) == {}, case.name
    if not (different := oracle.different(graph, case.made)):
        return f"equal to {case.reference}"
    if oracle.departs_from_onnx(model):
        return "larger: onnxruntime falls short of the standard"
    assert determined(model).isdisjoint(different), case.name
    return "larger: a bound"


@pytest.mark.parametrize("inputs", ["unknown", "constant"])
def test_no_tensor_is_smaller_and_each_is_equal_where_its_shape_is_determined(load, cases, inputs):
    outcomes = {
        case.name: outcome(
            load, case.model if inputs == "unknown" else with_constant_inputs(case), case
        )
        for case in cases
    }
    counts = Counter(outcomes.values())
    print(f"\n{len(cases):,} models with {inputs} inputs")
    print(*(f"{count:6,} {what}" for what, count in sorted(counts.items())), sep="\n")
    equal = counts["equal to onnxruntime"] + counts["equal to ONNX's outputs"]
    assert equal > {"unknown": 0.8, "constant": 0.95}[inputs] * len(cases)
    if inputs == "constant":
        bounded = [name for name, what in outcomes.items() if what == "larger: a bound"]
        assert [name for name in bounded if not re.search("nonmaxsuppression|loop", name)] == []
