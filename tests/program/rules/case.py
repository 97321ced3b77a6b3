"""A case is one operator with small inputs, stated twice: for its real runtime, and in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from onert_backend.ir.graph import Operation
from onert_backend.program.rules import rule_for
from tests.program.rules.activations import Activation


class Drawn(NamedTuple):
    """An input whose values are drawn at random."""

    shape: tuple[int, ...]
    low: float
    high: float
    dtype: type

    def draw(self, rng):
        return np.asarray(rng.uniform(self.low, self.high, self.shape)).astype(self.dtype)


def floats(*shape, low=-3, high=3, dtype=np.float32):
    return Drawn(shape, low, high, dtype)


def positive(*shape):
    return floats(*shape, low=0.5)


def indices(*shape, below):
    return Drawn(shape, 0, below, np.int32)


class Booleans(Drawn):
    def draw(self, rng):
        return rng.random(self.shape) < 0.5


def booleans(*shape):
    return Booleans(shape, 0, 1, np.bool_)


@dataclass(frozen=True)
class Case:
    """One use of an operator.

    Attributes:
        inputs: An array is a setting, such as an axis: a constant in the file that is not trained.
        compute: The operator in PyTorch, up to its activation. It is given the drawn inputs.
        options: ONNX's attributes, or the options object of TFLite or circle.
        load: Makes a model of the case, and returns the function that runs it on all its inputs.
            None if no runtime that we can install runs the operator.
        fused: The activation's name, if it is an option of another operator.
    """

    name: str
    inputs: list[Drawn | np.ndarray]
    compute: Callable
    options: Any
    load: Callable | None
    activation: Activation | None = None
    fused: str = "NONE"

    def __str__(self):
        return self.name if self.fused == "NONE" else f"{self.name}+{self.fused}"

    @property
    def rule(self):
        inputs = tuple(range(len(self.inputs)))
        options = {"activation": self.fused}
        return rule_for(
            Operation(type=self.name, inputs=inputs, outputs=(len(inputs),), options=options)
        )

    @property
    def drawn_places(self):
        return [place for place, given in enumerate(self.inputs) if isinstance(given, Drawn)]

    def drawn(self, per_input):
        """Return the entries that belong to drawn inputs."""
        return [per_input[place] for place in self.drawn_places]

    def draw(self, rng):
        return [given.draw(rng) if isinstance(given, Drawn) else given for given in self.inputs]

    def in_runtime(self, arrays):
        """Return the outputs of a first run."""
        return self.load(self)(arrays)

    def in_pytorch(self, arrays):
        """Return the outputs, as tensors. Arrays may be tensors already."""
        outputs = self.compute(*map(torch.as_tensor, self.drawn(arrays)))
        if self.activation:
            outputs = self.activation.forward(outputs)
        return [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)


def unchanged(x):
    return x
