"""ONNX's operators for tests: forward by ONNX's reference, and backward by PyTorch's autograd."""

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator
from torch.nn import functional

import onert_backend as ob


def _gemm(a, b, c=0, *, transB=0, **_):
    return a @ (b.T if transB else b) + c


def _batch_norm(x, scale, offset, mean, variance, *, epsilon, **_):
    return functional.batch_norm(x, mean.detach(), variance.detach(), scale, offset, eps=epsilon)


def _layer_norm(x, scale, offset, *, epsilon, **_):
    return functional.layer_norm(x, scale.shape, scale, offset, epsilon)


DIFFERENTIABLE = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div": torch.div,
    "MatMul": torch.matmul,
    "Gemm": _gemm,
    "Conv": lambda *inputs, **_: functional.conv2d(*inputs),
    "Relu": torch.relu,
    "PRelu": lambda x, slope: torch.where(x > 0, x, slope * x),
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Gather": lambda table, rows, **_: table[rows],
    "Transpose": lambda x, perm=(1, 0): x.permute(perm),
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "CastLike": lambda x, like: x + 0 * like.sum(),
    "Expand": lambda x, shape: x + torch.zeros(shape.tolist()),
}
VIEWS = ("Reshape", "Flatten", "Unsqueeze", "Identity")


class Operators(dict):
    """Any type. It keeps each forward step's inputs, whatever the plan does."""

    def __init__(self):
        self._inputs = {}

    def get(self, _):
        return ob.Operator(forward=self._forward, backward=self._backward)

    def _forward(self, operation, inputs, outputs, options):
        self._inputs[id(operation)] = [array.copy() for array in inputs]
        if operation.type == "BatchNormalization":  # The reference mixes in the batch's statistics.
            outputs[0][...] = _batch_norm(*map(torch.tensor, inputs), **options).numpy()
            return
        names = [f"input{place}" for place in range(len(inputs))]
        node = onnx.helper.make_node(operation.type, names, ["output"], **options)
        [outputs[0][...]] = ReferenceEvaluator(node).run(
            None, dict(zip(names, inputs, strict=True))
        )

    def _backward(self, operation, output_derivatives, input_derivatives, options):
        [dy] = output_derivatives
        if operation.type in VIEWS:
            input_derivatives[0][...] = dy.reshape(input_derivatives[0].shape)
            return
        inputs = [
            torch.tensor(array, requires_grad=derivative is not None)
            for array, derivative in zip(
                self._inputs[id(operation)], input_derivatives, strict=True
            )
        ]
        DIFFERENTIABLE[operation.type](*inputs, **options).backward(torch.tensor(dy))
        for tensor, derivative in zip(inputs, input_derivatives, strict=True):
            if derivative is not None:
                derivative[...] = tensor.grad.numpy()


def squared_error(outputs, labels, derivatives):
    difference = outputs[0] - labels[0]
    derivatives[0][...] = 2 * difference / difference.size
    return float(np.square(difference).mean())


def fit(model, x, labels, runs):
    """Take some runs on one batch, and return the losses."""
    losses = []
    for _ in range(runs):
        model.inputs[0].write(x)
        model.labels[0].write(labels)
        losses.append(model.run(Operators(), loss=squared_error, arrays=True))
    return losses
