"""Batch norm, layer norm and softmax."""

from typing import Any

import torch
from torch.nn import functional

from onert_backend import operators as layers
from onert_backend.operators import Kernel, Views
from onert_backend_torch.common import bytes_of, put


class _Differentiated(Kernel):
    """A layer that keeps its inputs, so that autograd can find the derivatives of the first few."""

    _differentiable = 3

    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        put(outputs[0], self._result(*inputs))

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Any,
    ) -> None:
        varying = [each for each in inputs[: self._differentiable] if each is not None]
        fixed = inputs[len(varying) :]
        y, derivatives_of = torch.func.vjp(lambda *some: self._result(*some, *fixed), *varying)
        derivatives = derivatives_of(output_derivatives[0].view(y.shape))
        for target, derivative in zip(input_derivatives, derivatives, strict=False):
            put(target, derivative)

    def _result(self, *inputs: Any) -> Any:
        raise NotImplementedError


class BatchNorm(_Differentiated):
    def __init__(self, layer: layers.BatchNorm) -> None:
        self._layer = layer
        self.temporaries = 2 * bytes_of(layer.shape)

    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        shape, _, momentum = self._layer
        if momentum is not None and outputs[1:]:
            variance, mean = torch.var_mean(inputs[0].view(shape), (0, 2), correction=0)
            torch.lerp(mean, inputs[3], momentum, out=outputs[1])
            torch.lerp(variance, inputs[4], momentum, out=outputs[2])
        super().forward(inputs, outputs, scratch)

    def _result(self, *inputs: Any) -> Any:
        x, scale, shift, *stored = inputs
        shape, epsilon, momentum = self._layer
        is_training = momentum is not None
        statistics = [None, None] if is_training else stored
        settings = is_training, 0.0, epsilon, True
        return torch.batch_norm(x.view(shape), scale, shift, *statistics, *settings)


class LayerNorm(_Differentiated):
    def __init__(self, layer: layers.LayerNorm) -> None:
        self._layer = layer
        self.temporaries = 2 * bytes_of((layer.rows, layer.length))

    def _result(self, *inputs: Any) -> Any:
        x, *affine = inputs
        rows, length, epsilon = self._layer
        return functional.layer_norm(x.view(rows, length), [length], *affine, eps=epsilon)


class Softmax(Kernel):
    def __init__(self, layer: layers.Softmax) -> None:
        self._layer = layer
        self.temporaries = 2 * bytes_of(layer.shape)

    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        shape, is_log, beta = self._layer
        logits = beta * inputs[0].view(shape)
        put(outputs[0], logits.log_softmax(1) if is_log else logits.softmax(1))

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Any,
    ) -> None:
        shape, is_log, beta = self._layer
        dy = output_derivatives[0].view(shape)
        y = outputs[0].view(shape)
        if is_log:
            dx = dy - y.exp() * dy.sum(1, keepdim=True)
        else:
            dx = y * (dy - (dy * y).sum(1, keepdim=True))
        put(input_derivatives[0], dx.mul_(beta))
