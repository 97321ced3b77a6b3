"""A new last layer, in each format and each way that models end."""

import io
import json
import zipfile

import numpy as np
import onnxruntime
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
from torch import nn

import onert_backend as ob
from examples import make_photos
from tests.binding.models import residual, weights_of
from tests.operators import networks
from tests.tflite_builder import ModelBuilder, make, pack, unpack


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    make_photos.main(root := tmp_path_factory.mktemp("photos"))
    return root


def easy(shape, classes=3, count=60):
    """Samples that lie around one point for each class."""
    rng, labels = np.random.default_rng(0), np.arange(count) % classes
    centres = 3 * rng.normal(size=(classes, *shape))
    return {
        "inputs": np.float32(centres[labels] + rng.normal(0, 0.1, (count, *shape))),
        "labels": labels,
    }


def test_resnet_learns_three_classes_of_photos_and_runs_in_tflite_micro(cli, shared, photos, out):
    runtime = pytest.importorskip("tflite_micro").runtime
    model = shared / "models" / "mlperf_resnet_f32.tflite"
    options = "--new-head", "--validate", photos / "test", "--capacity", "8MB", "--json"
    figures = json.loads(cli("train", model, photos / "train", "-o", out, *options).out)
    assert (figures["classes"], len(figures["weights"])) == (["lemon", "lime", "plum"], 2)
    interpreter, right = runtime.Interpreter.from_file(str(out), arena_size=1 << 20), []
    for path in photos.glob("test/*/*"):
        image = Image.open(path).resize((32, 32), Image.Resampling.BILINEAR)
        interpreter.set_input(np.float32(image)[None], 0)
        interpreter.invoke()
        (probabilities,) = interpreter.get_output(0)
        assert (len(probabilities), probabilities.sum()) == (3, pytest.approx(1))
        right.append(figures["classes"][probabilities.argmax()] == path.parent.name)
    assert min(np.mean(right), figures["accuracy"]) >= 0.95


def _features():
    return nn.Conv2d(3, 16, 3), nn.ReLU()


class _Viewed(nn.Module):
    def forward(self, x):
        return x.view(-1, 5)


ENDINGS = {
    "dense": lambda: (nn.Flatten(), nn.Linear(16 * 25, 5)),
    "softmax": lambda: (nn.Flatten(), nn.Linear(16 * 25, 5, bias=False), nn.Softmax(1)),
    "one output": lambda: (nn.Flatten(), nn.Linear(16 * 25, 1), nn.Sigmoid()),
    "as SqueezeNet": lambda: (nn.Conv2d(16, 5, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), _Viewed()),
}


@pytest.mark.parametrize(
    ("ending", "options"),
    [
        *((ending, {}) for ending in ENDINGS),
        ("softmax", {"do_constant_folding": True}),
        ("dense", {"dynamo": True, "input_names": ["x"]}),
        ("softmax", {"dynamo": True, "optimize": False, "input_names": ["x"]}),
    ],
    ids=str,
)
def test_onnx_model_learns_three_classes_and_runs_in_onnxruntime(tmp_path, npz, ending, options):
    torch.manual_seed(0)
    network, data = nn.Sequential(*_features(), *ENDINGS[ending]()).eval(), easy((3, 7, 7))
    model = networks.export(network, torch.randn(1, 3, 7, 7), tmp_path / "m.onnx", **options)
    result = ob.train(model, npz(**data), tmp_path / "t.onnx", new_head=True, epochs=20)
    session = onnxruntime.InferenceSession(result.output)
    outputs = np.concatenate([session.run(None, {"x": x[None]})[0] for x in data["inputs"]])
    assert outputs.shape[1] == session.get_outputs()[0].shape[1] == 3
    assert (outputs.argmax(1) == data["labels"]).all()


def convolutional_head():
    """As MobileNetV1 ends: a convolution, and a reshape that states its classes twice."""
    builder, (filters, bias) = ModelBuilder(), weights_of((7, 1, 1, 6), (7,))
    inputs = [builder.input((1, 1, 1, 6)), builder.constant(filters), builder.constant(bias)]
    y = builder.op(
        "CONV_2D", inputs, builder.tensor((1, 1, 1, 7)), "Conv2DOptions", strideH=1, strideW=1
    )
    shape, flat = (
        builder.constant(np.int32([-1, 7])),
        builder.tensor((1, 7), shapeSignature=[-1, 7]),
    )
    builder.op("RESHAPE", [y, shape], flat, "ReshapeOptions", newShape=[-1, 7])
    return builder.finish(
        builder.op("SOFTMAX", [flat], builder.tensor((1, 7)), "SoftmaxOptions", beta=1)
    )


