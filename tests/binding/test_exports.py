"""Models that PyTorch exports train as they do in PyTorch, or the plan says where it is unsure."""

import copy
import logging
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import onert_backend as ob
from tests.binding.onnx_host import fit

EXPORTS = {
    "script": {"dynamo": False, "do_constant_folding": False},
    "script, folded": {"dynamo": False},
    "dynamo": {"dynamo": True, "optimize": False},
    "dynamo, folded": {"dynamo": True},
}


class Normalise(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.rand(1, 3, 1, 1))
        self.register_buffer("std", 1 + torch.rand(1, 3, 1, 1))

    def forward(self, x):
        return (x - self.mean) / self.std


class Attention(nn.Module):
    """The head is tied to the embedding, and the two norms start equal."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(11, 8)
        self.before, self.after = nn.LayerNorm(8), nn.LayerNorm(8)
        self.query, self.value = nn.Linear(8, 8), nn.Linear(8, 8)
        self.register_buffer("mask", torch.full((5, 5), -1e9).triu(1))

    def forward(self, tokens):
        x = self.before(self.embedding(tokens))
        scores = self.query(x) @ x.transpose(1, 2) / 8**0.5 + self.mask
        return self.after(x + scores.softmax(-1) @ self.value(x)) @ self.embedding.weight.T


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.a = nn.Parameter(torch.randn(6, 4) / 2)

    def forward(self, x):
        return x @ self.a @ self.a.T


class Free(nn.Module):
    """Each parameter stands where a buffer could, and the buffer where a weight could."""

    def __init__(self):
        super().__init__()
        self.position = nn.Parameter(torch.randn(5, 6))
        self.temperature = nn.Parameter(torch.tensor(0.7))
        self.register_buffer("projection", torch.randn(6, 4))

    def forward(self, x):
        return (x + self.position) @ self.projection * self.temperature


def perceptron():
    layers = nn.Linear(6, 8), nn.PReLU(), nn.Linear(8, 8), nn.LayerNorm(8), nn.PReLU()
    return nn.Sequential(*layers, nn.Linear(8, 1))


def convolutional():
    first = nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.PReLU(4), nn.BatchNorm2d(4)
    return nn.Sequential(Normalise(), *first, nn.Flatten(), nn.Linear(16, 3))


MODELS = {
    "perceptron": (perceptron, lambda: torch.randn(2, 5, 6)),
    "convolutional": (convolutional, lambda: torch.randn(2, 3, 4, 4)),
    "attention": (Attention, lambda: torch.randint(11, (2, 5))),
    "tied": (Tied, lambda: torch.randn(2, 6)),
    "free": (Free, lambda: torch.randn(2, 5, 6)),
}
WHOLE = [(name, "dynamo") for name in MODELS]
WHOLE += [(name, "script") for name in MODELS if name != "free"]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    exported = {}

    def export(name, how):
        if EXPORTS[how]["dynamo"]:
            pytest.importorskip("onnxscript")
        if (name, how) not in exported:
            torch.manual_seed(0)
            module, x = (make() for make in MODELS[name])
            path = tmp_path_factory.mktemp(name) / "model.onnx"
            logging.disable(logging.WARNING)
            with warnings.catch_warnings(action="ignore"):
                torch.onnx.export(module.eval(), (x,), path, verbose=False, **EXPORTS[how])
            logging.disable(logging.NOTSET)
            exported[name, how] = module, x, path
        module, x, path = exported[name, how]
        return copy.deepcopy(module), x, path

    return export


def in_pytorch(module, x, labels, runs):
    optimizer = torch.optim.SGD(module.parameters(), 0.02, momentum=0.9)
    losses = []
    for _ in range(runs):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(module(x), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize("levers", [{}, {"in_place": True, "accumulate": 1}], ids=["plain", "all"])
@pytest.mark.parametrize(("name", "how"), WHOLE)
def test_export_with_no_folding_trains_its_named_parameters(export, tmp_path, name, how, levers):
    module, x, path = export(name, how)
    graph = ob.load_model(path)
    plan = ob.plan_model(graph, optimizer=ob.SGD(learning_rate=0.02, momentum=0.9), **levers)
    trained = [constant.name for constant in plan.constants if constant.trains]
    assert sorted(trained) == sorted(dict(module.named_parameters()))
    assert how == "script" or not any("Unsure" in note for note in plan.notes)

    labels = torch.randn_like(module(x))
    with ob.bind(plan, graph, debug=True) as model:
        losses = fit(model, x.numpy(), labels.numpy(), 4)
        model.save(tmp_path / "trained.onnx")
    assert losses == pytest.approx(in_pytorch(module, x, labels, 4), rel=1e-4)

    stored = {t.name: t for t in onnx.load(tmp_path / "trained.onnx").graph.initializer}
    for key, parameter in module.named_parameters():
        values = onnx.numpy_helper.to_array(stored[key])
        np.testing.assert_allclose(values, parameter.detach(), atol=1e-4)
    session = onnxruntime.InferenceSession(tmp_path / "trained.onnx")
    [result] = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    np.testing.assert_allclose(result, module(x).detach(), atol=1e-3)
    again = ob.plan_model(ob.load_model(tmp_path / "trained.onnx"), optimizer=ob.SGD())
    assert {constant.name for constant in again.constants if constant.trains} == set(trained)


@pytest.mark.parametrize("how", EXPORTS)
@pytest.mark.parametrize("name", MODELS)
def test_plan_is_sure_of_nothing_that_is_false_and_names_the_rest(export, name, how):
    module, _, path = export(name, how)
    plan = ob.plan_model(ob.load_model(path), optimizer=ob.SGD())
    parameters = dict(module.named_parameters())
    doubts = " ".join(note for note in plan.notes if note.startswith("Unsure"))
    for constant in plan.constants:
        if constant.is_sure:
            assert constant.trains == (constant.name in parameters), constant
        else:
            assert f'"{constant.name}"' in doubts
    trained = {constant.name for constant in plan.constants if constant.trains}
    assert doubts or trained == parameters.keys()
    assert not trained & {"mask", "0.mean", "0.std", "2.running_mean", "4.running_var"}


def test_parameters_that_the_optimizer_merged_are_named(export):
    plan = ob.plan_model(
        ob.load_model(export("attention", "dynamo, folded")[2]), optimizer=ob.SGD()
    )
    assert any('"after.weight", "after.bias". The file has no' in note for note in plan.notes)
