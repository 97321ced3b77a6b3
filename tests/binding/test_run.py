import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter
from numpy.lib.stride_tricks import sliding_window_view

import onert_backend as ob
from examples.numpy_operators import cross_entropy
from tests.binding.models import (
    OPERATORS,
    bound,
    infer,
    onnx_model,
    sample,
    train,
    weights,
    weights_of,
)
from tests.tflite_builder import ModelBuilder


def in_pytorch(model, make_optimizer, runs, period, max_norm):
    """Train the residual model from its weights as they are now, and return the new ones."""
    torch = pytest.importorskip("torch")
    held = [torch.tensor(model.registry.get_tensor(k).read(), requires_grad=True) for k in range(5)]
    (first, second, last, bias, twin), optimizer = held, make_optimizer(torch.optim, held)
    for seed in range(runs):
        x, labels = map(torch.tensor, sample(model, seed))
        hidden = torch.relu(x @ first.T + bias)
        logits = (hidden + hidden @ second.T + twin) @ last.T
        (torch.nn.functional.cross_entropy(logits, labels) / period).backward()
        if (seed + 1) % period == 0:
            if max_norm:
                assert torch.nn.utils.clip_grad_norm_(held, max_norm) > max_norm
            optimizer.step()
            optimizer.zero_grad()
    return [weight.detach().numpy() for weight in held]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (ob.AdamW(learning_rate=0.01), lambda optim, held: optim.AdamW(held, 0.01)),
        (ob.SGD(learning_rate=0.05, momentum=0.9), lambda optim, held: optim.SGD(held, 0.05, 0.9)),
    ],
    ids=["adamw", "momentum"],
)
@pytest.mark.parametrize(("accumulate", "max_norm"), [(None, None), (3, None), (1, 0.1), (2, 0.1)])
def test_training_agrees_with_pytorch(path, backend, ours, theirs, accumulate, max_norm):
    with bound(path, backend=backend, optimizer=ours, accumulate=accumulate) as model:
        expected = in_pytorch(model, theirs, 7, accumulate or 1, max_norm)
        train(model, range(7), max_norm=max_norm)
        assert model.step == 7 // (accumulate or 1)
        for index, values in enumerate(expected):
            np.testing.assert_allclose(model.registry.get_tensor(index).read(), values, atol=1e-5)


@pytest.mark.parametrize("accumulate", [None, 2])
@pytest.mark.parametrize("lever", ["in_place", "external_io", "recompute", "keep_inputs"])
def test_lever_changes_no_bit(path, lever, accumulate):
    mode = {"optimizer": ob.Adam(), "batch": 64, "accumulate": accumulate}
    plain, tested = bound(path, planner="bump", **mode), bound(path, **{lever: True}, **mode)
    assert train(tested, range(4)) == train(plain, range(4))
    assert weights(tested) == weights(plain)


