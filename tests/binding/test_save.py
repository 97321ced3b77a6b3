import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter

import onert_backend as ob
from examples import numpy_operators
from tests.binding.models import (
    OPERATORS,
    bound,
    infer,
    onnx_classifier,
    residual,
    residual_builder,
    sample,
    train,
    weights,
    weights_of,
)
from tests.docs.reader import tokens_of
from tests.support import ROOT
from tests.tflite_builder import ModelBuilder, make

FAST = {"optimizer": ob.SGD(learning_rate=0.1)}


def dequantize(inputs, outputs):
    outputs[0][...] = inputs[0]


WITH_DEQUANTIZE = OPERATORS | {"DEQUANTIZE": dequantize}


def predicted(model, x, operators=OPERATORS):
    """Return a training model's output, from the forward pass of one more run."""

    def loss(outputs, derivatives):
        derivatives[0].fill(0)
        return outputs[0].copy()

    model.inputs[0].write(x)
    return model.run(operators, loss=loss, arrays=True)


def in_litert(path, x):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def in_onnxruntime(path, x):
    return pytest.importorskip("onnxruntime").InferenceSession(path).run(None, {"x": x})[0]


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_untrained_model_is_saved_as_it_was(path, tmp_path):
    bound(path, **FAST).save(tmp_path / "copy.tflite")
    assert (tmp_path / "copy.tflite").read_bytes() == path.read_bytes()


def test_weights_that_shared_a_buffer_are_saved_apart(path, tmp_path, backend):
    for name in ("once.tflite", "twice.tflite"):
        with bound(path, backend=backend, **FAST) as model:
            train(model, range(3))
            model.save(path := tmp_path / name)
            assert weights(model)[3] != weights(model)[4]
            assert weights(bound(path)) == weights(model)
            x = sample(model, 9)[0]
            np.testing.assert_allclose(in_litert(path, x), predicted(model, x), atol=1e-6)


def halved_model():
    """Its weights are float16, and it computes the float32 ones that train."""
    builder, [values] = ModelBuilder(), weights_of((4, 6))
    half = builder.constant(values.astype(np.float16))
    inputs = [builder.input((2, 6)), builder.op("DEQUANTIZE", [half], builder.tensor((4, 6))), -1]
    logits = builder.op("FULLY_CONNECTED", inputs, builder.tensor((2, 4)), "FullyConnectedOptions")
    result = builder.op("SOFTMAX", [logits], builder.tensor((2, 4)), "SoftmaxOptions", beta=1.0)
    return builder.finish(result)


def test_constants_that_the_file_derives_are_computed_once(write):
    path, calls = write(halved_model(), "half.tflite"), []

    def counted(inputs, outputs):
        calls.append(dequantize(inputs, outputs))

    with bound(path) as model:
        x = sample(model, 0)[0]
        with pytest.raises(ob.InvalidInputError, match="lack DEQUANTIZE"):
            infer(model, x, numpy_operators.OPERATORS)
        for _ in range(2):
            found = infer(model, x, OPERATORS | {"DEQUANTIZE": counted})
            np.testing.assert_allclose(found, in_litert(path, x), atol=1e-6)
    assert len(calls) == 1


def test_derived_weight_trains_resumes_and_is_saved(write, tmp_path):
    path, copy = write(halved_model(), "half.tflite"), tmp_path / "copy.tflite"
    first, second = bound(path, **FAST), bound(path, **FAST)
    first.save(copy)
    assert copy.read_bytes() == path.read_bytes()
    train(first, range(2), WITH_DEQUANTIZE)
    ob.save_checkpoint(first.registry, tmp_path / "checkpoint")
    ob.load_checkpoint(second.registry, tmp_path / "checkpoint")
    assert train(second, [2], WITH_DEQUANTIZE) == train(first, [2], WITH_DEQUANTIZE)
    second.save(copy)
    x = sample(first, 9)[0]
    np.testing.assert_allclose(in_litert(copy, x), predicted(first, x), atol=1e-6)


def test_external_tflite_weights_move_into_the_copy(write, tmp_path):
    builder = residual_builder()
    model, first = builder.model, builder.graph.tensors[0]
    data = write(model.buffers[first.buffer].data.tobytes(), "weights.bin")
    model.externalBufferGroups = [make("ExternalBufferGroup", name=data.name)]
    model.externalBuffers = [make("ExternalBuffer", id=7, length=data.stat().st_size)]
    first.buffer, first.externalBuffer = 0, 7
    tested = bound(write(builder.finish(*builder.graph.outputs), "model.tflite"))
    with pytest.raises(ob.InvalidInputError, match="a file of the model"):
        tested.save(data)
    tested.save(tmp_path / "copy.tflite")
    data.unlink()
    assert weights(bound(tmp_path / "copy.tflite")) == weights(tested)


