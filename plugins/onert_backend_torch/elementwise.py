"""Activations, broadcast arithmetic and sums."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from onert_backend import operators as layers
from onert_backend.operators import Binary, Curve, Kernel, Views
from onert_backend_torch.common import aten, bytes_of, clamp, put, unclamp


class _Function(NamedTuple):
    """Both take the curve's two numbers last. `kept` is its input or its output, as it says."""

    value: Callable[[Any, float, float], Any]
    derivative: Callable[[Any, Any, float, float], Any]


def _plain(value: Callable[[Any], Any], derivative: Callable[[Any, Any], Any]) -> _Function:
    return _Function(lambda x, a, b: value(x), lambda dy, kept, a, b: derivative(dy, kept))


_CURVES = {
    Curve.CLAMP: _Function(torch.clamp, aten.hardtanh_backward),
    Curve.LEAKY_RELU: _Function(
        lambda x, a, b: functional.leaky_relu(x, a),
        lambda dy, x, a, b: torch.where(x > 0, dy, a * dy),
    ),
    Curve.ELU: _Function(
        lambda x, a, b: functional.elu(x, a),
        lambda dy, y, a, b: torch.where(y > 0, dy, dy * (y + a)),
    ),
    Curve.HARD_SIGMOID: _Function(
        lambda x, a, b: (a * x + b).clamp_(0, 1),
        lambda dy, y, a, b: aten.hardtanh_backward(a * dy, y, 0, 1),
    ),
    Curve.SIGMOID: _plain(torch.sigmoid, aten.sigmoid_backward),
    Curve.TANH: _plain(torch.tanh, aten.tanh_backward),
    Curve.HARD_SWISH: _plain(functional.hardswish, aten.hardswish_backward),
    Curve.GELU: _plain(functional.gelu, aten.gelu_backward),
    Curve.TANH_GELU: _plain(
        lambda x: functional.gelu(x, approximate="tanh"),
        lambda dy, x: aten.gelu_backward(dy, x, approximate="tanh"),
    ),
    Curve.ERF: _plain(torch.erf, lambda dy, x: dy * (-x * x).exp() * (2 / math.sqrt(math.pi))),
    Curve.EXP: _plain(torch.exp, torch.mul),
    Curve.LOG: _plain(torch.log, torch.div),
    Curve.SQRT: _plain(torch.sqrt, lambda dy, y: dy / (2 * y)),
    Curve.RSQRT: _plain(torch.rsqrt, lambda dy, y: -0.5 * dy * y**3),
    Curve.RECIPROCAL: _plain(torch.reciprocal, lambda dy, y: -dy * y * y),
    Curve.SQUARE: _plain(torch.square, lambda dy, x: 2 * dy * x),
    Curve.ABS: _plain(torch.abs, lambda dy, x: dy * x.sign()),
    Curve.NEGATE: _plain(torch.neg, lambda dy, x: -dy),
}


class Activation(Kernel):
    def __init__(self, layer: layers.Activation) -> None:
        self._layer = layer
        self.temporaries = 3 * bytes_of((layer.length,))

    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        _, curve, a, b = self._layer
        outputs[0].copy_(_CURVES[curve].value(inputs[0], a, b))

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Any,
    ) -> None:
        _, curve, a, b = self._layer
        kept = outputs[0] if curve.reads_output and outputs[0] is not None else inputs[0]
        input_derivatives[0].copy_(_CURVES[curve].derivative(output_derivatives[0], kept, a, b))


class Clip(Kernel):
    def __init__(self, layer: layers.Clip) -> None:
        self.temporaries = layer.length

    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        torch.clamp(inputs[0], *_bounds(inputs, inputs[0]), out=outputs[0])

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Any,
    ) -> None:
        kept = inputs[0] if outputs[0] is None else outputs[0]
        low, high = _bounds(inputs, kept)
        dx = input_derivatives[0].copy_(output_derivatives[0])
        dx.masked_fill_(kept <= low, 0).masked_fill_(kept >= high, 0)


