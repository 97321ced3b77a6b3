"""ONNX's operators, most of which are TFLite's with their axes in another order."""

import numpy as np

import onert_backend as ob
from examples.numpy_host import operators as tflite


class Conv(tflite.Conv):
    """Images and weights are both viewed with their channels last."""

    def __init__(self, options, inputs, output):
        is_padded_plainly = options.get("auto_pad", "NOTSET") in ("NOTSET", "VALID")
        if len(output) != 4 or options.get("group", 1) != 1 or not is_padded_plainly:
            raise ob.InvalidInputError("This host's Conv is 2D, with one group and stated pads.")
        window = {"pads": options.get("pads", (0, 0))}
        window["stride_h"], window["stride_w"] = options.get("strides", (1, 1))
        window["dilation_h"], window["dilation_w"] = options.get("dilations", (1, 1))
        x, w, y = ((n, h, w, c) for n, c, h, w in (*inputs[:2], output))
        super().__init__(window, (x, w), y)

    def forward(self, y, *inputs):
        super().forward(*_channels_last(y, *inputs))

    def backward(self, y, dy, inputs, derivatives):
        y, dy = _channels_last(y, dy)
        super().backward(y, dy, _channels_last(*inputs), _channels_last(*derivatives))


class Gemm(tflite.FullyConnected):
    def __init__(self, options, inputs, output):
        super().__init__(options, inputs, output)
        if options.get("transA") or (options.get("alpha", 1), options.get("beta", 1)) != (1, 1):
            raise ob.InvalidInputError("This host's Gemm has no transA, alpha or beta.")
        self._is_transposed = options.get("transB", 0)

    def _forward(self, y, x, w, bias=None):
        super()._forward(y, x, self._by_output(w), bias)

    def _backward(self, y, dy, inputs, dx, dw, dbias=None):
        inputs = inputs[0], self._by_output(inputs[1])
        super()._backward(y, dy, inputs, dx, self._by_output(dw), dbias)

    def _by_output(self, w):
        return w if w is None or self._is_transposed else w.T


class Relu(tflite.Kernel):
    def _forward(self, y, x):
        np.maximum(x, 0, out=y)

    def _backward(self, y, dy, inputs, dx):
        np.multiply(dy, y > 0, out=dx)


class Softmax(tflite.Softmax):
    def __init__(self, options, inputs, output):
        if options.get("axis", -1) not in (-1, len(output) - 1):
            raise ob.InvalidInputError("This host's Softmax works on the last axis.")
        super().__init__({"beta": 1}, inputs, output)


ONNX_KERNELS = {
    "Add": tflite.Add,
    "Conv": Conv,
    "Flatten": tflite.Reshape,
    "Gemm": Gemm,
    "Identity": tflite.Reshape,
    "Relu": Relu,
    "Reshape": tflite.Reshape,
    "Softmax": Softmax,
}


def _channels_last(*arrays):
    return [a.transpose(0, 2, 3, 1) if a is not None and a.ndim == 4 else a for a in arrays]
