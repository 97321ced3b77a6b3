"""TFLite's operators, and a loss. A kernel knows its options and shapes, and holds no values.

`forward(y, *inputs)` fills y. `backward(y, dy, inputs, derivatives)` fills each derivative that is
not None. Whatever the plan does not keep for a step is None, so reading it fails at once.

Windowed operators add into their outputs tap by tap, while they still read their inputs. Working
in a temporary and copying at the end would hide an output that was placed on an input.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import onert_backend as ob
from examples.numpy_host.windows import taps

Shape = tuple[int, ...]

CEILINGS = {"NONE": None, "RELU": np.inf, "RELU6": 6.0}
"""The fused activations, each with the top of the range that it clips to."""

_LEAST_PROBABILITY = 1e-20
_PIXELS = (0, 1, 2)


class Kernel:
    """Wraps a subclass's `_forward` and `_backward` in the fused activation."""

    def __init__(self, options: Mapping[str, Any], inputs: Sequence[Shape], output: Shape) -> None:
        activation = options.get("activation", "NONE")
        if activation not in CEILINGS:
            raise ob.InvalidInputError(f"This host lacks a fused {activation}. Add it to CEILINGS.")
        self._ceiling = CEILINGS[activation]

    @classmethod
    def operator(cls) -> ob.Operator:
        """Return the two functions that `model.run` calls, which name what they want."""

        def forward(inputs, outputs, options, input_shapes):
            [y] = outputs
            if any(array.dtype != np.float32 for array in (y, inputs[0])):
                raise ob.InvalidInputError("This host needs the model's float32 version.")
            cls(options, input_shapes, y.shape).forward(y, *inputs)

        def backward(inputs, outputs, output_derivatives, input_derivatives, options, input_shapes):
            [y], [dy] = outputs, output_derivatives
            cls(options, input_shapes, dy.shape).backward(y, dy, inputs, input_derivatives)

        return ob.Operator(forward=forward, backward=backward)

    def forward(self, y, *inputs):
        self._forward(y, *inputs)
        if self._ceiling is not None:
            np.clip(y, 0, self._ceiling, out=y)

    def backward(self, y, dy, inputs, derivatives):
        if self._ceiling is not None:
            dy *= (y > 0) & (y < self._ceiling)  # A backward step may overwrite dy.
        self._backward(y, dy, inputs, *derivatives)


class Conv(Kernel):
    """The weights are (outputs, rows, columns, inputs)."""

    def __init__(self, options, inputs, output):
        super().__init__(options, inputs, output)
        self._taps = taps(options, inputs[1][1:3], inputs[0], output)

    def _forward(self, y, x, w, bias=None):
        y[...] = 0 if bias is None else bias
        for row, column, source, target in self._taps:
            y[target] += self._apply(x[source], w[:, row, column])

    def _backward(self, y, dy, inputs, dx, dw, dbias=None):
        x, w = inputs[:2]
        _clear(dx, dw)
        for row, column, source, target in self._taps:
            if dx is not None:
                dx[source] += self._for_input(dy[target], w[:, row, column])
            if dw is not None:
                dw[:, row, column] = self._for_weights(dy[target], x[source])
        _sum_into(dbias, dy)

    def _apply(self, x, w):
        return np.tensordot(x, w.T, 1)

    def _for_input(self, dy, w):
        return np.tensordot(dy, w, 1)

    def _for_weights(self, dy, x):
        return np.tensordot(dy, x, (_PIXELS, _PIXELS))


class DepthwiseConv(Conv):
    """The weights are (1, rows, columns, outputs), and each input feeds some adjacent outputs."""

    def __init__(self, options, inputs, output):
        super().__init__(options, inputs, output)
        self._multiplier = output[3] // inputs[0][3]

    def _apply(self, x, w):
        return x.repeat(self._multiplier, axis=3) * w

    def _for_input(self, dy, w):
        return (dy * w).reshape(*dy.shape[:3], -1, self._multiplier).sum(axis=4)

    def _for_weights(self, dy, x):
        return self._apply(x, dy).sum(axis=_PIXELS)


