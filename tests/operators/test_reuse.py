"""On real models, no way of saving memory changes a bit, even with dead bytes poisoned."""

import json
from functools import cache

import numpy as np
import pytest

import onert_backend as ob
from examples.numpy_operators import cross_entropy
from tests.support import run_python

OPERATORS = ob.get_operators("cpu-numba")
LEVERS = [
    {},
    {"in_place": True},
    {"reorder": True},
    {"in_place": True, "reorder": True},
    {"keep_inputs": True},
]
TRAINING = {"optimizer": ob.Adam(), "batch": 2}

ONERT_LOSSES = """
import json, os, sys
import numpy as np
from onert.experimental import train

os.chdir(sys.argv[2])
images, labels = np.load("images.npy"), np.load("labels.npy")
session = train.session(sys.argv[1])
session.compile(train.optimizer.Adam(), train.losses.CategoricalCrossentropy(), [], len(images[0]))
print(json.dumps([session.train_step([x], [y])["loss"][0] for x, y in zip(images, labels)]))
"""


@pytest.fixture(params=["resnet", "vww"])
def model(request, shared):
    return shared / "models" / f"mlperf_{request.param}_f32.tflite"


@pytest.fixture
def resnet(shared):
    return shared / "models" / "mlperf_resnet_f32.tflite"


def bound(path, poison=False, **options):
    graph = ob.load_model(path)
    return ob.bind(ob.plan_model(graph, operators=OPERATORS, **options), graph, debug=poison)


def batches(model, count):
    rng, (batch, classes) = np.random.default_rng(0), model.outputs[0].shape
    images = rng.random((count, *model.inputs[0].shape), np.float32)
    return images, np.eye(classes, dtype=np.float32)[rng.integers(classes, size=(count, batch))]


def run(model, images, labels=None):
    """Return the output, and the loss if the model trains."""
    model.inputs[0].write(images)
    if not model.labels:
        model.run(OPERATORS, arrays=True)
        return model.outputs[0].read(), None

    def loss(outputs, labels, derivatives):
        return outputs[0].copy(), cross_entropy(outputs, labels, derivatives)

    model.labels[0].write(labels)
    return model.run(OPERATORS, loss=loss, arrays=True)


def bits(path, **options):
    """The outputs and losses of two runs, and then the weights and their optimizer variables."""
    with bound(path, **options) as model:
        results = [run(model, *batch) for batch in zip(*batches(model, 2), strict=True)]
        weights = model.registry.trainable_tensors
        held = {k: (w, *w.opt_vars) for k, w in weights.items() if not w.is_frozen}
        return (
            [(output.tobytes(), loss) for output, loss in results],
            {k: [tensor.read().tobytes() for tensor in tensors] for k, tensors in held.items()},
        )


@cache
def bits_without_reuse(model, **options):
    runs, weights = bits(model, planner="bump", **options)
    assert all(np.isfinite(np.frombuffer(output, np.float32)).all() for output, _ in runs)
    return runs, weights


@pytest.mark.parametrize("levers", LEVERS, ids=lambda levers: "+".join(levers) or "plain")
@pytest.mark.parametrize("mode", [{}, TRAINING], ids=["inference", "training"])
def test_reuse_changes_no_bit(model, mode, levers):
    assert bits(model, poison=True, **mode, **levers) == bits_without_reuse(model, **mode)


@pytest.mark.parametrize(("optimizer", "layers"), [(ob.Adam(), 2), (ob.SGD(), 4)])
def test_reuse_changes_no_bit_when_only_the_last_layers_train(model, optimizer, layers):
    mode = {"optimizer": optimizer, "batch": 2, "train_last": layers}
    runs, weights = bits_without_reuse(model, **mode)
    assert len(weights) == 2 * layers
    for levers in ({}, {"in_place": True, "reorder": True}):
        assert bits(model, poison=True, **mode, **levers) == (runs, weights)


@pytest.mark.parametrize("keep", [True, False])
def test_input_outlasts_a_run_only_if_it_is_kept(resnet, keep):
    with bound(resnet, poison=True, keep_inputs=keep, **TRAINING) as model:
        [images], [labels] = batches(model, 1)
        run(model, images, labels)
        assert np.array_equal(model.inputs[0].read(), images) == keep


@pytest.mark.parametrize("mode", [{}, TRAINING], ids=["inference", "training"])
def test_output_that_lies_on_its_input_changes_the_bits(resnet, mode):
    with bound(resnet, planner="bump", **mode) as model:
        step = next(s for s in model.plan.steps if s.operation == 2 and "CONV" in s.label)
        model.tensors[step.writes[0]].set_buffer(model.tensors[step.reads[0]].buffer)
        images, labels = batches(model, 2)
        output, _ = run(model, images[0], labels[0])
    assert output.tobytes() != bits_without_reuse(resnet, **mode)[0][0][0]


@pytest.mark.parametrize("levers", [{}, {"in_place": True, "reorder": True}], ids=["plain", "all"])
def test_recomputing_changes_no_bit(model, levers):
    with bound(model, recompute=True, **TRAINING, **levers) as recomputing:
        assert any(step.phase == "recompute" for step in recomputing.plan.steps)
    found = bits(model, poison=True, recompute=True, **TRAINING, **levers)
    assert found == bits_without_reuse(model, **TRAINING)


def test_inference_agrees_with_tflite_micro(model):
    runtime = pytest.importorskip("tflite_micro").runtime
    interpreter = runtime.Interpreter.from_file(str(model), arena_size=1 << 21)
    with bound(model, poison=True, in_place=True, reorder=True) as host:
        for image in batches(host, 2)[0]:
            interpreter.set_input(image, 0)
            interpreter.invoke()
            np.testing.assert_allclose(run(host, image)[0], interpreter.get_output(0), rtol=1e-4)


def test_batch_of_32_trains_in_its_budget_with_the_losses_of_onert(model, tmp_path):
    pytest.importorskip("onert")
    with bound(model, poison=True, optimizer=ob.Adam(), batch=32) as host:
        scratch = max(t.size for t in host.plan.tensors if t.kind is ob.TensorKind.LAYER_SCOPE)
        assert host.plan.size - scratch <= (16_100_000 if "resnet" in model.name else 36_700_000)
        images, labels = batches(host, 3)
        losses = [run(host, x, y)[1] for x, y in zip(images, labels, strict=True)]
    np.save(tmp_path / "images.npy", images)
    np.save(tmp_path / "labels.npy", labels)
    expected = json.loads(run_python(ONERT_LOSSES, model.resolve(), tmp_path).splitlines()[-1])
    assert losses[0] == pytest.approx(expected[0], rel=1e-5)
    assert losses[1:] == pytest.approx(expected[1:], rel=1e-3)


def test_reuse_changes_no_bit_at_a_batch_of_32(resnet):
    mode = {"optimizer": ob.Adam(), "batch": 32}
    assert bits(resnet, poison=True, **mode) == bits_without_reuse(resnet, **mode)