def _bounds(inputs: Views, like: Any) -> list[Any]:
    given = *inputs[1:], None, None
    return [
        like.new_full((1,), default) if bound is None or not bound.numel() else bound
        for bound, default in zip(given, (-math.inf, math.inf), strict=False)
    ]


class _Binary(NamedTuple):
    """The result of `a` and `b`, and then the derivative of each, which also takes `dy`."""

    result: Callable[[Any, Any], Any]
    left: Callable[[Any, Any, Any], Any]
    right: Callable[[Any, Any, Any], Any]


def _to_the_larger(a: Any, b: Any, dy: Any) -> Any:
    return torch.where(a == b, dy / 2, dy * (a > b))


def _to_the_smaller(a: Any, b: Any, dy: Any) -> Any:
    return _to_the_larger(b, a, dy)


_BINARIES = {
    Binary.ADD: _Binary(torch.add, lambda a, b, dy: dy, lambda a, b, dy: dy),
    Binary.SUBTRACT: _Binary(torch.sub, lambda a, b, dy: dy, lambda a, b, dy: -dy),
    Binary.MULTIPLY: _Binary(torch.mul, lambda a, b, dy: dy * b, lambda a, b, dy: dy * a),
    Binary.DIVIDE: _Binary(torch.div, lambda a, b, dy: dy / b, lambda a, b, dy: -dy * (a / b) / b),
    Binary.MAXIMUM: _Binary(torch.maximum, _to_the_larger, _to_the_smaller),
    Binary.MINIMUM: _Binary(torch.minimum, _to_the_smaller, _to_the_larger),
    Binary.SQUARED_DIFFERENCE: _Binary(
        lambda a, b: (a - b).square_(),
        lambda a, b, dy: 2 * dy * (a - b),
        lambda a, b, dy: 2 * dy * (b - a),
    ),
    Binary.POWER: _Binary(
        torch.pow,
        lambda a, b, dy: torch.where(b == 0, 0, dy * b * a ** (b - 1)),
        lambda a, b, dy: torch.where(a == 0, 0, dy * a**b * a.log()),
    ),
    Binary.PRELU: _Binary(
        lambda a, b: torch.where(a > 0, a, a * b),
        lambda a, b, dy: torch.where(a > 0, dy, dy * b),
        lambda a, b, dy: torch.where(a > 0, 0, dy * a),
    ),
}


class Arithmetic(Kernel):
    def __init__(self, layer: layers.Arithmetic) -> None:
        self._layer = layer
        self.temporaries = 3 * bytes_of(layer.output)

    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        put(outputs[0], _BINARIES[self._layer.function].result(*self._sides(inputs)))
        clamp(outputs[0], self._layer.clamp)

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Any,
    ) -> None:
        layer = self._layer
        unclamp(output_derivatives[0], outputs[0], layer.clamp)
        dy = output_derivatives[0].view(layer.output)
        _, *derivatives = _BINARIES[layer.function]
        left, right = self._sides(inputs)
        shapes = layer.left, layer.right
        for target, derivative, shape in zip(input_derivatives, derivatives, shapes, strict=True):
            if target is not None:
                put(target, derivative(left, right, dy), shape)

    def _sides(self, inputs: Views) -> list[Any]:
        sides = zip(inputs, (self._layer.left, self._layer.right), strict=True)
        return [None if side is None else side.view(shape) for side, shape in sides]


class Reduction(Kernel):
    def __init__(self, layer: layers.Reduction) -> None:
        self._layer = layer
        self.temporaries = 2 * bytes_of(layer.output)

    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        put(outputs[0], inputs[0].view(self._layer.input), self._layer.output)
        outputs[0].mul_(self._layer.scale)

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Any,
    ) -> None:
        shape, reduced, scale = self._layer
        put(input_derivatives[0], output_derivatives[0].mul_(scale).view(reduced).expand(shape))
