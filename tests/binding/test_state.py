"""A bound model loses nothing: in a checkpoint, in a run that fails, or to another user."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import safetensors.numpy

import onert_backend as ob
from examples.numpy_operators import cross_entropy
from tests.binding.models import OPERATORS, bound, infer, onnx_classifier, sample, train, weights
from tests.binding.test_save import WITH_DEQUANTIZE, halved_model
from tests.tflite_builder import ModelBuilder


@pytest.fixture
def checkpoint(tmp_path):
    return tmp_path / "checkpoint"


@pytest.fixture(params=["dequantized", "twin"])
def computing(request, write):
    """A model whose file computes a weight."""
    if request.param == "twin":
        return write(onnx_classifier().SerializeToString(), "model.onnx")
    return write(halved_model(), "half.tflite")


def failing_at(kind, error=KeyError, direction="backward"):
    def fail():
        raise error

    return OPERATORS | {kind: ob.Operator(**vars(OPERATORS[kind]) | {direction: fail})}


def test_checkpoint_before_the_first_run_gives_the_first_run_again(computing, checkpoint):
    model = bound(computing, optimizer=ob.Adam())
    ob.save_checkpoint(model.registry, checkpoint)
    assert all(np.isfinite(each).all() for each in safetensors.numpy.load_file(checkpoint).values())
    first = train(model, range(3), WITH_DEQUANTIZE)
    ob.load_checkpoint(model.registry, checkpoint)
    assert train(model, range(3), WITH_DEQUANTIZE) == first


@pytest.mark.parametrize("train_last", [None, 1])
def test_trained_weights_load_into_a_model_for_inference(computing, checkpoint, train_last):
    trainer = bound(computing, optimizer=ob.SGD(learning_rate=0.1), train_last=train_last)
    server = bound(computing)
    x = sample(server, 9)[0]
    before = infer(server, x, WITH_DEQUANTIZE)
    train(trainer, range(3), WITH_DEQUANTIZE)
    ob.save_checkpoint(trainer.registry, checkpoint)
    ob.load_checkpoint(server.registry, checkpoint, weights_only=True)
    train(trainer, [9], WITH_DEQUANTIZE)
    assert np.array_equal(infer(server, x, WITH_DEQUANTIZE), trainer.outputs[0].read())
    assert not np.array_equal(before, trainer.outputs[0].read())


def test_constant_that_an_operator_failed_to_finish_is_computed_again(write):
    def half_way(outputs):
        outputs[0][0] = 0
        raise KeyError

    path = write(halved_model(), "half.tflite")
    model = bound(path, optimizer=ob.SGD())
    with pytest.raises(KeyError):
        model.fold({"DEQUANTIZE": half_way}, arrays=True)
    expected = train(bound(path, optimizer=ob.SGD()), [0], WITH_DEQUANTIZE)
    assert train(model, [0], WITH_DEQUANTIZE) == expected


def test_checkpoint_between_accumulated_runs_resumes_with_the_same_bits(path, checkpoint, backend):
    mode = {"backend": backend, "optimizer": ob.Adam()}
    first, second = (bound(path, accumulate=3, **mode) for _ in range(2))
    train(first, range(5))
    ob.save_checkpoint(first.registry, checkpoint)
    ob.load_checkpoint(second.registry, checkpoint)
    assert train(second, range(5, 10)) == train(first, range(5, 10))
    assert (weights(second), second.step) == (weights(first), 3)
    for accumulate in (None, 2):
        with pytest.raises(ob.InvalidInputError, match="after 2 of the runs"):
            ob.load_checkpoint(bound(path, accumulate=accumulate, **mode).registry, checkpoint)


def test_loading_weights_drops_the_gradients_of_the_old_ones(path, checkpoint):
    tested, expected = (bound(path, optimizer=ob.SGD(), accumulate=2) for _ in range(2))
    ob.save_checkpoint(tested.registry, checkpoint)
    train(tested, [9])
    ob.load_checkpoint(tested.registry, checkpoint, weights_only=True)
    assert train(tested, range(4)) == train(expected, range(4))


def test_checkpoint_holds_the_state(write, checkpoint):
    builder = ModelBuilder()
    inputs = [builder.input((1,)), builder.tensor((1,), isVariable=True)]
    path = write(builder.finish(builder.op("ADD", inputs, builder.tensor((1,)))), "model.tflite")

    def add_up(inputs, outputs, state):
        outputs[0][...] = state[0][...] = state[0] + inputs[0]

    first, second = (bound(path) for _ in range(2))
    infer(first, [5], {"ADD": add_up})
    ob.save_checkpoint(first.registry, checkpoint)
    ob.load_checkpoint(second.registry, checkpoint)
    assert infer(second, [2], {"ADD": add_up}) == 7


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_half_updated_weights_are_refused_until_a_checkpoint_is_loaded(path, checkpoint, error):
    tested, expected = (bound(path, optimizer=ob.Adam()) for _ in range(2))
    train(tested, [0])
    ob.save_checkpoint(tested.registry, checkpoint)
    saved = checkpoint.read_bytes()
    with pytest.raises(error):
        train(tested, [1], failing_at("ADD", error))
    ob.load_checkpoint(tested.registry, checkpoint, indices=[0])
    for use in (
        lambda: ob.save_checkpoint(tested.registry, checkpoint),
        lambda: tested.save(checkpoint.with_name("copy.tflite")),
        lambda: train(tested, [1]),
    ):
        with pytest.raises(ob.StateError, match="Step 2 has updated only some"):
            use()
    assert checkpoint.read_bytes() == saved
    ob.load_checkpoint(tested.registry, checkpoint)
    assert train(tested, [1, 2]) == train(expected, range(3))[1:]


def test_run_that_fails_before_any_update_can_be_taken_again(path):
    tested, expected = (bound(path, optimizer=ob.SGD()) for _ in range(2))
    with pytest.raises(KeyError):
        train(tested, [0], failing_at("SOFTMAX"))
    tested.optimizer = ob.Adam()
    with pytest.raises(ob.StateError, match="optimizer variables"):
        train(tested, [0])
    tested.optimizer = ob.SGD()
    assert train(tested, range(2)) == train(expected, range(2))


@pytest.mark.parametrize("lever", ["reorder", "in_place", "recompute", "external_io"])
def test_outputs_after_training_are_those_of_the_forward_pass(path, lever):
    with bound(path, optimizer=ob.Adam(), batch=64, **{lever: True}) as model:
        expected = infer(bound(path, batch=64), sample(model, 0)[0])
        train(model, [0])
        assert np.array_equal(model.outputs[0].read(), expected)
        assert model.outputs[0] is model.registry.get_tensor(10)


def test_model_that_is_running_refuses_a_second_thread(path, checkpoint):
    model = bound(path, optimizer=ob.SGD())
    ob.save_checkpoint(model.registry, checkpoint)
    inside, go_on = threading.Event(), threading.Event()

    def wait(outputs, labels, derivatives):
        inside.set()
        assert go_on.wait(30)
        return cross_entropy(outputs, labels, derivatives)

    for tensor, values in zip((*model.inputs, *model.labels), sample(model, 0), strict=True):
        tensor.write(values)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(model.run, OPERATORS, loss=wait, arrays=True)
        assert inside.wait(30)
        try:
            for use in (
                lambda: model.run(OPERATORS, loss=cross_entropy, arrays=True),
                lambda: ob.save_checkpoint(model.registry, checkpoint),
                lambda: ob.load_checkpoint(model.registry, checkpoint),
                model.close,
            ):
                with pytest.raises(ob.StateError, match="in use"):
                    use()
        finally:
            go_on.set()
    assert [first.result(), *train(model, [1])] == train(bound(path, optimizer=ob.SGD()), [0, 1])


def test_memory_in_which_weights_train_is_given_to_no_other_model(path):
    graph = ob.load_model(path)
    training, inference = ob.plan_model(graph, optimizer=ob.Adam()), ob.plan_model(graph)
    memory = np.zeros(training.size + inference.size, np.uint8)
    on_a_weight = [memory[training.weights[0].offset :]]
    with ob.bind(training, graph, memory=[memory]) as trainer:
        train(trainer, [0])
        before = memory.copy()
        for plan, given in ((training, [memory]), (inference, on_a_weight)):
            with pytest.raises(ob.StateError, match="Close that model first"):
                ob.bind(plan, graph, memory=given, debug=True)
        assert np.array_equal(memory, before)
        ob.bind(inference, graph, memory=[memory[training.size :]]).close()

    # Models for inference may take turns in one memory, and a trainer may not join them.
    servers = [ob.bind(inference, graph, memory=on_a_weight) for _ in range(2)]
    with pytest.raises(ob.StateError, match="Close that model first"):
        ob.bind(training, graph, memory=[memory])
    del servers
    ob.bind(training, graph, memory=[memory]).close()


def test_pools_that_share_bytes_are_refused(path):
    graph = ob.load_model(path)
    plan = ob.fit(graph, pools=[512, None], optimizer=ob.Adam()).plan
    memory = np.zeros(4096, np.uint8)
    with pytest.raises(ob.InvalidInputError, match="Pools 0 and 1 share bytes"):
        ob.bind(plan, graph, memory=[memory, memory[256:]])


@pytest.mark.parametrize("accumulate", [None, 1])
def test_layers_that_are_unfrozen_late_step_as_in_pytorch(path, checkpoint, backend, accumulate):
    torch = pytest.importorskip("torch")
    mode = {"backend": backend, "optimizer": ob.AdamW(learning_rate=0.01), "accumulate": accumulate}
    head, whole, resumed = (bound(path, train_last=count, **mode) for count in (1, None, None))
    held = [torch.tensor(head.registry.get_tensor(k).read()) for k in range(5)]
    first, second, last, bias, twin = held
    optimizer = torch.optim.AdamW(held, 0.01)
    for seed in range(26):
        for weight in held:
            weight.requires_grad_(weight is last or seed >= 20)
        x, labels = map(torch.tensor, sample(head, seed))
        hidden = torch.relu(x @ first.T + bias)
        logits = (hidden + hidden @ second.T + twin) @ last.T
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, labels).backward()
        optimizer.step()

    train(head, range(20))
    ob.save_checkpoint(head.registry, checkpoint)
    ob.load_checkpoint(whole.registry, checkpoint, weights_only=True)
    ob.load_checkpoint(whole.registry, checkpoint, indices=[2])
    train(whole, range(20, 23))
    ob.save_checkpoint(whole.registry, checkpoint)
    ob.load_checkpoint(resumed.registry, checkpoint)
    train(resumed, range(23, 26))
    for index, weight in enumerate(held):
        found = resumed.registry.get_tensor(index).read()
        np.testing.assert_allclose(found, weight.detach(), atol=1e-4)


def test_first_step_is_the_learning_rate_whatever_the_step_of_the_model(path):
    model = bound(path, optimizer=ob.AdamW(learning_rate=0.01, weight_decay=0))
    model.step = 300
    before = model.registry.get_tensor(2).read()
    train(model, [0])
    assert abs(model.registry.get_tensor(2).read() - before).max() == pytest.approx(0.01, rel=1e-3)


def test_setting_the_step_back_changes_no_update(path):
    tested, expected = (bound(path, optimizer=ob.Adam()) for _ in range(2))
    train(tested, range(3))
    tested.step = 0
    assert train(tested, range(3, 6)) == train(expected, range(6))[3:]


def test_twin_is_saved_as_it_was_when_only_the_other_changes(tmp_path):
    onnx.save(onnx_classifier(), tmp_path / "model.onnx")
    graph = ob.load_model(tmp_path / "model.onnx", batch=2)
    bias = next(k for k, operand in enumerate(graph.operands) if operand.name == "bias")
    with ob.bind(ob.plan_model(graph), graph) as model:
        model.registry.get_tensor(bias).fill(1)
        model.save(tmp_path / "copy.onnx")
        x = sample(model, 0)[0]
        assert np.array_equal(infer(bound(tmp_path / "copy.onnx"), x), infer(model, x))