def test_narrow_gradients_train_nearly_alike(path):
    narrow = bound(path, optimizer=ob.SGD(gradient_type="float16"), accumulate=2)
    expected = train(bound(path, optimizer=ob.SGD(), accumulate=2), range(6))
    assert {tensor.data_type for tensor in narrow.registry.gradient_tensors.values()} == {"float16"}
    assert train(narrow, range(6)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("accumulate", [None, 2])
def test_checkpoint_resumes_with_the_same_bits(path, tmp_path, accumulate):
    first, second = (bound(path, optimizer=ob.Adam(), accumulate=accumulate) for _ in range(2))
    train(first, range(4))
    ob.save_checkpoint(first.registry, tmp_path / "checkpoint")
    train(second, [9])  # Its half of a sum must not outlast the loading.
    assert ob.load_checkpoint(second.registry, tmp_path / "checkpoint") == second.step == first.step
    assert train(second, range(4, 8)) == train(first, range(4, 8))
    assert weights(second) == weights(first)


def test_loading_only_the_weights_starts_the_optimizer_anew(path, tmp_path):
    first, second = bound(path, optimizer=ob.SGD()), bound(path, optimizer=ob.Adam())
    train(first, range(2))
    ob.save_checkpoint(first.registry, tmp_path / "checkpoint")
    ob.load_checkpoint(second.registry, tmp_path / "checkpoint", weights_only=True)
    assert (weights(second), second.step) == (weights(first), 0)


def test_learning_rate_can_change_between_runs(path):
    with bound(path, optimizer=ob.SGD()) as model:
        before, model.optimizer = weights(model), ob.SGD(learning_rate=0)
        train(model, [0])
        assert weights(model) == before


def test_run_that_fails_is_left_out_of_the_sums(path):
    def fail():
        raise KeyError

    tested, expected = (bound(path, optimizer=ob.SGD(), accumulate=2) for _ in range(2))
    broken = OPERATORS | {"ADD": ob.Operator(forward=OPERATORS["ADD"].forward, backward=fail)}
    train(tested, [5])
    with pytest.raises(KeyError, match="In the step ADD backward, operator 2"):
        train(tested, [6], broken)
    assert train(tested, range(4)) == train(expected, range(4))


def without(*names):
    return {name: operator for name, operator in OPERATORS.items() if name not in names}


@pytest.mark.parametrize(
    ("operators", "options", "message"),
    [
        (without("ADD", "SOFTMAX"), {}, "lack ADD, SOFTMAX"),
        (OPERATORS | {"ADD": OPERATORS["ADD"].forward}, {}, "backward function for ADD"),
        (OPERATORS, {"loss": None}, "needs loss="),
        (OPERATORS, {"loss": lambda y: 0}, 'takes "y".* outputs, labels, derivatives'),
        (OPERATORS, {"max_norm": 1.0}, "accumulate=1"),
        (list(OPERATORS), {}, "as a mapping"),
    ],
)
def test_run_that_cannot_finish_does_not_start(path, operators, options, message):
    with bound(path, optimizer=ob.Adam()) as model:
        x, before = sample(model, 0)[0], weights(model)
        model.inputs[0].write(x)
        with pytest.raises(ob.InvalidInputError, match=message):
            model.run(operators, **{"loss": cross_entropy, "arrays": True} | options)
        assert (weights(model), model.step) == (before, 0)
        assert np.array_equal(model.inputs[0].read(), x)


def test_functions_get_tensors_and_only_the_arguments_that_they_name(path):
    seen = {}
    with bound(path) as model:
        idle = dict.fromkeys(OPERATORS, lambda: None)
        model.run(idle | {"SOFTMAX": lambda **arguments: seen.update(arguments)})
        assert seen["inputs"] == (model.registry.get_tensor(9),)
        assert (seen["options"], seen["output_shapes"]) == ({"beta": 1}, ((2, 4),))


@pytest.mark.parametrize("debug", [True, False])
def test_debugging_shows_an_operator_that_reads_a_dead_tensor(path, backend, debug):
    with bound(path, backend=backend, debug=debug, planner="bump") as model:

        def peek(outputs):
            outputs[0][...] = model.registry.get_tensor(6).read()[:, :4]

        result = infer(model, sample(model, 0)[0], OPERATORS | {"SOFTMAX": peek})
        assert np.isnan(result).all() == debug


@pytest.mark.tflm
def test_plan_for_a_target_runs_with_its_scratch_and_overlaps(write, tmp_path):
    builder, filters = ModelBuilder(), weights_of((4, 3, 3, 4), (4, 3, 3, 4), (4,))
    x, bias = builder.input((1, 16, 16, 4)), builder.constant(filters.pop())
    for values in filters:
        inputs, y = [x, builder.constant(values), bias], builder.tensor((1, 16, 16, 4))
        x = builder.op("CONV_2D", inputs, y, "Conv2DOptions", strideH=1, strideW=1)
    source, small = write(builder.finish(x), "model.tflite"), tmp_path / "small.tflite"
    plan = ob.optimize(source, small, target="reference32", overlap=True).plan
    assert plan.size < 2 * 4096

    def convolve(inputs, outputs):
        x, filters, bias = inputs  # This kernel does not keep to a lead, so it works on a copy.
        windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
        outputs[0][...] = np.einsum("nhwcij,fijc->nhwf", windows, filters) + bias

    [image] = weights_of((1, 16, 16, 4))
    with ob.bind(plan, ob.load_model(small), debug=True) as model:
        found = infer(model, image, {"CONV_2D": convolve})
        assert np.array_equal(found, infer(bound(source), image, {"CONV_2D": convolve}))


def test_master_weights_keep_steps_too_small_for_a_half(write, backend):
    builder = ModelBuilder()
    inputs = [builder.input((2,), "float16"), builder.constant(np.ones(2, np.float16))]
    path = write(
        builder.finish(builder.op("ADD", inputs, builder.tensor((2,), "float16"))), "m.tflite"
    )
    add = ob.Operator(
        forward=lambda: None, backward=lambda input_derivatives: input_derivatives[1].fill(1)
    )
    for master_weights, expected in ((False, 1), (True, 1 - 2**-10)):
        optimizer = ob.SGD(learning_rate=2**-13, master_weights=master_weights)
        with bound(path, backend=backend, optimizer=optimizer) as model:
            for _ in range(8):
                model.run({"ADD": add}, loss=lambda: None)
            assert model.registry.get_tensor(1).read().tolist() == [expected] * 2


def test_onnx_operator_gets_its_attributes(tmp_path):
    attributes = {"auto_pad": "SAME_UPPER", "kernel_shape": (2,), "ceil_mode": 0}
    node = onnx.helper.make_node("MaxPool", ["x"], ["y"], **attributes)
    onnx.save(onnx_model([node], {"x": [1, 1, 4]}, {"y": [1, 1, 4]}, {}), tmp_path / "model.onnx")
    seen = []
    bound(tmp_path / "model.onnx").run({"MaxPool": lambda options: seen.append(options)})
    assert seen == [attributes]


def loop_model():
    """Double x until it reaches 100, and add the x that came in."""
    builder = ModelBuilder()
    x, doubled, y = builder.input((1,)), builder.tensor((1,)), builder.tensor((1,))
    builder.op("WHILE", [x], doubled, "WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    builder.finish(builder.op("ADD", [doubled, x], y, "AddOptions"))
    builder.begin_subgraph()
    inputs = [builder.input((1,)), builder.constant(np.float32([100]))]
    builder.finish(builder.op("LESS", inputs, builder.tensor((1,), "bool")))
    builder.begin_subgraph()
    x = builder.input((1,))
    return builder.finish(builder.op("ADD", [x, x], builder.tensor((1,)), "AddOptions"))


def run_while(inputs, outputs, bodies):
    def call(body):
        body.inputs[0].write(outputs[0])
        body.run()
        return body.outputs[0].read()

    condition, body = bodies
    outputs[0][...] = inputs[0]
    while call(condition):
        outputs[0][...] = call(body)


@pytest.mark.parametrize("target", [None, "reference32"])
@pytest.mark.tflm
def test_operator_runs_its_subgraphs(write, backend, target):
    graph = ob.load_model(write(loop_model(), "loop.tflite"))
    interpreter = Interpreter(model_content=loop_model())
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.float32([3]))
    interpreter.invoke()
    operators = OPERATORS | {"WHILE": run_while}
    with ob.bind(ob.fit(graph, target=target).plan, graph, backend=backend, debug=True) as model:
        with pytest.raises(ob.InvalidInputError, match="lack LESS"):
            model.run(operators)
        operators["LESS"] = lambda inputs, outputs: np.less(*inputs, out=outputs[0])
        assert infer(model, [3], operators) == interpreter.get_tensor(2) == 195
