"""`train` takes the steps that PyTorch would, however it has to fit them."""

import json
import re

import numpy as np
import onnxruntime
import pytest
import torch
from onnx.helper import make_node
from torch import nn
from torch.nn import functional

import onert_backend as ob
from tests.binding.models import onnx_model, residual
from tests.operators import networks


def small_network(*ending, outputs=3):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 40), nn.Tanh(), nn.Linear(40, outputs), *ending)


def in_pytorch(network, inputs, labels, optimizer, loss, batch, epochs=3):
    losses = []
    for epoch in range(1, epochs + 1):
        order = torch.tensor(np.random.default_rng([0, epoch]).permutation(len(inputs)))
        total = 0
        for rows in order.split(batch):
            optimizer.zero_grad()
            value = loss(network(inputs[rows]), labels[rows])
            value.backward()
            optimizer.step()
            total += value.item() * len(rows)
        losses.append(total / len(inputs))
    return losses


def in_onnxruntime(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, {"x": np.asarray(inputs)})[0]


_NUMBERS = torch.arange(22) % 3
_SOFT = torch.rand(22, 3, generator=torch.manual_seed(1)).softmax(1)
_FLAGS = (_SOFT > 0.33).float()


@pytest.mark.parametrize(
    ("ending", "labels", "name", "reference"),
    [
        ([], _NUMBERS, "cross-entropy", functional.cross_entropy),
        ([], _SOFT, "cross-entropy", functional.cross_entropy),
        ([nn.LogSoftmax(1)], _NUMBERS, "cross-entropy", functional.nll_loss),
        ([nn.Softmax(1)], _NUMBERS, "cross-entropy", lambda y, t: functional.nll_loss(y.log(), t)),
        ([nn.Sigmoid()], _FLAGS, "binary-cross-entropy", functional.binary_cross_entropy),
        ([], _FLAGS, "binary-cross-entropy", functional.binary_cross_entropy_with_logits),
        ([], 5 * _SOFT, "mse", functional.mse_loss),
    ],
)
@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
def test_losses_and_the_tuned_file_are_pytorchs(
    tmp_path, npz, ending, labels, name, reference, optimizer
):
    network, inputs = small_network(*ending), torch.randn(22, 6)
    model = networks.export(network, inputs[:1], tmp_path / "m.onnx")
    data = npz(inputs=inputs.numpy(), labels=labels.numpy())
    options = {"batch": 8, "epochs": 3, "optimizer": optimizer, "learning_rate": 0.05}
    result = ob.train(model, data, tmp_path / "t.onnx", **options)
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}[optimizer]
    expected = in_pytorch(network, inputs, labels, kind(network.parameters(), 0.05), reference, 8)
    assert (result.loss, result.losses) == (name, pytest.approx(expected, rel=1e-4))
    found = in_onnxruntime(result.output, inputs)
    np.testing.assert_allclose(found, network(inputs).detach(), atol=2e-4)


def test_loss_that_is_asked_for_keeps_the_softmax(tmp_path, npz):
    network, inputs = small_network(nn.Softmax(1)), torch.randn(22, 6)
    model = networks.export(network, inputs[:1], tmp_path / "m.onnx")
    data = npz(inputs=inputs.numpy(), labels=_SOFT.numpy())
    result = ob.train(model, data, tmp_path / "t.onnx", loss="MSE", epochs=1, operators="torch")
    assert result.losses == [pytest.approx(functional.mse_loss(network(inputs), _SOFT).item())]


def test_class_of_each_pixel_trains_and_is_scored(tmp_path, npz):
    torch.manual_seed(0)
    network, inputs = nn.Conv2d(2, 3, 1), torch.randn(5, 2, 4, 3)
    labels = torch.randint(3, (5, 4, 3))
    model = networks.export(network, inputs[:1], tmp_path / "m.onnx")
    data = npz(inputs=inputs.numpy(), labels=labels.numpy())
    result = ob.train(model, data, tmp_path / "t.onnx", epochs=3, batch=2, validate=data)
    optimizer = torch.optim.Adam(network.parameters())
    expected = in_pytorch(network, inputs, labels, optimizer, functional.cross_entropy, 2)
    assert result.losses == pytest.approx(expected, rel=1e-5)
    outputs = network(inputs)
    assert result.accuracy == pytest.approx((outputs.argmax(1) == labels).float().mean().item())
    assert result.validation_loss == pytest.approx(functional.cross_entropy(outputs, labels).item())


def test_answer_so_wrong_that_its_probability_is_zero_still_learns(dense, npz, out):
    inputs = 1000 * np.random.default_rng(0).normal(size=(22, 6))
    first, *_, last = ob.train(dense, npz(inputs=inputs), out).losses
    assert first > 200
    assert last < 0.95 * first


def test_file_with_a_fixed_batch_trains_on_any(write, dense, npz, out):
    fixed = write(residual(batch=16), "fixed.tflite")
    found = [ob.train(model, npz(), out, batch=5, epochs=2).losses for model in (dense, fixed)]
    assert found[1] == pytest.approx(found[0], rel=1e-5)


