"""Layers that compute nothing."""

from typing import Any

import numpy as np
import torch

from onert_backend import operators as layers
from onert_backend.operators import Box, Kernel, Views


class Rearrangement(Kernel):
    def __init__(self, layer: layers.Rearrangement) -> None:
        self._layer = layer

    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        moves, is_padded, place = self._layer
        if is_padded:
            outputs[0].fill_(0 if place is None else inputs[place][0])
        for shape, source, target in moves:
            _boxed(outputs, target, shape).copy_(_boxed(inputs, source, shape))

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Any,
    ) -> None:
        for derivative in input_derivatives:
            if derivative is not None:
                derivative.zero_()
        for shape, source, target in self._layer.moves:
            if input_derivatives[source.place] is None or output_derivatives[target.place] is None:
                continue
            read = tuple(
                n if stride else 1 for n, stride in zip(shape, source.strides, strict=True)
            )
            terms = _boxed(output_derivatives, target, shape)
            _boxed(input_derivatives, source, read).copy_(terms.sum_to_size(read))


def _boxed(tensors: Views, box: Box, shape: tuple[int, ...]) -> Any:
    return tensors[box.place][box.start :].as_strided(shape, box.strides)


class Conversion(Kernel):
    def __init__(self, layer: layers.Conversion) -> None:
        """PyTorch needs to know nothing more."""

    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        outputs[0].copy_(inputs[0])


class Literal(Kernel):
    def __init__(self, layer: layers.Literal) -> None:
        self._values = torch.from_numpy(np.array(layer.values).ravel())

    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        self._values = self._values.to(outputs[0].device)
        outputs[0].copy_(self._values)
