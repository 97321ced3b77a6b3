"""Dense layers and products of matrices."""

from typing import Any

import torch

from onert_backend import operators as layers
from onert_backend.operators import Kernel, Views
from onert_backend_torch.common import bytes_of, clamp, put, unclamp


class Product(Kernel):
    def __init__(self, layer: layers.Product) -> None:
        self._layer = layer
        stack = layer.output[:-2]
        self.temporaries = bytes_of(*((*stack, *shape[-2:]) for shape in (layer.left, layer.right)))

    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        layer = self._layer
        y = outputs[0].view(layer.output)
        torch.matmul(self._factor(inputs, 0), self._factor(inputs, 1), out=y)
        if layer.scale != 1:
            y.mul_(layer.scale)
        if layer.bias:
            y.add_(inputs[2].view(layer.bias), alpha=layer.bias_scale)
        clamp(y, layer.clamp)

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
        if layer.bias and input_derivatives[2] is not None:
            put(input_derivatives[2], layer.bias_scale * dy.sum_to_size(layer.bias))
        if layer.scale != 1:
            dy.mul_(layer.scale)
        if input_derivatives[0] is not None:
            target = self._factor(input_derivatives, 0)
            target.copy_((dy @ self._factor(inputs, 1).mT).sum_to_size(target.shape))
        if input_derivatives[1] is not None:
            target = self._factor(input_derivatives, 1)
            target.copy_((self._factor(inputs, 0).mT @ dy).sum_to_size(target.shape))

    def _factor(self, tensors: Views, place: int) -> Any:
        layer = self._layer
        stored = tensors[place].view(layer.right if place else layer.left)
        is_transposed = layer.transposes_right if place else layer.transposes_left
        return stored.mT if is_transposed else stored