@pytest.mark.parametrize("shares_a_buffer", [False, True])
def test_circle_model_is_saved(write, tmp_path, shares_a_buffer):
    # This much of a TFLite file is also a circle one.
    path = write(residual().replace(b"TFL3", b"CIR0", 1), "model.circle")
    for copy in (tmp_path / "once.circle", tmp_path / "twice.circle"):
        with bound(path, train_last=3 if shares_a_buffer else 1, **FAST) as model:
            train(model, range(2))
            model.save(copy)
            assert weights(bound(copy)) == weights(model) != weights(bound(path))
            x = sample(model, 9)[0]
            twin = write(copy.read_bytes().replace(b"CIR0", b"TFL3", 1), "twin.tflite")
            np.testing.assert_allclose(in_litert(twin, x), predicted(model, x), atol=1e-6)
        path = copy


@pytest.fixture(params=[False, True], ids=["inline", "external"])
def onnx_path(request, tmp_path):
    path, options = tmp_path / "model.onnx", {"location": "weights.bin", "size_threshold": 0}
    onnx.save(onnx_classifier(), path, save_as_external_data=request.param, **options)
    return path


@pytest.mark.parametrize("train_last", [None, 2])
def test_onnx_model_trains_resumes_and_runs_in_onnxruntime(onnx_path, tmp_path, train_last):
    before, mode = files_in(tmp_path), {"optimizer": ob.Adam(), "train_last": train_last}
    copy = tmp_path / "elsewhere" / "trained.onnx"
    copy.parent.mkdir()
    with bound(onnx_path, **mode) as model:
        losses = train(model, [0] * 3)
        ob.save_checkpoint(model.registry, copy.with_name("checkpoint"))
    with bound(onnx_path, **mode) as model:
        ob.load_checkpoint(model.registry, copy.with_name("checkpoint"))
        model.save(copy)
        losses += train(model, [0] * 3)
        model.save(copy)
        x = sample(model, 9)[0]
        np.testing.assert_allclose(in_onnxruntime(copy, x), predicted(model, x), atol=1e-6)
    onnx.checker.check_model(copy, full_check=True)
    assert losses == train(bound(onnx_path, **mode), [0] * 6) == sorted(losses, reverse=True)
    assert files_in(tmp_path) == before


def test_frozen_copy_of_a_trained_weight_keeps_its_values(tmp_path):
    source, copy, mode = tmp_path / "model.onnx", tmp_path / "copy.onnx", {"train_last": 2, **FAST}
    swapped = onnx_classifier()
    swapped.graph.node[2].input[2], swapped.graph.node[5].input[2] = "twin", "bias"
    onnx.save(swapped, source)
    first, second = bound(source, **mode), bound(source, **mode)
    train(first, range(2))
    ob.save_checkpoint(first.registry, tmp_path / "checkpoint")
    ob.load_checkpoint(second.registry, tmp_path / "checkpoint")
    assert train(second, [2]) == train(first, [2])
    second.save(copy)
    x = sample(first, 9)[0]
    np.testing.assert_allclose(in_onnxruntime(copy, x), predicted(first, x), atol=1e-6)


def test_save_that_fails_leaves_every_file_as_it_was(onnx_path, tmp_path, monkeypatch):
    model, copy, rename = bound(onnx_path, **FAST), tmp_path / "copy.onnx", Path.replace
    model.save(copy)
    before = files_in(tmp_path)
    train(model, [0])

    def fail_on_the_model(draft, target):
        if target == copy:
            raise OSError(28, "No space left on device")
        return rename(draft, target)

    monkeypatch.setattr(Path, "replace", fail_on_the_model)
    with pytest.raises(ob.InvalidInputError, match="No space left"):
        model.save(copy)
    assert files_in(tmp_path) == before


def test_no_file_of_the_model_is_overwritten(onnx_path, tmp_path):
    model = bound(onnx_path, **FAST)
    train(model, [0])
    (tmp_path / "link.onnx").symlink_to(onnx_path)
    before = files_in(tmp_path)
    for name in before:
        with pytest.raises(ob.InvalidInputError, match="Save to another path"):
            model.save(tmp_path / name)
    with pytest.raises(ob.InvalidInputError, match=r"must end in \.onnx"):
        model.save(tmp_path / "copy.tflite")
    assert files_in(tmp_path) == before


def test_model_whose_file_has_changed_is_not_saved(path, tmp_path):
    model = bound(path)
    os.utime(path, (0, 0))
    with pytest.raises(ob.InvalidInputError, match="has changed"):
        model.save(tmp_path / "copy.tflite")


def test_page_takes_resnet_from_its_file_to_tflite_micro(shared, tmp_path, monkeypatch):
    runtime = pytest.importorskip("tflite_micro").runtime
    blocks = [
        token for token in tokens_of(ROOT / "docs/training-step.md") if token.info == "python"
    ]
    source = tmp_path / "mlperf_resnet_f32.tflite"
    source.symlink_to(shared.resolve() / "models" / source.name)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(block.content for block in blocks), scope := {})
    images = scope["images"]
    assert scope["model"].step == 4

    def in_tflite_micro(path):
        interpreter = runtime.Interpreter.from_file(str(path), arena_size=1 << 21)
        interpreter.set_input(images[:1], 0)
        interpreter.invoke()
        return interpreter.get_output(0)

    trained = in_tflite_micro("trained.tflite")
    np.testing.assert_allclose(
        trained, infer(bound("trained.tflite"), images[:1], ob.get_operators()), atol=1e-5
    )
    assert in_tflite_micro(source)[0, 3] < 0.5 < trained[0, 3]
