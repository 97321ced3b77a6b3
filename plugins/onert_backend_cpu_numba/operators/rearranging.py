"""Layers that compute nothing."""

import math

import numpy as np

from onert_backend import operators as layers
from onert_backend.operators import Kernel, Views
from onert_backend_cpu_numba.operators.loops.floats import Floats
from onert_backend_cpu_numba.operators.routes import Walk


class Rearrangement(Kernel):
    def __init__(self, layer: layers.Rearrangement, threads: int) -> None:
        self._layer = layer
        self._forth = [Walk(shape, threads, to, source=of) for shape, of, to in layer.moves]
        self._back = [Walk(shape, threads, of, source=to) for shape, of, to in layer.moves]

    def forward(self, inputs: Views, outputs: Views, scratch: Floats) -> None:
        if self._layer.is_padded:
            place = self._layer.padding_place
            outputs[0].array.fill(0 if place is None else inputs[place][0])
        for move, walk in zip(self._layer.moves, self._forth, strict=True):
            source = inputs[move.source.place]
            target = outputs[move.target.place]
            if target.address != source.address:  # A plan may make a reshape a view.
                walk.move(target, source)

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Floats,
    ) -> None:
        taken = [
            (move, walk)
            for move, walk in zip(self._layer.moves, self._back, strict=True)
            if input_derivatives[move.source.place] and output_derivatives[move.target.place]
        ]
        covered = [0] * len(input_derivatives)
        for move, walk in taken:
            covered[move.source.place] += 0 if walk.adds else math.prod(move.shape)
        for derivative, count in zip(input_derivatives, covered, strict=True):
            if derivative and count < derivative.array.size:
                derivative.array.fill(0)
        for move, walk in taken:
            walk.move(input_derivatives[move.source.place], output_derivatives[move.target.place])


class Conversion(Kernel):
    def __init__(self, layer: layers.Conversion, threads: int) -> None:
        """NumPy needs to know nothing more."""

    def forward(self, inputs: Views, outputs: Views, scratch: Floats) -> None:
        np.copyto(outputs[0].array, inputs[0].array)


class Literal(Kernel):
    def __init__(self, layer: layers.Literal, threads: int) -> None:
        self._values = np.ravel(np.asarray(layer.values))

    def forward(self, inputs: Views, outputs: Views, scratch: Floats) -> None:
        np.copyto(outputs[0].array, self._values, casting="unsafe")
