"""Writing operators of your own: three of TFLite's in NumPy, and a loss.

    model.run(OPERATORS, loss=cross_entropy, arrays=True)

Each function names the arguments that it wants. What the plan does not keep for a backward step
is None, and so is a derivative that nothing needs.
"""

import numpy as np

import onert_backend as ob

_LEAST_PROBABILITY = 1e-20


def _has_relu(options):
    activation = options.get("activation", "NONE")
    if activation not in ("NONE", "RELU"):
        raise ob.InvalidInputError(f"This example has no fused {activation}.")
    return activation == "RELU"


def dense(inputs, outputs, options):
    x, weights, bias = (*inputs, None)[:3]
    [y] = outputs
    np.matmul(x.reshape(len(y), -1), weights.T, out=y)
    if bias is not None:
        y += bias
    if _has_relu(options):
        np.maximum(y, 0, out=y)


def dense_backward(inputs, outputs, output_derivatives, input_derivatives, options):
    x, weights = inputs[:2]
    [dy] = output_derivatives
    dx, weights_gradient, bias_gradient = (*input_derivatives, None)[:3]
    if _has_relu(options):
        dy *= outputs[0] > 0  # A backward step may overwrite dy.
    if dx is not None:
        np.matmul(dy, weights, out=dx.reshape(len(dy), -1))
    if weights_gradient is not None:
        np.matmul(dy.T, x.reshape(len(dy), -1), out=weights_gradient)
    if bias_gradient is not None:
        dy.sum(axis=0, out=bias_gradient)


def add(inputs, outputs, options):
    if _has_relu(options) or inputs[0].shape != inputs[1].shape:
        raise ob.InvalidInputError("This example only adds two tensors of one shape.")
    np.add(*inputs, out=outputs[0])


def add_backward(output_derivatives, input_derivatives):
    for derivative in input_derivatives:
        if derivative is not None:
            derivative[...] = output_derivatives[0]


def softmax(inputs, outputs, options):
    [x], [y] = inputs, outputs
    np.exp(options["beta"] * (x - x.max(axis=-1, keepdims=True)), out=y)
    y /= y.sum(axis=-1, keepdims=True)


def softmax_backward(outputs, output_derivatives, input_derivatives, options):
    [y], [dy], [dx] = outputs, output_derivatives, input_derivatives
    np.multiply(options["beta"] * y, dy - (dy * y).sum(axis=-1, keepdims=True), out=dx)


def cross_entropy(outputs, labels, derivatives):
    """Return the mean loss of a model that ends in a softmax, and fill its derivative."""
    [probabilities], [expected], [derivative] = outputs, labels, derivatives
    if probabilities.min() < 0 or abs(probabilities.sum(axis=-1) - 1).max() > 1e-3:
        raise ob.InvalidInputError("This loss takes probabilities, and the model gives logits.")
    floored = np.maximum(probabilities, _LEAST_PROBABILITY)
    np.divide(expected, -len(expected) * floored, out=derivative)
    return float(-(expected * np.log(floored)).sum() / len(expected))


OPERATORS = {
    "FULLY_CONNECTED": ob.Operator(forward=dense, backward=dense_backward),
    "ADD": ob.Operator(forward=add, backward=add_backward),
    "SOFTMAX": ob.Operator(forward=softmax, backward=softmax_backward),
}