class FullyConnected(Kernel):
    """The weights are (outputs, inputs). All other axes count as the batch."""

    def _forward(self, y, x, w, bias=None):
        outputs, inputs = w.shape
        y[...] = 0 if bias is None else bias
        y.reshape(-1, outputs)[...] += x.reshape(-1, inputs) @ w.T

    def _backward(self, y, dy, inputs, dx, dw, dbias=None):
        x, w = inputs[:2]
        dy = dy.reshape(-1, dy.shape[-1])
        if dx is not None:
            np.matmul(dy, w, out=dx.reshape(len(dy), -1))
        if dw is not None:
            np.matmul(dy.T, x.reshape(len(dy), -1), out=dw)
        _sum_into(dbias, dy)


class AveragePool(Kernel):
    """Padding does not count towards a mean."""

    def __init__(self, options, inputs, output):
        super().__init__(options, inputs, output)
        self._taps = taps(options, (options["filter_h"], options["filter_w"]), inputs[0], output)

    def _forward(self, y, x):
        _clear(y)
        for tap in self._taps:
            y[tap.target] += x[tap.source]
        y /= self._counts(y)

    def _backward(self, y, dy, inputs, dx):
        _clear(dx)
        dy /= self._counts(dy)
        for tap in self._taps:
            dx[tap.source] += dy[tap.target]

    def _counts(self, output):
        counts = np.zeros((1, *output.shape[1:3], 1), output.dtype)
        for tap in self._taps:
            counts[tap.target] += 1
        return counts


class Add(Kernel):
    def _forward(self, y, a, b):
        np.add(a, b, out=y)

    def _backward(self, y, dy, inputs, da, db):
        _sum_into(da, dy)
        _sum_into(db, dy)


class Reshape(Kernel):
    """The shape in the file is for the file's batch, so the planned one is used."""

    def _forward(self, y, x, shape=None):
        y[...] = x.reshape(y.shape)

    def _backward(self, y, dy, inputs, dx, dshape=None):
        dx[...] = dy.reshape(dx.shape)


class Softmax(Kernel):
    def __init__(self, options, inputs, output):
        super().__init__(options, inputs, output)
        self._beta = options["beta"]

    def _forward(self, y, x):
        np.exp(self._beta * (x - x.max(axis=-1, keepdims=True)), out=y)
        y /= y.sum(axis=-1, keepdims=True)

    def _backward(self, y, dy, inputs, dx):
        np.subtract(dy, (dy * y).sum(axis=-1, keepdims=True), out=dx)
        dx *= self._beta * y


TFLITE_KERNELS = {
    "ADD": Add,
    "AVERAGE_POOL_2D": AveragePool,
    "CONV_2D": Conv,
    "DEPTHWISE_CONV_2D": DepthwiseConv,
    "FULLY_CONNECTED": FullyConnected,
    "RESHAPE": Reshape,
    "SOFTMAX": Softmax,
}


def cross_entropy(outputs, labels, derivatives) -> float:
    """Return onert's loss, and fill its derivative for the probabilities.

    The shortcut (p - y) / batch, which skips softmax's backward step, differs once that saturates.
    """
    [probabilities], [expected], [derivative] = outputs, labels, derivatives
    floored, batch = np.maximum(probabilities, _LEAST_PROBABILITY), len(expected)
    np.divide(expected, floored, out=derivative)
    derivative /= -batch
    return float(-(expected * np.log(floored)).sum() / batch)


def _clear(*arrays):
    """Planned memory holds whatever was there before, so a sum must start by clearing it."""
    for array in arrays:
        if array is not None:
            array.fill(0)


def _sum_into(derivative, dy):
    """Sum dy over the axes along which an input was broadcast."""
    if derivative is not None:
        shape = (1,) * (dy.ndim - derivative.ndim) + derivative.shape
        axes = tuple(axis for axis, length in enumerate(shape) if length == 1)
        dy.sum(axis=axes, keepdims=True, out=derivative.reshape(shape))
