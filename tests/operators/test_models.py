"""Whole models train as they do in PyTorch, with dead bytes poisoned."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import onert_backend as ob
from tests.operators import networks
from tests.tflite_builder import ModelBuilder

STEPS = 4
BATCH = 4


def our_losses(path, inputs, labels, operators, rate):
    graph = ob.ending_in_logits(ob.load_model(path, batch=1))
    options = {"optimizer": ob.SGD(learning_rate=rate), "batch": BATCH, "in_place": True}
    losses = []
    with ob.bind(ob.plan_model(graph, operators=operators, **options), graph, debug=True) as model:
        for _ in range(STEPS):
            model.inputs[0].write(inputs)
            model.labels[0].write(np.eye(model.labels[0].shape[1], dtype=np.float32)[labels])
            losses.append(model.run(operators, loss="cross-entropy"))
    return losses


def pytorchs_losses(network, inputs, labels):
    """Return a rate at which the first step takes 3% off the loss, and the losses at that rate."""
    optimizer, losses = torch.optim.SGD(network.parameters()), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = functional.cross_entropy(network(inputs), torch.tensor(labels))
        loss.backward()
        if not losses:
            slope = sum(weight.grad.square().sum() for weight in network.parameters())
            rate = optimizer.param_groups[0]["lr"] = 0.03 * loss.item() / slope.item()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.95 * losses[0]  # Or a wrong gradient would not show.
    return rate, losses


def assert_trains_alike(path, network, inputs, theirs=None):
    labels = np.arange(BATCH) % 2
    rate, expected = pytorchs_losses(network, inputs if theirs is None else theirs, labels)
    for name in ("cpu-numba", "torch"):
        found = our_losses(path, inputs.numpy(), labels, ob.get_operators(name), rate)
        assert found == pytest.approx(expected, rel=1e-3), name


@pytest.mark.parametrize(("name", "side", "scale"), [("resnet", 32, 255), ("vww", 96, 1)])
def test_mlperf_tiny(shared, name, side, scale):
    path = shared / "models" / f"mlperf_{name}_f32.tflite"
    inputs = scale * torch.rand(BATCH, side, side, 3, generator=torch.manual_seed(0))
    assert_trains_alike(path, networks.Twin(path), inputs, inputs.movedim(-1, 1))


@pytest.mark.parametrize("name", networks.STYLED)
def test_export_in_the_style_of_torchvision(tmp_path, name):
    network, inputs = networks.built(name, 64), torch.randn(BATCH, 3, 64, 64)
    path = networks.export(network, inputs[:1], tmp_path / "m.onnx")
    assert_trains_alike(path, network, inputs)


class Assorted(nn.Module):
    """Sizes that are read as it runs, and the layers that the three above lack."""

    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(3, 8, 3, padding=2, dilation=2, bias=False)
        self.slopes, self.second = nn.PReLU(4), nn.Conv1d(8, 6, 3, groups=2)
        self.last = nn.Sequential(nn.Linear(6 * 23, 9), nn.GELU(), nn.Dropout(), nn.Linear(9, 3))

    def forward(self, x):
        x = functional.silu(self.first(x))
        x = torch.cat([self.slopes(x[:, :4]), functional.relu6(x[:, 4:])], 1)
        x = functional.avg_pool2d(functional.pad(x, (1, 1, 0, 2)), 2).flatten(2)
        return self.last(self.second(x).transpose(1, 2).reshape(x.size(0), -1))


@pytest.mark.parametrize(
    "options",
    [{}, {"opset_version": 11}, {"dynamo": True}, {"dynamo": True, "optimize": False}],
    ids=str,
)
def test_any_way_of_exporting(tmp_path, options):
    torch.manual_seed(0)
    network, inputs = Assorted().eval(), torch.randn(BATCH, 3, 8, 8)
    path = networks.export(network, inputs[:1], tmp_path / "m.onnx", **options)
    assert_trains_alike(path, network, inputs)


def test_batch_norm_that_was_exported_in_training_mode(tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 2))
    inputs, mode = torch.randn(BATCH, 3, 4, 4), torch.onnx.TrainingMode.TRAINING
    path = networks.export(network, inputs, tmp_path / "m.onnx", training=mode)
    assert_trains_alike(path, network, inputs)


@pytest.mark.parametrize("name", ["cpu-numba", "torch"])
def test_keras_model_with_half_weights_and_a_computed_shape(write, name):
    builder, weights = ModelBuilder(), np.arange(12, dtype=np.float16).reshape(2, 6)
    x = builder.input((1, 2, 3))
    shape = builder.op("SHAPE", [x], builder.tensor((3,), "int32"), "ShapeOptions", outType=2)
    bounds = [builder.constant(np.int32([k])) for k in (0, 1, 1)]
    batch = builder.tensor((), "int32")
    builder.op("STRIDED_SLICE", [shape, *bounds], batch, "StridedSliceOptions", shrinkAxisMask=1)
    sizes = [batch, builder.constant(np.array(6, np.int32))]
    flat = builder.op("PACK", sizes, builder.tensor((2,), "int32"), "PackOptions", valuesCount=2)
    x = builder.op("RESHAPE", [x, flat], builder.tensor((1, 6)))
    widened = builder.op("DEQUANTIZE", [builder.constant(weights)], builder.tensor((2, 6)))
    y = builder.op(
        "FULLY_CONNECTED", [x, widened, -1], builder.tensor((1, 2)), "FullyConnectedOptions"
    )
    graph, inputs = ob.load_model(write(builder.finish(y), "m.tflite")), np.ones((3, 2, 3), "f")
    with ob.bind(ob.plan_model(graph, batch=3), graph, debug=True) as model:
        model.inputs[0].write(inputs)
        model.run(ob.get_operators(name))
        assert model.outputs[0].read().tolist() == [[15, 51]] * 3