@pytest.mark.parametrize("format_name", ["tflite", "circle"])
def test_reshape_after_the_head_follows_it(write, npz, tmp_path, format_name):
    identifier = b"CIR0" if format_name == "circle" else b"TFL3"
    model = write(convolutional_head().replace(b"TFL3", identifier), f"m.{format_name}")
    data = easy((6,))
    tuned = ob.train(model, npz(**data), tmp_path / f"t.{format_name}", new_head=True).output
    assert ob.load_model(tuned).subgraphs[0].operations[1].options == {"new_shape": (-1, 3)}
    interpreter = Interpreter(model_content=tuned.read_bytes().replace(identifier, b"TFL3", 1))
    (given,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    assert result["shape"].tolist() == [1, 3]
    interpreter.resize_tensor_input(given["index"], (60, 1, 1, 6))
    interpreter.allocate_tensors()
    interpreter.set_tensor(given["index"], data["inputs"].reshape(60, 1, 1, 6))
    interpreter.invoke()
    assert (interpreter.get_tensor(result["index"]).argmax(1) == data["labels"]).all()


def test_labels_and_plan_of_the_old_head_are_dropped(write, npz, out):
    model, labels = unpack(residual(batch=1)), io.BytesIO()
    model.metadata = [
        make("Metadata", name=n, buffer=1) for n in ("TFLITE_METADATA", "min_runtime_version")
    ]
    with zipfile.ZipFile(labels, "w") as archive:
        archive.writestr("labels.txt", "cat\ndog\nowl\nfox\n")
    ob.train(
        write(pack(model) + labels.getvalue(), "m.tflite"), npz(**easy((6,))), out, new_head=True
    )
    assert not zipfile.is_zipfile(out)
    assert list(ob.load_model(out).metadata) == ["min_runtime_version"]


@pytest.mark.parametrize(
    ("options", "count"), [({}, 1), ({"train_last": 2}, 3), ({"weights": "t0"}, 2)]
)
def test_new_head_trains_with_whatever_else_is_chosen(dense, npz, out, options, count):
    assert (
        len(ob.train(dense, npz(**easy((6,))), out, new_head=True, **options).plan.weights) == count
    )


@pytest.mark.parametrize(
    ("labels", "outputs", "loss"),
    [(np.eye(5)[np.arange(22) % 5], 5, "cross-entropy"), (np.linspace(-1, 1, 22), 1, "mse")],
)
def test_labels_in_another_shape_size_the_head(tmp_path, npz, labels, outputs, loss):
    model = networks.export(nn.Linear(6, 4), torch.randn(1, 6), tmp_path / "m.onnx")
    result = ob.train(model, npz(labels=labels), tmp_path / "t.onnx", new_head=True)
    session = onnxruntime.InferenceSession(result.output)
    assert (session.get_outputs()[0].shape[1], result.loss) == (outputs, loss)


class _Twice(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(6, 6)

    def forward(self, x):
        return self.layer(self.layer(x).relu())


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (_Twice(), "shared with another layer"),
        (nn.Sequential(nn.Linear(6, 4), nn.BatchNorm1d(4)), "BatchNormalization, and no dense"),
    ],
)
def test_head_that_cannot_be_replaced_is_refused(tmp_path, npz, network, message):
    model = networks.export(network.eval(), torch.randn(1, 6), tmp_path / "m.onnx")
    with pytest.raises(ob.InvalidInputError, match=message):
        ob.train(model, npz(), tmp_path / "t.onnx", new_head=True)


def test_whole_numbers_are_values_to_a_new_head_that_is_told_so(tmp_path, npz):
    model = networks.export(nn.Linear(6, 4), torch.randn(1, 6), tmp_path / "m.onnx")
    ages = npz(labels=np.arange(18, 40))
    tuned = ob.train(model, ages, tmp_path / "t.onnx", new_head=True, loss="mse").output
    assert onnxruntime.InferenceSession(tuned).get_outputs()[0].shape[1] == 1


@pytest.mark.parametrize("labels", [np.zeros(22), np.arange(22) % 2 * 2 - 1])
def test_new_head_needs_classes_from_zero(dense, npz, out, labels):
    with pytest.raises(ob.InvalidInputError, match="two classes or more, numbered from 0"):
        ob.train(dense, npz(labels=labels), out, new_head=True)
