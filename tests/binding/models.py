"""Small models, and what tests do with a bound one."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

import onert_backend as ob
from examples import numpy_operators
from examples.numpy_operators import cross_entropy
from tests.tflite_builder import ModelBuilder

OPERATORS = {**ob.get_operators(), **numpy_operators.OPERATORS}


def weights_of(*shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(0, 0.5, shape).astype(np.float32) for shape in shapes]


def residual_builder(batch=2, width=8, activation="RELU", skip=True):
    """softmax(dense(h + dense(h))), where h = relu(dense(x)). Two zero biases share a buffer."""
    builder = ModelBuilder()
    first, second, last = map(builder.constant, weights_of((width, 6), (width, width), (4, width)))
    bias = builder.constant(np.zeros(width, np.float32))
    twin = builder.tensor((width,), buffer=builder.graph.tensors[bias].buffer)

    def dense(x, w, b, outputs, fused=0):
        y = builder.tensor((batch, outputs))
        options = "FullyConnectedOptions"
        return builder.op("FULLY_CONNECTED", [x, w, b], y, options, fusedActivationFunction=fused)

    hidden = dense(builder.input((batch, 6)), first, bias, width, int(activation == "RELU"))
    deep = dense(hidden, second, twin, width)
    terms = [hidden if skip else deep, deep]
    total = builder.op("ADD", terms, builder.tensor((batch, width)), "AddOptions")
    logits, result = dense(total, last, -1, 4), builder.tensor((batch, 4))
    builder.graph.outputs = [builder.op("SOFTMAX", [logits], result, "SoftmaxOptions", beta=1.0)]
    return builder


def residual(**options):
    builder = residual_builder(**options)
    return builder.finish(*builder.graph.outputs)


def onnx_model(nodes, inputs, outputs, constants):
    def described(shapes):
        return [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s) for n, s in shapes]

    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(
        nodes, "model", described(inputs.items()), described(outputs.items()), initializers
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def onnx_classifier():
    """As PyTorch exports one: a weight that equals another is that one's Identity."""
    filters, hidden, last = weights_of((4, 3, 3, 3), (4, 64), (4, 4))
    node = helper.make_node
    nodes = [
        node("Identity", ["bias"], ["twin"]),
        node("Constant", [], ["last"], value=numpy_helper.from_array(last)),
        node("Conv", ["x", "filters", "bias"], ["a"], pads=[1, 1, 1, 1], strides=[2, 2]),
        node("Relu", ["a"], ["b"]),
        node("Flatten", ["b"], ["c"]),
        node("Gemm", ["c", "hidden", "twin"], ["d"], transB=1),
        node("Gemm", ["d", "last"], ["e"]),
        node("Softmax", ["e"], ["y"]),
    ]
    constants = {"filters": filters, "hidden": hidden / 8, "bias": np.zeros(4, np.float32)}
    return onnx_model(nodes, {"x": ["n", 3, 8, 8]}, {"y": ["n", 4]}, constants)


def bound(path, *, backend="cpu-numba", debug=True, **options):
    graph = ob.load_model(path, batch=2)
    return ob.bind(ob.plan_model(graph, **options), graph, backend=backend, debug=debug)


def sample(model, seed):
    """Return a batch of inputs, and its labels."""
    rng, (batch, classes) = np.random.default_rng(seed), model.outputs[0].shape
    x = rng.normal(size=model.inputs[0].shape).astype(np.float32)
    return x, np.eye(classes, dtype=np.float32)[rng.integers(classes, size=batch)]


def train(model, seeds, operators=OPERATORS, **options):
    """Take a run on each seed's batch, and return the losses."""
    losses = []
    for seed in seeds:
        x, labels = sample(model, seed)
        model.inputs[0].write(x)
        model.labels[0].write(labels)
        losses.append(model.run(operators, loss=cross_entropy, arrays=True, **options))
    return losses


def infer(model, x, operators=OPERATORS):
    model.inputs[0].write(x)
    model.run(operators, arrays=True)
    return model.outputs[0].read()


def weights(model):
    return {k: weight.read().tobytes() for k, weight in model.registry.trainable_tensors.items()}