class TestCapacity:
    @pytest.fixture
    def run(self, tmp_path, npz):
        rng, layers = np.random.default_rng(0), [nn.Conv2d(3, 4, 1), nn.Tanh()]
        torch.manual_seed(0)
        layers += [layer for _ in range(5) for layer in (nn.Conv2d(4, 4, 3, padding=1), nn.Tanh())]
        network = nn.Sequential(*layers, nn.AvgPool2d(8), nn.Flatten(), nn.Linear(100, 4))
        model = networks.export(network, torch.randn(1, 3, 40, 40), tmp_path / "m.onnx")
        data = npz(inputs=rng.random((21, 3, 40, 40)), labels=rng.integers(4, size=21))
        return lambda **options: ob.train(model, data, tmp_path / "t.onnx", epochs=2, **options)

    def test_batch_is_the_largest_that_fits(self, run):
        result = run(capacity="3MB")
        assert result.size <= 3_000_000 < run(batch=result.batch + 1).size
        assert 8 <= result.batch < 21
        assert result.losses == run(batch=result.batch).losses

    def test_given_batch_is_kept_with_the_same_losses(self, run):
        plain = run(batch=16)
        recomputed = run(batch=16, capacity=plain.size - 100_000)
        accumulated = run(batch=16, capacity=plain.size // 3)
        assert (recomputed.plan.extra_work > 0, recomputed.losses) == (True, plain.losses)
        assert (accumulated.batch, accumulated.plan.accumulate > 2) == (16, True)
        assert accumulated.size <= plain.size // 3
        assert accumulated.losses == pytest.approx(plain.losses, rel=1e-4)

    @pytest.mark.parametrize("batch", [None, 6])
    def test_miss_gives_the_least_that_works(self, run, tmp_path, batch):
        with pytest.raises(ob.CapacityError) as miss:
            run(capacity=1000, batch=batch)
        assert not (tmp_path / "t.onnx").exists()
        least = int(re.search(r"at least ([\d,]+) bytes", str(miss.value))[1].replace(",", ""))
        assert run(capacity=least, batch=batch).size == least
        with pytest.raises(ob.CapacityError):
            run(capacity=least - 1, batch=batch)

    def test_size_is_all_that_the_backend_is_asked_for(self, run, cpu):
        allocate, sizes = cpu.allocate, []
        cpu.allocate = lambda size: sizes.append(size) or allocate(size)
        result = run(backend=cpu, train_last=1)
        assert result.parts["constants"] > 2000
        assert result.size - 100 <= sum(sizes) <= result.size + 4  # A probe takes those.

    def test_what_pytorch_allocates_counts(self, run):
        result = run(operators="torch", capacity="3MB")
        assert result.parts["temporaries"] > 0
        assert result.size <= 3_000_000


@pytest.mark.parametrize(
    ("options", "trained"),
    [
        ({"weights": "0.*"}, {"0.weight", "0.bias"}),
        ({"weights": ["bias", "2.weight"]}, {"0.bias", "2.bias", "2.weight"}),
        ({"train_last": 1}, {"2.weight", "2.bias"}),
    ],
)
def test_only_the_chosen_weights_change(tmp_path, npz, options, trained):
    model = networks.export(small_network(outputs=4), torch.randn(1, 6), tmp_path / "m.onnx")
    tuned = ob.train(model, npz(), tmp_path / "t.onnx", **options).output
    before, after = (
        {each.name: each.read() for each in ob.load_model(path, batch=1).operands if each.content}
        for path in (model, tuned)
    )
    assert {name for name in before if before[name] != after[name]} == trained


def test_json_has_the_figures_and_progress_goes_to_standard_error(cli, dense, npz, out):
    status, printed, err = cli("train", dense, npz(), "-o", out, "--validate", npz(), "--json")
    figures = json.loads(printed)
    assert (status, figures["batch"], len(figures["losses"])) == (0, 22, 10)
    assert figures["size"] == sum(figures["parts"].values())
    assert 0 <= figures["accuracy"] <= 1
    assert "Epoch 10 of 10: loss" in err


def test_summary_says_which_loss_was_taken(cli, dense, npz, out):
    assert "cross-entropy, on the logits before the model's softmax" in (
        cli("train", dense, npz(), "-o", out).out
    )


def _ending_in(write, last):
    nodes = [make_node("MatMul", ["x", "w"], ["a"]), make_node("Softmax", ["a"], ["p"]), last]
    constants = {"w": np.eye(6, 4, dtype=np.float32), "low": np.float32(1e-7)}
    model = onnx_model(nodes, {"x": ["n", 6]}, {"y": ["n", 4]}, constants)
    return write(model.SerializeToString(), "m.onnx")


def test_softmax_is_found_behind_what_changes_no_value(write, npz, tmp_path):
    model = _ending_in(write, make_node("Cast", ["p"], ["y"], to=1))
    assert "before the model's softmax" in ob.train(model, npz(), tmp_path / "t.onnx").loss_reason


def test_probabilities_are_never_taken_for_logits(write, npz, tmp_path):
    model = _ending_in(write, make_node("Clip", ["p", "low"], ["y"]))
    with pytest.raises(ob.InvalidInputError, match="gives probabilities"):
        ob.train(model, npz(), tmp_path / "t.onnx")
