"""Each operator of each set agrees with PyTorch's autograd in float64."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import onert_backend as ob
from onert_backend_cpu_numba.operators import convolutions, work_sharing
from tests.operators import cases
from tests.operators.case import Case, check


def some_of(rng, places):
    return [place for place in places if rng.random() < 0.6] or places


@pytest.mark.parametrize("name", ["cpu-numba", "torch"])
@pytest.mark.parametrize("kind", cases.DRAWS)
def test_outputs_and_derivatives_are_pytorchs(name, kind):
    draw, count = cases.DRAWS[kind]
    for seed in range(count):
        rng = np.random.default_rng(seed)
        case = draw(rng)
        wanted = some_of(rng, case.varying) if seed % 2 else case.varying
        check(case, ob.get_operators(name), wanted, plans_scratch=seed % 3 > 0)


@pytest.mark.parametrize("kind", cases.KINDS, ids=lambda kind: kind.__name__)
def test_any_share_of_the_work_gives_the_same(kind, monkeypatch):
    monkeypatch.setattr(work_sharing, "_LEAST_VALUES", 1)
    for seed in range(100, 100 + cases.KINDS[kind] // 2):
        rng = np.random.default_rng(seed)
        monkeypatch.setattr(convolutions, "_MOST_COPIED_WEIGHTS", cases.pick(rng, 0, 10**9))
        monkeypatch.setattr(convolutions, "_FILTER_GRAIN", 2)
        monkeypatch.setattr(convolutions, "_CACHED_VALUES", 0)
        monkeypatch.setattr(convolutions, "_LEAST_PIXELS", cases.pick(rng, 9, 64, 1000))
        case = kind(rng)
        operators = ob.get_operators("cpu-numba", threads=cases.pick(rng, 1, 2, 3, 7))
        check(case, operators, some_of(rng, case.varying))


@pytest.mark.parametrize("seed", range(10))
def test_arithmetic_is_shared_along_any_axis(seed, monkeypatch):
    monkeypatch.setattr(work_sharing, "_LEAST_VALUES", 1)
    check(cases.binary("MUL", torch.mul, np.random.default_rng(seed)), ob.get_operators(threads=3))


def test_product_longer_than_one_call_of_blas():
    rng = np.random.default_rng(0)
    inputs = [cases.floats(rng, 1100, 1030), cases.floats(rng, 1030, 1050)]
    check(Case("MatMul", inputs, torch.matmul), ob.get_operators(threads=1))


def test_depthwise_layer_of_many_strips():
    rng = np.random.default_rng(0)
    inputs = [cases.floats(rng, 2, 9, 130, 61), cases.floats(rng, 9, 1, 5, 3)]
    for stride in (1, 2, 7):
        options = {"group": 9, "strides": (stride, 1), "pads": (2, 1, 2, 1)}

        def reference(x, w, stride=stride):
            return functional.conv2d(x, w, None, (stride, 1), (2, 1), groups=9)

        check(Case("Conv", inputs, reference, options), ob.get_operators())


@pytest.mark.parametrize("seed", range(6))
def test_torch_also_has_layer_norm(seed):
    check(cases.layer_norm(np.random.default_rng(seed)), ob.get_operators("torch"))


def test_every_type_has_a_case():
    drawn = {
        draw(np.random.default_rng(seed)).type
        for draw, count in cases.DRAWS.values()
        for seed in range(count)
    }
    on_constants = {"CastLike", "ConstantOfShape", "DEQUANTIZE"}  # These are in test_models.py.
    assert set(ob.get_operators()) - drawn == on_constants | {"LayerNormalization"}
